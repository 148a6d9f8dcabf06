//! The error for manifests that cannot be loaded.

use std::fmt;

use crate::Position;

/// An error in the user's files, with a suggested fix. It never holds a Secret's data, and its text is escaped for a
/// terminal.
#[derive(Debug, thiserror::Error)]
pub struct InputError {
    /// The sentence that says what is wrong.
    pub message: String,
    /// The edit or the action that would fix it.
    pub help: String,
    /// The positions that the error points at, each with a few words to show beside it.
    pub places: Vec<(Position, &'static str)>,
}

impl InputError {
    /// Builds an error that points at no position yet. The caller must escape any text that comes from a user.
    pub fn new(message: impl Into<String>, help: impl Into<String>) -> Self {
        Self { message: message.into(), help: help.into(), places: Vec::new() }
    }

    /// Adds a position to point at, with a few words to show beside it.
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
