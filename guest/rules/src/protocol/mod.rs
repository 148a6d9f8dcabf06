//! Describes the protocols that providers speak. Each protocol has one file that holds all that the rules know of it.

mod anthropic;
mod common;
mod openai;
mod shape;

pub use shape::{Members, Shape, ShapeChecker};

use crate::api::{Protocol, Usage};
use crate::field_error::{FieldError, named};
use crate::json::Value;

pub const MAX_TOKENS: &str = "max_tokens";
pub const MAX_COMPLETION_TOKENS: &str = "max_completion_tokens";

pub struct Definition {
    pub name: &'static str,
    /// The key of a Secret that is read when a connection names none.
    pub secret_key: &'static str,
    /// Whether the output bound may also be called `max_completion_tokens`.
    pub has_completion_bound: bool,
    /// The members that a request or a connection's `parameters` may hold, besides [`common::MEMBERS`].
    members: Members,
    pub is_message: fn(answer: Value<'_>) -> bool,
    /// A function that counts the separate outputs in an answer.
    pub choices: fn(answer: Value<'_>) -> usize,
    pub usage: fn(&mut Counts<'_>) -> Usage,
}

impl Protocol {
    pub const ALL: [Self; 2] = [Self::OpenaiChat, Self::AnthropicMessages];

    pub fn definition(self) -> &'static Definition {
        match self {
            Self::OpenaiChat => &openai::DEFINITION,
            Self::AnthropicMessages => &anthropic::DEFINITION,
        }
    }

    pub fn named(path: &str, name: &str) -> Result<Self, FieldError> {
        named(path, name, &Self::ALL, |protocol| protocol.definition().name)
    }

    /// Returns the shape of a top-level member, or `None` if the name is not known to be harmless.
    pub fn member(self, name: &str) -> Option<&'static Shape> {
        self.definition().members.get(name).or_else(|| common::MEMBERS.get(name))
    }
}

/// A reader of the token counts in an answer's `usage`.
pub struct Counts<'a> {
    usage: Value<'a>,
    /// Whether any value that was read is neither a count nor null.
    pub is_malformed: bool,
}

impl<'a> Counts<'a> {
    pub fn of(answer: Value<'a>) -> Self {
        let usage = answer.at("/usage");
        Self { usage, is_malformed: !matches!(usage, Value::Null | Value::Object(_)) }
    }

    fn at(&mut self, path: &str) -> Option<u64> {
        match self.usage.at(path) {
            Value::Null => None,
            Value::Integer(count @ 0..) => Some(count.unsigned_abs()),
            // The parser gives an integer as a real number only when it is too large to hold.
            Value::Real(count) if count >= i64::MAX as f64 => Some(u64::MAX),
            _ => {
                self.is_malformed = true;
                None
            }
        }
    }
}
