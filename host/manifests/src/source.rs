//! One file's text, and positions in it.

use std::fmt;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::OnceLock;

use celln_authz::Escaped;

use crate::excerpt::{Excerpt, may_hold_private_values};

/// How much of a long line is kept on each side of a position, in bytes.
const EXCERPT_REACH: usize = 200;
/// Lines and columns are counted from the nearest mark, so that neither a long line nor many short
/// ones cost much.
const MARK_EVERY: usize = 128;

/// Byte offsets in a source.
pub type Span = Range<usize>;

pub struct Source {
    pub name: String,
    pub text: String,
    pub role: Role,
    marks: OnceLock<Vec<Mark>>,
}

#[derive(PartialEq)]
pub enum Role {
    Manifest,
    /// It was found in a repository, so it may be another tool's file.
    Found,
    /// A file that Kustomize may have read, with its absolute path. Only its `celln-authz/v1` documents count.
    Original(PathBuf),
    /// What Kustomize made. It comes after its originals.
    Rendered,
}

/// A place whose line and column are known.
#[derive(Clone, Copy)]
struct Mark {
    offset: usize,
    line: usize,
    column: usize,
}

#[derive(Clone, Debug)]
pub struct Position {
    pub file: String,
    /// From 1.
    pub line: usize,
    /// From 1, in characters.
    pub column: usize,
    /// None where the line could hold a Secret's data or a prompt.
    pub excerpt: Option<Excerpt>,
}

impl Source {
    pub fn new(name: String, text: String) -> Self {
        Self { name, text, role: Role::Manifest, marks: OnceLock::new() }
    }

    /// For a fault found before the file's objects are known, when any line could be private.
    pub fn cautious_position(&self, span: &Span) -> Position {
        self.position(span, |_| !may_hold_private_values(&self.text))
    }

    pub fn line(&self, offset: usize) -> usize {
        self.mark(offset).line
    }

    fn mark(&self, offset: usize) -> Mark {
        let offset = offset.min(self.text.len());
        let marks = self.marks.get_or_init(|| marks(&self.text));
        marks[offset / MARK_EVERY].advanced(&self.text, offset)
    }

    /// `may_show` judges the bytes that the excerpt would hold.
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
    fn advanced(mut self, text: &str, offset: usize) -> Self {
        for (index, &byte) in (self.offset..).zip(&text.as_bytes()[self.offset..offset]) {
            if byte == b'\n' || (byte == b'\r' && text.as_bytes().get(index + 1) != Some(&b'\n')) {
                (self.line, self.column) = (self.line + 1, 1);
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
