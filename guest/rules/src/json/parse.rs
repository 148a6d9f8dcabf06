//! Parses strict JSON. serde_json reads the grammar, and refuses trailing text and lone surrogates. This module checks
//! for repeated names, depth and numbers.

use std::borrow::Cow;
use std::fmt;

use bumpalo::Bump;
use serde::de::{self, DeserializeSeed, MapAccess, SeqAccess, Visitor};

use super::{MAX_SAFE_INTEGER, Member, Path, Value, utf16_order};
use crate::api::{Expectation, Form};
use crate::field_error::{FieldError, repeated};

pub const MAX_DEPTH: usize = 64;

/// A parsed document that is known to be strict JSON.
pub struct Document<'a> {
    pub value: Value<'a>,
    /// The input, if it is already canonical.
    canonical: Option<&'a str>,
}

impl<'a> Document<'a> {
    pub fn canonical(&self) -> Cow<'a, str> {
        self.canonical.map_or_else(|| self.value.compact().into(), Cow::from)
    }
}

pub struct Parser<'a> {
    arena: &'a Bump,
    /// The children of the containers that are still open.
    items: Vec<Value<'a>>,
    members: Vec<Member<'a>>,
    /// The name of each top-level member in the order written, with its value's compact length if the value is plain.
    top_level: Vec<(&'a str, Option<usize>)>,
    state: DocumentState,
}

/// What the parser has learnt so far about the current document.
#[derive(Default)]
struct DocumentState {
    depth: usize,
    field_error: Option<FieldError>,
    /// The path at which parsing stopped. Each container puts its own step in front as the error passes out of it.
    error_path: String,
    /// The number of escaped strings, unsorted objects and unsafe numbers. Text that has none is called plain.
    irregularities: usize,
    /// The length of the text without white space. It is correct only if the text is plain.
    compact_length: usize,
}

impl<'a> Parser<'a> {
    pub fn new(arena: &'a Bump) -> Self {
        Self {
            arena,
            items: Vec::new(),
            members: Vec::with_capacity(64),
            top_level: Vec::new(),
            state: DocumentState::default(),
        }
    }

    pub fn strict(&mut self, json: &'a [u8]) -> Result<Document<'a>, FieldError> {
        let text = utf8(json)?;
        let value = self.parse(text)?;
        if self.state.irregularities > 0 {
            value.check_numbers()?;
        }
        // A safe integer has one spelling, and so does a string without escapes. Sorted text that is no longer than its
        // tokens is therefore canonical.
        let is_canonical =
            self.state.irregularities == 0 && self.state.compact_length == text.len();
        Ok(Document { value, canonical: is_canonical.then_some(text) })
    }

    /// Parses JSON as [`Self::strict`] does, except that any finite number is allowed.
    pub fn with_any_number(&mut self, json: &'a [u8]) -> Result<Value<'a>, FieldError> {
        self.parse(utf8(json)?)
    }

    /// Returns the path of the member or item at which the last document failed to parse.
    pub fn error_path(&self) -> &str {
        &self.state.error_path
    }

    #[cold]
    fn leave(&mut self, step: Path<'_>) {
        self.state.error_path.insert_str(0, &step.to_string());
    }

    /// Parses JSON as [`Self::with_any_number`] does. Also returns the text of the top-level member `name`, if that
    /// text is already canonical.
    pub fn with_member_text(
        &mut self,
        json: &'a [u8],
        name: &str,
    ) -> Result<(Value<'a>, Option<&'a str>), FieldError> {
        let text = utf8(json)?;
        let value = self.parse(text)?;
        Ok((value, self.canonical_member(text, name)))
    }

    /// Returns the text of a top-level member's value if it is canonical. That is so if the value is plain and its
    /// tokens fill all the text up to the next member.
    fn canonical_member(&self, text: &'a str, name: &str) -> Option<&'a str> {
        // A name without escapes is borrowed from the text, so its address gives its offset.
        let offset = |name: &str| {
            name.as_ptr().addr().checked_sub(text.as_ptr().addr()).filter(|at| *at < text.len())
        };
        let mut members = self.top_level.iter().skip_while(|(other, _)| *other != name);
        let (name, length) = members.next()?;
        let start = offset(name)? + name.len() + "\":".len();
        let end = match members.next() {
            Some((next, _)) => offset(next)? - ",\"".len(),
            None => text.len() - "}".len(),
        };
        text.get(start..end).filter(|value| Some(value.len()) == *length)
    }

    fn parse(&mut self, text: &'a str) -> Result<Value<'a>, FieldError> {
        self.state = DocumentState::default();
        self.top_level.clear();
        let mut reader = serde_json::Deserializer::from_str(text);
        let value = self.deserialize(&mut reader).and_then(|value| reader.end().map(|()| value));
        value.map_err(|error| {
            let position = format!("{}:{}", error.line(), error.column());
            let syntax = || FieldError::new("", Expectation::Form(Form::Json), Some(&position));
            self.state.field_error.take().unwrap_or_else(syntax)
        })
    }

    fn fail<E: de::Error>(&mut self, field_error: FieldError) -> E {
        self.state.field_error = Some(field_error);
        E::custom("")
    }

    fn open<E: de::Error>(&mut self) -> Result<(), E> {
        self.state.depth += 1;
        if self.state.depth > MAX_DEPTH {
            return Err(self.fail(FieldError::unshown("", Form::Shallow)));
        }
        Ok(())
    }

    /// Leaves a container. Adds its punctuation to the compact length, at `separators` bytes for each child.
    fn close(&mut self, children: usize, separators: usize) {
        self.state.depth -= 1;
        self.state.compact_length += 1 + (children * separators).max(1);
    }

    fn read_members<A: MapAccess<'a>>(&mut self, map: &mut A) -> Result<(), A::Error> {
        while let Some(name) = map.next_key_seed(&mut *self)? {
            let name = name.as_str().unwrap_or_default();
            let DocumentState { compact_length, irregularities, .. } = self.state;
            match map.next_value_seed(&mut *self) {
                Ok(value) => self.members.push((name, value)),
                Err(error) => {
                    self.members.push((name, Value::Null));
                    self.leave(Path::Root.member(name));
                    return Err(error);
                }
            }
            if self.state.depth == 1 {
                let is_plain = self.state.irregularities == irregularities;
                self.top_level
                    .push((name, is_plain.then(|| self.state.compact_length - compact_length)));
            }
        }
        Ok(())
    }

    /// Sorts the members from `start` on, and returns a repeated name if there is one.
    fn sort_members(&mut self, start: usize) -> Option<&'a str> {
        let members = self.members.get_mut(start..)?;
        if members.is_sorted_by(|(left, _), (right, _)| utf16_order(left, right).is_lt()) {
            return None;
        }
        self.state.irregularities += 1;
        members.sort_unstable_by(|(left, _), (right, _)| utf16_order(left, right));
        let mut pairs = members.iter().zip(members.iter().skip(1));
        pairs.find(|((left, _), (right, _))| left == right).map(|((name, _), _)| *name)
    }
}

fn utf8(json: &[u8]) -> Result<&str, FieldError> {
    let text = str::from_utf8(json).ok().filter(|text| !text.starts_with('\u{feff}'));
    text.ok_or_else(|| FieldError::unshown("", Form::Utf8))
}

impl<'a> DeserializeSeed<'a> for &mut Parser<'a> {
    type Value = Value<'a>;

    fn deserialize<D: de::Deserializer<'a>>(self, reader: D) -> Result<Value<'a>, D::Error> {
        reader.deserialize_any(self)
    }
}

impl<'a> Visitor<'a> for &mut Parser<'a> {
    type Value = Value<'a>;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("JSON")
    }

    fn visit_unit<E>(self) -> Result<Value<'a>, E> {
        self.state.compact_length += "null".len();
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, flag: bool) -> Result<Value<'a>, E> {
        self.state.compact_length += if flag { "true".len() } else { "false".len() };
        Ok(Value::Bool(flag))
    }

    fn visit_i64<E>(self, number: i64) -> Result<Value<'a>, E> {
        let magnitude = number.unsigned_abs();
        let digits = 1 + magnitude.checked_ilog10().unwrap_or(0) as usize;
        self.state.compact_length += digits + usize::from(number < 0);
        self.state.irregularities += usize::from(magnitude > MAX_SAFE_INTEGER);
        Ok(Value::Integer(number))
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<Value<'a>, E> {
        match i64::try_from(number) {
            Ok(number) => self.visit_i64(number),
            Err(_) => self.visit_f64(number as f64),
        }
    }

    /// Reads a number that is not an integer. serde_json also sends `-0` here.
    fn visit_f64<E>(self, number: f64) -> Result<Value<'a>, E> {
        self.state.irregularities += 1;
        Ok(Value::Real(number))
    }

    fn visit_borrowed_str<E>(self, text: &'a str) -> Result<Value<'a>, E> {
        self.state.compact_length += text.len() + 2;
        Ok(Value::String(text))
    }

    fn visit_str<E>(self, unescaped: &str) -> Result<Value<'a>, E> {
        self.state.irregularities += 1;
        Ok(Value::String(self.arena.alloc_str(unescaped)))
    }

    fn visit_seq<A: SeqAccess<'a>>(self, mut list: A) -> Result<Value<'a>, A::Error> {
        self.open()?;
        let start = self.items.len();
        for index in 0.. {
            let item = list.next_element_seed(&mut *self);
            match item.inspect_err(|_| self.leave(Path::Root.item(index)))? {
                Some(item) => self.items.push(item),
                None => break,
            }
        }
        let items = self.arena.alloc_slice_copy(self.items.get(start..).unwrap_or_default());
        self.items.truncate(start);
        self.close(items.len(), ",".len());
        Ok(Value::Array(items))
    }

    fn visit_map<A: MapAccess<'a>>(self, mut map: A) -> Result<Value<'a>, A::Error> {
        self.open()?;
        let start = self.members.len();
        let read = self.read_members(&mut map);
        // A repeated name has a refusal reason of its own, so it is reported in place of any error that follows it.
        let repeat = self.sort_members(start);
        let members = self.arena.alloc_slice_copy(self.members.get(start..).unwrap_or_default());
        self.members.truncate(start);
        if let Some(name) = repeat {
            self.state.error_path = Path::Root.member(name).to_string();
            return Err(self.fail(repeated("", name)));
        }
        read?;
        self.close(members.len(), ":,".len());
        Ok(Value::Object(members))
    }
}
