//! Keeps each limit together with the field that set it.

use std::fmt::{self, Display};

use crate::api::Limit;
use crate::objects::Key;

/// A field of an object. It prints as the field's path.
#[derive(Clone, Copy)]
pub struct FieldLocation<'a> {
    pub object: Key<'a>,
    base: &'static str,
    /// The position of the entry whose `limits` hold the field, if `base` is one of a policy's lists.
    entry: Option<usize>,
    field: &'static str,
}

impl<'a> FieldLocation<'a> {
    pub fn new(object: Key<'a>, base: &'static str) -> Self {
        Self { object, base, entry: None, field: "" }
    }

    pub fn entry_limits(policy: Key<'a>, list: &'static str, entry: usize) -> Self {
        Self { entry: Some(entry), ..Self::new(policy, list) }
    }

    pub fn field(self, field: &'static str) -> Self {
        Self { field, ..self }
    }

    pub fn sets(self, value: i64) -> Sourced<'a> {
        Sourced { value, location: self }
    }
}

impl Display for FieldLocation<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(self.base)?;
        if let Some(entry) = self.entry {
            write!(out, "/{entry}/limits")?;
        }
        out.write_str(self.field)
    }
}

#[derive(Clone, Copy)]
pub struct Sourced<'a> {
    pub value: i64,
    pub location: FieldLocation<'a>,
}

impl Sourced<'_> {
    /// Returns the lower of the two limits, or `self` if they are equal.
    pub fn min(self, other: Self) -> Self {
        if other.value < self.value { other } else { self }
    }

    pub fn map(self, change: impl FnOnce(i64) -> i64) -> Self {
        Self { value: change(self.value), ..self }
    }
}

pub type Sources<'a> = Vec<(Limit, FieldLocation<'a>)>;
