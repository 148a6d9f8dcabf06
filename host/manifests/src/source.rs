//! One file's text, and positions in it.

use std::fmt;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::OnceLock;

use celln_authz::Escaped;

use crate::excerpt::{Excerpt, may_hold_private_values};

/// The number of bytes of a long line that an excerpt keeps on each side of a position.
const EXCERPT_REACH: usize = 200;
/// The number of bytes between marks. Lines and columns are counted from the nearest mark, so finding a position is
/// cheap both in a long line and among many short ones.
const MARK_EVERY: usize = 128;

/// A range of byte offsets in a source.
pub type Span = Range<usize>;

pub struct Source {
    pub name: String,
    pub text: String,
    pub role: Role,
    marks: OnceLock<Vec<Mark>>,
}

#[derive(PartialEq)]
pub enum Role {
    /// The file is a plain manifest, which must parse.
    Manifest,
    /// The file was read as part of a repository, so it may belong to another tool.
    Found,
    /// Kustomize may have read the file, which has this absolute path. Only its `celln-authz/v1` documents count; its
    /// objects just give positions to the rendered ones.
    Original(PathBuf),
    /// The text is the output of Kustomize. It comes after its originals among the sources.
    Rendered,
}

/// A place whose line and column are known.
#[derive(Clone, Copy)]
struct Mark {
    offset: usize,
    line: usize,
    column: usize,
}

/// A place in a file, for a message to point at.
#[derive(Clone, Debug)]
pub struct Position {
    /// The file's name as the user gave it. It is not escaped.
    pub file: String,
    /// The line, counted from 1.
    pub line: usize,
    /// The column, counted from 1 in characters.
    pub column: usize,
    /// The text of the line. It is `None` if the line could hold a Secret's data or a prompt.
    pub excerpt: Option<Excerpt>,
}

impl Source {
    pub fn new(name: String, text: String) -> Self {
        Self { name, text, role: Role::Manifest, marks: OnceLock::new() }
    }

    /// Returns the position of an error that is found before the file's objects are known. Any line could then be
    /// private, so there is an excerpt only if the whole file looks free of private values.
    pub fn cautious_position(&self, span: &Span) -> Position {
        self.position(span, |_| !may_hold_private_values(&self.text))
    }

    pub fn line(&self, offset: usize) -> usize {
        self.mark(offset).line
    }

    #[expect(
        clippy::indexing_slicing,
        reason = "There is a mark for every `MARK_EVERY` bytes up to the text's length, which bounds the offset."
    )]
    fn mark(&self, offset: usize) -> Mark {
        let offset = offset.min(self.text.len());
        let marks = self.marks.get_or_init(|| marks(&self.text));
        marks[offset / MARK_EVERY].advanced(&self.text, offset)
    }

    /// Returns the position of a span. `may_show` gets the span of the excerpt, and decides whether to include it.
    pub fn position(&self, span: &Span, may_show: impl FnOnce(&Span) -> bool) -> Position {
        let text = &self.text;
        let start = text.floor_char_boundary(span.start);
        let mark = self.mark(start);

        let is_break = |character| matches!(character, '\n' | '\r');
        let before = &text[text.floor_char_boundary(start.saturating_sub(EXCERPT_REACH))..start];
        let before = before.rsplit(is_break).next().unwrap_or_default();
        let rest = &text[start..text.floor_char_boundary(start + EXCERPT_REACH)];
        let rest = rest.split(is_break).next().unwrap_or_default();
        let (marked, after) = rest.split_at(rest.floor_char_boundary(span.len()));
        let excerpt = may_show(&(start - before.len()..start + rest.len()))
            .then(|| Excerpt::new(before, marked, after))
            .flatten();
        Position { file: self.name.clone(), line: mark.line, column: mark.column, excerpt }
    }
}

fn marks(text: &str) -> Vec<Mark> {
    let mut mark = Mark { offset: 0, line: 1, column: 1 };
    let next = |offset| {
        mark = mark.advanced(text, offset);
        mark
    };
    (0..=text.len()).step_by(MARK_EVERY).map(next).collect()
}

impl Mark {
    #[expect(
        clippy::indexing_slicing,
        reason = "Callers pass an offset between this mark and the end of the text."
    )]
    fn advanced(mut self, text: &str, offset: usize) -> Self {
        for (index, &byte) in (self.offset..).zip(&text.as_bytes()[self.offset..offset]) {
            if byte == b'\n' || (byte == b'\r' && text.as_bytes().get(index + 1) != Some(&b'\n')) {
                self.line += 1;
                self.column = 1;
            } else if text.is_char_boundary(index) {
                self.column += 1;
            }
        }
        Self { offset, ..self }
    }
}

impl fmt::Display for Position {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}:{}:{}", Escaped(&self.file), self.line, self.column)
    }
}
