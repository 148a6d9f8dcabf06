//! Writes compact JSON text, either by RFC 8785 or as Go's encoder does.

use std::fmt::Write;

use super::{MAX_SAFE_INTEGER, Path, Value};
use crate::api::{Expectation, Form};
use crate::field_error::{Checked, FieldError};

#[derive(Clone, Copy, PartialEq)]
enum Escapes {
    Canonical,
    /// Go's escapes, which add `<`, `>`, `&`, U+2028 and U+2029 to the canonical ones.
    Go,
}

impl Value<'_> {
    /// Returns the contract's canonical form. A number that is not a safe integer is an error.
    pub fn canonical(self) -> Result<String, FieldError> {
        let writer = Writer::write(self, Escapes::Canonical);
        if writer.unsafe_number {
            self.check_numbers()?;
        }
        Ok(writer.text)
    }

    /// Returns the value in the syntax of RFC 8785, with any number allowed. The members are not sorted again.
    pub fn compact(self) -> String {
        Writer::write(self, Escapes::Canonical).text
    }

    pub fn go_text(self) -> String {
        Writer::write(self, Escapes::Go).text
    }

    /// Checks that the value holds no number that strict JSON forbids.
    pub(super) fn check_numbers(self) -> Checked {
        self.check_numbers_at(&Path::Root)
    }

    fn check_numbers_at(self, path: &Path<'_>) -> Checked {
        match self {
            Self::Array(items) => (items.iter().enumerate())
                .try_for_each(|(index, item)| item.check_numbers_at(&path.item(index))),
            Self::Object(members) => (members.iter())
                .try_for_each(|(name, value)| value.check_numbers_at(&path.member(name))),
            _ if self.is_unsafe_number() => {
                Err(FieldError::number(path, Expectation::Form(Form::SafeInteger), self.compact()))
            }
            _ => Ok(()),
        }
    }

    fn is_unsafe_number(self) -> bool {
        match self {
            Self::Integer(number) => number.unsigned_abs() > MAX_SAFE_INTEGER,
            other => matches!(other, Self::Real(_)),
        }
    }
}

struct Writer {
    text: String,
    escapes: Escapes,
    unsafe_number: bool,
}

impl Writer {
    fn write(value: Value<'_>, escapes: Escapes) -> Self {
        let mut writer = Self { text: String::with_capacity(256), escapes, unsafe_number: false };
        writer.value(value);
        writer
    }

    fn value(&mut self, value: Value<'_>) {
        self.unsafe_number |= value.is_unsafe_number();
        match value {
            Value::Null => self.text.push_str("null"),
            Value::Bool(flag) => self.text.push_str(if flag { "true" } else { "false" }),
            Value::Integer(number) => self.text.push_str(itoa::Buffer::new().format(number)),
            Value::Real(number) => self.text.push_str(ryu_js::Buffer::new().format(number)),
            Value::String(text) => self.string(text),
            Value::Array(items) => {
                self.text.push('[');
                for (index, item) in items.iter().enumerate() {
                    self.separate(index);
                    self.value(*item);
                }
                self.text.push(']');
            }
            Value::Object(members) => {
                self.text.push('{');
                for (index, (name, value)) in members.iter().enumerate() {
                    self.separate(index);
                    self.string(name);
                    self.text.push(':');
                    self.value(*value);
                }
                self.text.push('}');
            }
        }
    }

    fn separate(&mut self, index: usize) {
        if index > 0 {
            self.text.push(',');
        }
    }

    fn string(&mut self, text: &str) {
        self.text.reserve(text.len() + 2);
        self.text.push('"');
        if self.escapes == Escapes::Go {
            text.chars().for_each(|character| self.character(character));
        } else {
            let mut rest = text;
            while let Some((plain, escaped)) =
                first_escape(rest.as_bytes()).and_then(|at| rest.split_at_checked(at))
            {
                let mut characters = escaped.chars();
                self.text.push_str(plain);
                characters.next().into_iter().for_each(|character| self.character(character));
                rest = characters.as_str();
            }
            self.text.push_str(rest);
        }
        self.text.push('"');
    }

    fn character(&mut self, character: char) {
        let go_escapes = matches!(character, '<' | '>' | '&' | '\u{2028}' | '\u{2029}');
        match character {
            '"' => self.text.push_str("\\\""),
            '\\' => self.text.push_str("\\\\"),
            '\u{8}' => self.text.push_str("\\b"),
            '\t' => self.text.push_str("\\t"),
            '\n' => self.text.push_str("\\n"),
            '\u{c}' => self.text.push_str("\\f"),
            '\r' => self.text.push_str("\\r"),
            _ if character < ' ' || (go_escapes && self.escapes == Escapes::Go) => {
                // Writing to a string cannot fail.
                let _ = write!(self.text, "\\u{:04x}", u32::from(character));
            }
            _ => self.text.push(character),
        }
    }
}

fn first_escape(text: &[u8]) -> Option<usize> {
    let needs_escape = |byte: &u8| (*byte < b' ') | (*byte == b'"') | (*byte == b'\\');
    // The test of a block has no early exit, so it compiles to a few vector instructions.
    let is_plain =
        |block: &&[u8; 16]| !block.iter().fold(false, |any, byte| any | needs_escape(byte));
    let plain = 16 * text.as_chunks().0.iter().take_while(is_plain).count();
    text.get(plain..)?.iter().position(needs_escape).map(|at| plain + at)
}
