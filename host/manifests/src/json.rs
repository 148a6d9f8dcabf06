//! Splits JSON into tokens with their positions. The YAML parser is not used for this, because it refuses some valid
//! JSON, such as a string with U+0080.

use std::borrow::Cow;

use serde::de::IgnoredAny;

use crate::node::Value;
use crate::scalar;
use crate::source::Span;
use crate::yaml::Token;

pub struct Tokens<'s> {
    text: &'s str,
    offset: usize,
}

impl<'s> Tokens<'s> {
    /// Returns `None` unless the text is one valid JSON object or list. That check is why the iterator can skip
    /// commas and colons like white space.
    pub fn of(text: &'s str) -> Option<Self> {
        let is_json = text.trim_start().starts_with(['{', '['])
            && serde_json::from_str::<IgnoredAny>(text).is_ok();
        is_json.then_some(Self { text, offset: 0 })
    }
}

impl<'s> Iterator for Tokens<'s> {
    type Item = (Token<'s>, Span);

    fn next(&mut self) -> Option<Self::Item> {
        let rest = self.text[self.offset..].trim_start_matches([' ', '\t', '\r', '\n', ',', ':']);
        let start = self.text.len() - rest.len();
        let scalar = |value| Token::Scalar { value, is_merge_key: false, anchor: 0 };
        let (token, length) = match rest.bytes().next()? {
            b'{' => (Token::Map { anchor: 0 }, 1),
            b'[' => (Token::List { anchor: 0 }, 1),
            b'}' | b']' => (Token::End, 1),
            b'"' => {
                let mut strings =
                    serde_json::Deserializer::from_str(rest).into_iter::<IgnoredAny>();
                strings.next();
                let length = strings.byte_offset();
                (scalar(string(&rest[..length])), length)
            }
            _ => {
                let length = rest.find([' ', '\t', '\r', '\n', ',', '}', ']'])?;
                (scalar(scalar::resolve(rest[..length].into())), length)
            }
        };
        self.offset = start + length;
        Some((token, start..self.offset))
    }
}

/// Decodes a quoted string. One with half of a surrogate pair is not text, and becomes `Value::NotJson`.
fn string(quoted: &str) -> Value<'_> {
    let text = if quoted.contains('\\') {
        serde_json::from_str(quoted).map(Cow::Owned)
    } else {
        Ok(quoted[1..quoted.len() - 1].into())
    };
    text.map_or(Value::NotJson, Value::Text)
}
