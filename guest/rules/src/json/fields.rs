//! Reads typed fields out of a JSON object, and notes what does not fit.
//!
//! serde's derive would take an array for an object and a missing member for null, and both have
//! been wrong accepts in other verifiers.

use super::{Member, Path, Texts, Value};
use crate::api::{Expectation, Form};
use crate::compare::same_text;
use crate::field_error::{FieldError, FieldErrors};

#[derive(Clone, Copy, PartialEq)]
pub enum Shape {
    /// A signed document: every member is there, and null only where it may be.
    Exact,
    /// A Kubernetes object: an absent or null member is empty, and others are ignored.
    Open,
    /// Like `Open`, but unknown members are noted.
    Closed,
}

/// A field that did not fit has an empty value, so look at the flaws before `value`.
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
        let mut notes = Notes { shape, wrong_type: None, unknown: FieldErrors::default() };
        let value = notes.object(value, &Path::Root, read);
        Self { value, wrong_type: notes.wrong_type, unknown: notes.unknown }
    }

    /// The value, or else the first flaw. Unknown members come first.
    pub fn finish(self) -> Result<T, FieldError> {
        let field_error = self.unknown.iter().next().or(self.wrong_type);
        field_error.map_or(Ok(self.value), Err)
    }
}

struct Notes {
    shape: Shape,
    wrong_type: Option<FieldError>,
    unknown: FieldErrors,
}

impl Notes {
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
        let mut fields = Fields { members, taken: 0, path, notes: self };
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
    /// A bit for each of the first 64 members that has been read.
    taken: u64,
    path: &'r Path<'r>,
    notes: &'r mut Notes,
}

impl<'a> Fields<'a, '_> {
    /// A member of any type; null if it is absent.
    pub fn any(&mut self, name: &str) -> Value<'a> {
        for (index, (other, value)) in self.members.iter().enumerate() {
            if same_text(other, name) {
                self.taken |= bit(index);
                return *value;
            }
        }
        if self.notes.shape == Shape::Exact {
            return self.notes.wrong(&self.path.member(name), Form::Present, Value::Null);
        }
        Value::Null
    }

    /// Whether the member is there, even as null.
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
                self.notes.wrong(&self.path.member(name).item(index), Form::JsonString, *item)
            }
            None => Texts(items),
        }
    }

    /// An object whose values are all strings.
    pub fn text_map(&mut self, name: &str) -> &'a [Member<'a>] {
        let members = self.members(name);
        match members.iter().find(|(_, value)| value.as_str().is_none()) {
            Some((key, value)) => {
                self.notes.wrong(&self.path.member(name).member(key), Form::JsonString, *value)
            }
            None => members,
        }
    }

    pub fn object<T>(&mut self, name: &str, read: impl FnOnce(&mut Fields<'a, '_>) -> T) -> T {
        let members = self.members(name);
        self.notes.object(Value::Object(members), &self.path.member(name), read)
    }

    pub fn nullable_object<T>(
        &mut self,
        name: &str,
        read: impl FnOnce(&mut Fields<'a, '_>) -> T,
    ) -> Option<T> {
        let value = self.any(name);
        (!value.is_null()).then(|| self.notes.object(value, &self.path.member(name), read))
    }

    pub fn nullable<T>(&mut self, name: &str, read: fn(&mut Self, &str) -> T) -> Option<T> {
        (!self.any(name).is_null()).then(|| read(self, name))
    }

    pub fn objects<T>(&mut self, name: &str, read: impl Fn(&mut Fields<'a, '_>) -> T) -> Vec<T> {
        let items = self.items(name);
        let path = self.path.member(name);
        let read = |(index, item): (_, &_)| self.notes.object(*item, &path.item(index), &read);
        items.iter().enumerate().map(read).collect()
    }

    fn mismatch<T: Default>(&mut self, name: &str, form: Form, found: Value<'_>) -> T {
        if found.is_null() && self.notes.shape != Shape::Exact {
            return T::default();
        }
        self.notes.wrong(&self.path.member(name), form, found)
    }

    fn note_unknown(&mut self) {
        if self.notes.shape == Shape::Open || self.taken.count_ones() as usize == self.members.len()
        {
            return;
        }
        // No object defines 64 members, so a longer one has an unknown name among its first 64.
        for (index, (name, _)) in self.members.iter().enumerate().take(64) {
            if self.taken & bit(index) == 0 {
                let expected = Expectation::Form(Form::KnownName);
                self.notes.unknown.add(Err(FieldError::new(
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
