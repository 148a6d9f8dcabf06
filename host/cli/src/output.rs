//! Standard output, in either format. Styles are dropped unless it is a terminal.

use std::fmt::Display;
use std::io::{self, BufWriter, StdoutLock, Write};

use anstream::{AutoStream, ColorChoice};
use anstyle::{AnsiColor, Style};
use serde::Serialize;

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
pub enum Format {
    #[default]
    Text,
    Json,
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
            Format::Text => self.text(text()),
        }
    }

    pub fn json(&mut self, value: &impl Serialize) -> io::Result<()> {
        serde_json::to_writer(&mut self.stdout, value)?;
        self.stdout.write_all(b"\n")
    }

    /// Input in `text` must already be escaped.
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

/// Tells the user something that is no part of the result.
pub fn note(text: &str) {
    anstream::eprintln!("{}: {}", strong("note"), celln_authz::Escaped(text));
}

/// Indented, and safe for a terminal: JSON leaves some control characters as they are.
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
