//! Reads and writes JSON as the contract does. A parsed document borrows from its text and from an arena.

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
    /// A number that is written with a fraction or an exponent, is `-0`, or is too large for an `i64`.
    Real(f64),
    String(&'a str),
    Array(&'a [Value<'a>]),
    /// The members of an object. In a parsed object they are in canonical order, and no name is repeated.
    Object(&'a [Member<'a>]),
}

pub type Member<'a> = (&'a str, Value<'a>);

impl<'a> Value<'a> {
    /// Builds an object from these members, and sorts them into canonical order.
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

    /// Returns a member of an object. The members must be in canonical order, as those of a parsed object are.
    pub fn get(self, name: &str) -> Option<Self> {
        let Self::Object(members) = self else { return None };
        let index = members.binary_search_by(|(other, _)| utf16_order(other, name)).ok()?;
        members.get(index).map(|&(_, value)| value)
    }

    /// Returns the member at a JSON Pointer, or null if there is none. The pointer may hold no escapes or list indexes.
    pub fn at(self, path: &str) -> Self {
        path.split('/').skip(1).try_fold(self, Self::get).unwrap_or_default()
    }

    /// Returns the items of a list. Any other value has no items.
    pub fn items(self) -> &'a [Self] {
        if let Self::Array(items) = self { items } else { &[] }
    }

    /// Returns the members of an object. Any other value has no members.
    pub fn members(self) -> &'a [Member<'a>] {
        if let Self::Object(members) = self { members } else { &[] }
    }

    /// Returns a copy of an object in which this member is set.
    pub fn with(self, arena: &'a Bump, name: &'a str, value: Self) -> Self {
        let others = self.members().iter().copied().filter(|(other, _)| *other != name);
        Self::object(arena, others.chain([(name, value)]))
    }

    /// Returns how many levels of objects and lists this value has, counting itself.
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

    /// Returns whether the list stands for everything, which it does only if `*` is its sole item.
    pub fn is_wildcard(self) -> bool {
        matches!(self.0, [Value::String("*")])
    }
}

impl<'a> From<Texts<'a>> for Value<'a> {
    fn from(texts: Texts<'a>) -> Self {
        Self::Array(texts.0)
    }
}

/// Orders names by their UTF-16 code units, as RFC 8785 requires. That is also UTF-8's order, except that surrogate
/// pairs (lead bytes from F0) come before U+E000 to U+FFFF (lead bytes EE and EF).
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
