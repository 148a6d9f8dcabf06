//! Writes to standard output in the chosen format. Styles are dropped unless the output is a terminal.

use std::fmt::Display;
use std::io::{self, BufWriter, StdoutLock, Write};

use anstream::{AutoStream, ColorChoice};
use anstyle::{AnsiColor, Style};
use serde::Serialize;

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
pub enum Format {
    /// For people
    #[default]
    Text,
    /// One object per line
    Json,
    /// `test` only: JUnit XML
    Junit,
    /// `lint` only: SARIF 2.1.0
    Sarif,
    /// `lint` only: annotations in GitHub Actions
    Github,
    /// `diff` only: for a pull request
    Markdown,
    /// `effective` and `diff` only: one page for a browser
    Html,
    /// `ledger usage` only: for a spreadsheet
    Csv,
}

impl Format {
    /// Returns the commands that have this format, or `None` if every command has it.
    pub fn only_for(self) -> Option<&'static [&'static str]> {
        match self {
            Self::Text | Self::Json => None,
            Self::Junit => Some(&["test"]),
            Self::Sarif | Self::Github => Some(&["lint"]),
            Self::Markdown => Some(&["diff"]),
            Self::Html => Some(&["effective", "diff"]),
            Self::Csv => Some(&["ledger usage"]),
        }
    }
}

pub struct Output {
    pub format: Format,
    has_colour: bool,
    stdout: BufWriter<StdoutLock<'static>>,
}

impl Output {
    pub fn new(format: Format) -> Self {
        let has_colour = AutoStream::choice(&io::stdout()) != ColorChoice::Never;
        Self { format, has_colour, stdout: BufWriter::with_capacity(64 << 10, io::stdout().lock()) }
    }

    /// Writes one result, as JSON or as the text that `text` makes.
    pub fn result<T: Display>(
        &mut self,
        json: &impl Serialize,
        text: impl FnOnce() -> T,
    ) -> io::Result<()> {
        match self.format {
            Format::Json => self.json(json),
            _ => self.text(text()),
        }
    }

    pub fn json(&mut self, value: &impl Serialize) -> io::Result<()> {
        serde_json::to_writer(&mut self.stdout, value)?;
        self.stdout.write_all(b"\n")
    }

    /// Writes text and a line break. Any of the user's input in `text` must already be escaped.
    pub fn text(&mut self, text: impl Display) -> io::Result<()> {
        if self.has_colour {
            writeln!(self.stdout, "{text}")
        } else {
            writeln!(self.stdout, "{}", anstream::adapter::strip_str(&text.to_string()))
        }
    }

    pub fn bytes(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.stdout.write_all(bytes)
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.stdout.flush()
    }
}

/// Tells the user, on standard error, something that is not part of the result.
pub fn note(text: &str) {
    anstream::eprintln!("{}: {}", strong("note"), celln_authz::Escaped(text));
}

/// Returns indented JSON that is safe for a terminal. JSON alone would leave some control characters unescaped.
pub fn pretty(value: &impl Serialize) -> String {
    let json = serde_json::to_string_pretty(value).unwrap_or_default();
    let is_safe = |character: char| character == '\n' || celln_authz::Escaped::leaves(character);
    json.chars()
        .map(|character| {
            if is_safe(character) {
                character.to_string()
            } else {
                format!("\\u{:04x}", u32::from(character))
            }
        })
        .collect()
}

pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Lists the first few names, and says how many more there are.
pub fn some_of(names: impl ExactSizeIterator<Item = impl Display>) -> String {
    const MAX_NAMED: usize = 8;
    let more =
        names.len().checked_sub(MAX_NAMED + 1).map(|others| format!("and {} more", others + 1));
    names.take(MAX_NAMED).map(|name| name.to_string()).chain(more).collect::<Vec<_>>().join(", ")
}

/// Indents each line of a text by four spaces.
pub fn indented(text: &str) -> String {
    text.lines()
        .map(|line| format!("    {line}").trim_end().to_owned())
        .collect::<Vec<_>>()
        .join("\n")
}

/// Returns a text without its terminal styles.
pub fn plain(text: &str) -> String {
    anstream::adapter::strip_str(text).to_string()
}

pub fn good(text: impl Display) -> String {
    styled(AnsiColor::Green.on_default().bold(), text)
}

pub fn bad(text: impl Display) -> String {
    styled(AnsiColor::BrightRed.on_default().bold(), text)
}

pub fn strong(text: impl Display) -> String {
    styled(Style::new().bold(), text)
}

pub fn faint(text: impl Display) -> String {
    styled(Style::new().dimmed(), text)
}

fn styled(style: Style, text: impl Display) -> String {
    format!("{style}{text}{style:#}")
}
