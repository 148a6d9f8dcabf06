//! JSON as the contract reads and writes it. A document borrows from its text and from an arena.

mod difference;
mod fields;
mod parse;
mod path;
mod write;

use std::cmp::Ordering;

use bumpalo::Bump;

pub use fields::{Fields, Reading, Shape};
pub use parse::{Document, MAX_DEPTH, Parser};
pub use path::Path;

use crate::api::{Canonical, Check, Failure, Reason};
use crate::compare::same_text;
use crate::digest;
use crate::field_error::{Verdict, bytes};

pub const MAX_DOCUMENT_BYTES: i64 = 262_144;
pub const MAX_SAFE_INTEGER: u64 = (1 << 53) - 1;

pub fn canonicalize(json: &[u8]) -> Result<Canonical, Failure> {
    bytes("", json.len(), 0..=MAX_DOCUMENT_BYTES)
        .or_refuse(Check::Json, Reason::CredSizeExceeded)?;
    let arena = Bump::new();
    let document =
        Parser::new(&arena).strict(json).or_refuse(Check::Json, Reason::CredMalformed)?;
    let text = document.canonical().into_owned();
    Ok(Canonical { digest: digest::sha256(&text), text })
}

#[derive(Clone, Copy, Default)]
pub enum Value<'a> {
    #[default]
    Null,
    Bool(bool),
    Integer(i64),
    /// Written with a fraction or an exponent, as `-0`, or too large for an integer.
    Real(f64),
    String(&'a str),
    Array(&'a [Value<'a>]),
    /// A parsed object's members are in canonical order, with no name repeated.
    Object(&'a [Member<'a>]),
}

pub type Member<'a> = (&'a str, Value<'a>);

impl<'a> Value<'a> {
    /// An object with these members, put in canonical order.
    pub fn object(arena: &'a Bump, members: impl IntoIterator<Item = Member<'a>>) -> Self {
        let mut sorted = bumpalo::collections::Vec::from_iter_in(members, arena);
        sorted.sort_unstable_by(|(left, _), (right, _)| utf16_order(left, right));
        Self::Object(sorted.into_bump_slice())
    }

    pub fn array(arena: &'a Bump, items: impl IntoIterator<Item = Self>) -> Self {
        Self::Array(bumpalo::collections::Vec::from_iter_in(items, arena).into_bump_slice())
    }

    pub fn as_str(self) -> Option<&'a str> {
        match self {
            Self::String(text) => Some(text),
            _ => None,
        }
    }

    /// A member of a parsed object.
    pub fn get(self, name: &str) -> Option<Self> {
        let Self::Object(members) = self else { return None };
        let index = members.binary_search_by(|(other, _)| utf16_order(other, name)).ok()?;
        members.get(index).map(|&(_, value)| value)
    }

    /// The member at a JSON Pointer of plain names; null if there is none.
    pub fn at(self, path: &str) -> Self {
        path.split('/').skip(1).try_fold(self, Self::get).unwrap_or_default()
    }

    /// Empty unless it is a list.
    pub fn items(self) -> &'a [Self] {
        if let Self::Array(items) = self { items } else { &[] }
    }

    /// Empty unless it is an object.
    pub fn members(self) -> &'a [Member<'a>] {
        if let Self::Object(members) = self { members } else { &[] }
    }

    /// A copy of an object, with this member set.
    pub fn with(self, arena: &'a Bump, name: &'a str, value: Self) -> Self {
        let others = self.members().iter().copied().filter(|(other, _)| *other != name);
        Self::object(arena, others.chain([(name, value)]))
    }

    /// The levels of objects and lists in it, itself included.
    pub fn depth(self) -> usize {
        let below = match self {
            Self::Array(items) => items.iter().map(|item| item.depth()).max(),
            Self::Object(members) => members.iter().map(|(_, value)| value.depth()).max(),
            _ => return 0,
        };
        1 + below.unwrap_or(0)
    }

    pub fn is_null(self) -> bool {
        matches!(self, Self::Null)
    }

    pub fn is_empty(self) -> bool {
        matches!(self, Self::Null | Self::String("") | Self::Array([]) | Self::Object([]))
    }
}

impl<'a> From<&'a str> for Value<'a> {
    fn from(text: &'a str) -> Self {
        Self::String(text)
    }
}

impl From<i64> for Value<'_> {
    fn from(number: i64) -> Self {
        Self::Integer(number)
    }
}

impl<'a, T: Into<Value<'a>>> From<Option<T>> for Value<'a> {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Null, Into::into)
    }
}

/// A list whose items are known to be strings.
#[derive(Clone, Copy, Default)]
pub struct Texts<'a>(&'a [Value<'a>]);

impl<'a> Texts<'a> {
    pub fn new(arena: &'a Bump, texts: impl IntoIterator<Item = &'a str>) -> Self {
        let items = texts.into_iter().map(Value::String);
        Self(bumpalo::collections::Vec::from_iter_in(items, arena).into_bump_slice())
    }

    pub fn iter(self) -> impl Iterator<Item = &'a str> + Clone {
        self.0.iter().filter_map(|item| item.as_str())
    }

    pub fn len(self) -> usize {
        self.0.len()
    }

    pub fn is_empty(self) -> bool {
        self.0.is_empty()
    }

    pub fn contains(self, text: &str) -> bool {
        self.iter().any(|item| same_text(item, text))
    }

    /// `*` stands for everything only as the sole item.
    pub fn is_wildcard(self) -> bool {
        matches!(self.0, [Value::String("*")])
    }
}

impl<'a> From<Texts<'a>> for Value<'a> {
    fn from(texts: Texts<'a>) -> Self {
        Self::Array(texts.0)
    }
}

/// RFC 8785 sorts by UTF-16 code units. That is UTF-8's order, except that surrogate pairs (lead
/// bytes from F0) come before U+E000 to U+FFFF (lead bytes EE and EF).
fn utf16_order(left: &str, right: &str) -> Ordering {
    let rank = |byte: u8| u16::from(byte) + if matches!(byte, 0xEE | 0xEF) { 0x100 } else { 0 };
    match left.bytes().zip(right.bytes()).find(|(left, right)| left != right) {
        Some((left, right)) => rank(left).cmp(&rank(right)),
        None => left.len().cmp(&right.len()),
    }
}

/// Builds a JSON object in an arena.
macro_rules! object {
    ($arena:expr, { $($name:literal: $value:expr),* $(,)? }) => {
        $crate::json::Value::object($arena, [$(($name, $crate::json::Value::from($value))),*])
    };
}
pub(crate) use object;
