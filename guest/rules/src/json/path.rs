//! Tracks a position in a document without allocating. The path is built only when it is printed.

use std::fmt::{self, Display, Write};

/// A position in a document, which prints as a JSON Pointer.
#[derive(Clone, Copy)]
pub enum Path<'p> {
    Root,
    Member(&'p Path<'p>, &'p str),
    Item(&'p Path<'p>, usize),
}

impl<'p> Path<'p> {
    pub fn member(&'p self, name: &'p str) -> Self {
        Self::Member(self, name)
    }

    pub fn item(&'p self, index: usize) -> Self {
        Self::Item(self, index)
    }
}

impl Display for Path<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Root => Ok(()),
            Self::Item(parent, index) => write!(out, "{parent}/{index}"),
            Self::Member(parent, name) => {
                write!(out, "{parent}/")?;
                // A long name is cut, so that many errors under one huge name stay small.
                name.chars().take(512).try_for_each(|character| match character {
                    '~' => out.write_str("~0"),
                    '/' => out.write_str("~1"),
                    _ => out.write_char(character),
                })
            }
        }
    }
}
