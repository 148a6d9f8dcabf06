//! Reads typed fields out of a JSON object, and records those that do not fit.
//!
//! serde's derive is not used, because it would accept an array as an object and a missing member as null. Both have
//! caused wrong accepts in other verifiers.

use super::{Member, Path, Texts, Value};
use crate::api::{Expectation, Form};
use crate::compare::same_text;
use crate::field_error::{FieldError, FieldErrors};

#[derive(Clone, Copy, PartialEq)]
pub enum Shape {
    /// The shape of a signed document. Every member must be present, and may be null only where that is allowed.
    Exact,
    /// The shape of a Kubernetes object. An absent or null member is read as empty, and unknown members are ignored.
    Open,
    /// The same shape as `Open`, except that unknown members are recorded as errors.
    Closed,
}

/// The result of reading an object. A field that did not fit has an empty value, so check the errors before using
/// `value`.
pub struct Reading<T> {
    pub value: T,
    pub wrong_type: Option<FieldError>,
    pub unknown: FieldErrors,
}

impl<T> Reading<T> {
    pub fn of<'a>(
        value: Value<'a>,
        shape: Shape,
        read: impl FnOnce(&mut Fields<'a, '_>) -> T,
    ) -> Self {
        let mut collector =
            ErrorCollector { shape, wrong_type: None, unknown: FieldErrors::default() };
        let value = collector.object(value, &Path::Root, read);
        Self { value, wrong_type: collector.wrong_type, unknown: collector.unknown }
    }

    /// Returns the value, or else the first error. An unknown member is reported before a wrong type.
    pub fn finish(self) -> Result<T, FieldError> {
        let field_error = self.unknown.iter().next().or(self.wrong_type);
        field_error.map_or(Ok(self.value), Err)
    }
}

struct ErrorCollector {
    shape: Shape,
    wrong_type: Option<FieldError>,
    unknown: FieldErrors,
}

impl ErrorCollector {
    fn object<'a, T>(
        &mut self,
        value: Value<'a>,
        path: &Path<'_>,
        read: impl FnOnce(&mut Fields<'a, '_>) -> T,
    ) -> T {
        let members = match value {
            Value::Object(members) => members,
            other => self.wrong(path, Form::JsonObject, other),
        };
        let mut fields = Fields { members, taken: 0, path, collector: self };
        let value = read(&mut fields);
        fields.note_unknown();
        value
    }

    #[cold]
    fn wrong<T: Default>(&mut self, path: &Path<'_>, form: Form, found: Value<'_>) -> T {
        self.wrong_type.get_or_insert_with(|| {
            let found = match found {
                Value::Null => None,
                Value::Array(_) => Some("[...]".into()),
                Value::Object(_) => Some("{...}".into()),
                scalar => Some(scalar.compact()),
            };
            FieldError::new(path, Expectation::Form(form), found.as_deref())
        });
        T::default()
    }
}

pub struct Fields<'a, 'r> {
    members: &'a [Member<'a>],
    /// A bit set that marks which of the first 64 members have been read.
    taken: u64,
    path: &'r Path<'r>,
    collector: &'r mut ErrorCollector,
}

impl<'a> Fields<'a, '_> {
    /// Returns a member of any type, or null if it is absent.
    pub fn any(&mut self, name: &str) -> Value<'a> {
        for (index, (other, value)) in self.members.iter().enumerate() {
            if same_text(other, name) {
                self.taken |= bit(index);
                return *value;
            }
        }
        if self.collector.shape == Shape::Exact {
            return self.collector.wrong(&self.path.member(name), Form::Present, Value::Null);
        }
        Value::Null
    }

    /// Returns whether the member is present, even if it is null.
    pub fn has(&self, name: &str) -> bool {
        self.members.iter().any(|(other, _)| same_text(other, name))
    }

    pub fn text(&mut self, name: &str) -> &'a str {
        match self.any(name) {
            Value::String(text) => text,
            other => self.mismatch(name, Form::JsonString, other),
        }
    }

    pub fn nullable_text(&mut self, name: &str) -> Option<&'a str> {
        self.nullable(name, Self::text)
    }

    pub fn integer(&mut self, name: &str) -> i64 {
        match self.any(name) {
            Value::Integer(number) => number,
            other => self.mismatch(name, Form::JsonInteger, other),
        }
    }

    pub fn flag(&mut self, name: &str) -> bool {
        match self.any(name) {
            Value::Bool(flag) => flag,
            other => self.mismatch(name, Form::JsonBoolean, other),
        }
    }

    pub fn items(&mut self, name: &str) -> &'a [Value<'a>] {
        match self.any(name) {
            Value::Array(items) => items,
            other => self.mismatch(name, Form::JsonArray, other),
        }
    }

    pub fn members(&mut self, name: &str) -> &'a [Member<'a>] {
        match self.any(name) {
            Value::Object(members) => members,
            other => self.mismatch(name, Form::JsonObject, other),
        }
    }

    pub fn texts(&mut self, name: &str) -> Texts<'a> {
        let items = self.items(name);
        match items.iter().enumerate().find(|(_, item)| item.as_str().is_none()) {
            Some((index, item)) => {
                self.collector.wrong(&self.path.member(name).item(index), Form::JsonString, *item)
            }
            None => Texts(items),
        }
    }

    /// Returns the members of an object whose values must all be strings.
    pub fn text_map(&mut self, name: &str) -> &'a [Member<'a>] {
        let members = self.members(name);
        match members.iter().find(|(_, value)| value.as_str().is_none()) {
            Some((key, value)) => {
                self.collector.wrong(&self.path.member(name).member(key), Form::JsonString, *value)
            }
            None => members,
        }
    }

    pub fn object<T>(&mut self, name: &str, read: impl FnOnce(&mut Fields<'a, '_>) -> T) -> T {
        let members = self.members(name);
        self.collector.object(Value::Object(members), &self.path.member(name), read)
    }

    pub fn nullable_object<T>(
        &mut self,
        name: &str,
        read: impl FnOnce(&mut Fields<'a, '_>) -> T,
    ) -> Option<T> {
        let value = self.any(name);
        (!value.is_null()).then(|| self.collector.object(value, &self.path.member(name), read))
    }

    pub fn nullable<T>(&mut self, name: &str, read: fn(&mut Self, &str) -> T) -> Option<T> {
        (!self.any(name).is_null()).then(|| read(self, name))
    }

    pub fn objects<T>(&mut self, name: &str, read: impl Fn(&mut Fields<'a, '_>) -> T) -> Vec<T> {
        let items = self.items(name);
        let path = self.path.member(name);
        let read = |(index, item): (_, &_)| self.collector.object(*item, &path.item(index), &read);
        items.iter().enumerate().map(read).collect()
    }

    fn mismatch<T: Default>(&mut self, name: &str, form: Form, found: Value<'_>) -> T {
        if found.is_null() && self.collector.shape != Shape::Exact {
            return T::default();
        }
        self.collector.wrong(&self.path.member(name), form, found)
    }

    fn note_unknown(&mut self) {
        if self.collector.shape == Shape::Open
            || self.taken.count_ones() as usize == self.members.len()
        {
            return;
        }
        // No object defines 64 members, so a longer one has an unknown name among its first 64.
        for (index, (name, _)) in self.members.iter().enumerate().take(64) {
            if self.taken & bit(index) == 0 {
                let expected = Expectation::Form(Form::KnownName);
                self.collector.unknown.add(Err(FieldError::new(
                    self.path.member(name),
                    expected,
                    Some(name),
                )));
            }
        }
    }
}

fn bit(index: usize) -> u64 {
    if index < 64 { 1 << index } else { 0 }
}
