//! Why the manifests cannot be loaded.

use std::fmt;

use crate::Position;

/// It never holds a Secret's data, and its text is escaped for a terminal.
#[derive(Debug, thiserror::Error)]
pub struct InputError {
    pub message: String,
    pub help: String,
    /// Each with a few words to set beside it.
    pub places: Vec<(Position, &'static str)>,
}

impl InputError {
    pub fn new(message: impl Into<String>, help: impl Into<String>) -> Self {
        Self { message: message.into(), help: help.into(), places: Vec::new() }
    }

    pub fn at(mut self, position: Position, label: &'static str) -> Self {
        self.places.push((position, label));
        self
    }
}

impl fmt::Display for InputError {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (position, _) in &self.places {
            write!(out, "{position}: ")?;
        }
        write!(out, "{}; {}", self.message, self.help)
    }
}
