//! Defines a small language for saying what a request may hold. Anything that a shape does not name is refused, because
//! no list of harmful members could be complete.

use crate::api::{Expectation, Form, Protocol};
use crate::field_error::{Checked, FieldError, any_of, between};
use crate::json::{Path, Value};

/// What a JSON value may look like. Null fits every shape, because providers treat it as absent.
pub enum Shape {
    Null,
    False,
    /// A string, a number or a boolean.
    Scalar,
    /// One of these strings.
    Word(&'static [&'static str]),
    /// Any JSON value, which a provider only stores or shows to the model.
    Data,
    /// A JSON Schema that refers to nothing outside itself.
    Schema,
    /// A number of tokens that is at most the request's output bound.
    WithinBound,
    /// Media in base64.
    Base64,
    /// Media in a `data:` URL. Some servers would fetch any other URL.
    DataUrl,
    /// Media in base64 or in a `data:` URL.
    Base64OrDataUrl,
    List(&'static Shape),
    Object(Members),
    /// An object whose `type` chooses its other members. The name "" is for one with no `type`.
    Typed(&'static [(&'static str, Members)]),
    /// A string that fits the first shape, or any other value that fits the second.
    StringOr(&'static Shape, &'static Shape),
}

/// The members that an object may have.
pub struct Members {
    pub scalars: &'static [&'static str],
    pub others: &'static [(&'static str, Shape)],
}

impl Members {
    pub const fn scalars(scalars: &'static [&'static str]) -> Self {
        Self { scalars, others: &[] }
    }

    pub fn get(&self, name: &str) -> Option<&'static Shape> {
        let other = self.others.iter().find(|(other, _)| *other == name).map(|(_, shape)| shape);
        other.or_else(|| self.scalars.contains(&name).then_some(&Shape::Scalar))
    }
}

/// The media types that a `data:` URL may have. SVG and HTML are missing on purpose, because they can refer to URLs.
const MEDIA_TYPES: [&str; 10] = [
    "image/png",
    "image/jpeg",
    "image/jpg",
    "image/gif",
    "image/webp",
    "image/bmp",
    "image/heic",
    "image/heif",
    "application/pdf",
    "text/plain",
];

/// The state of checking one request against its shapes.
pub struct ShapeChecker {
    output_bound: i64,
    pub has_media: bool,
}

impl ShapeChecker {
    pub fn new(output_bound: i64) -> Self {
        Self { output_bound, has_media: false }
    }

    pub fn check_top_level(&mut self, protocol: Protocol, name: &str, value: Value<'_>) -> Checked {
        let path = Path::Root.member(name);
        let shape =
            protocol.member(name).ok_or_else(|| FieldError::unshown(path, Form::HarmlessName))?;
        self.check(value, shape, &path)
    }

    fn check(&mut self, value: Value<'_>, shape: &Shape, path: &Path<'_>) -> Checked {
        let must_be = |form| Err(FieldError::unshown(path, form));
        match (shape, value) {
            (_, Value::Null) | (Shape::Data, _) | (Shape::False, Value::Bool(false)) => Ok(()),
            (Shape::Null, _) => must_be(Form::Absent),
            (Shape::False, _) => Err(FieldError::new(path, any_of(["false"]), None)),
            (Shape::Scalar, Value::Array(_) | Value::Object(_)) => must_be(Form::JsonScalar),
            (Shape::Scalar, _) => Ok(()),
            (Shape::Word(words), Value::String(word)) if words.contains(&word) => Ok(()),
            (Shape::Word(words), _) => {
                Err(FieldError::new(path, any_of(words.iter().copied()), None))
            }
            (Shape::Schema, _) => check_references(value, path),
            (Shape::WithinBound, Value::Integer(tokens)) => {
                between(path, tokens, 0..=self.output_bound)
            }
            (Shape::WithinBound, _) => must_be(Form::JsonInteger),
            (Shape::Base64 | Shape::Base64OrDataUrl, Value::String(text)) if is_base64(text) => {
                self.note_media()
            }
            (Shape::DataUrl | Shape::Base64OrDataUrl, Value::String(text)) if is_data_url(text) => {
                self.note_media()
            }
            (Shape::Base64 | Shape::DataUrl | Shape::Base64OrDataUrl, _) => {
                must_be(Form::InlineMedia)
            }
            (Shape::List(shape), Value::Array(items)) => (items.iter().enumerate())
                .try_for_each(|(index, item)| self.check(*item, shape, &path.item(index))),
            (Shape::List(_), _) => must_be(Form::JsonArray),
            (Shape::Object(members), Value::Object(_)) => {
                self.check_members(value, members, None, path)
            }
            (Shape::Object(_), _) => must_be(Form::JsonObject),
            (Shape::Typed(types), _) => {
                let members = members_of_type(value, types, path)?;
                self.check_members(value, members, Some("type"), path)
            }
            (Shape::StringOr(shape, _), Value::String(_)) | (Shape::StringOr(_, shape), _) => {
                self.check(value, shape, path)
            }
        }
    }

    fn note_media(&mut self) -> Checked {
        self.has_media = true;
        Ok(())
    }

    fn check_members(
        &mut self,
        object: Value<'_>,
        allowed: &Members,
        already_checked: Option<&str>,
        path: &Path<'_>,
    ) -> Checked {
        let mut members = object.members().iter();
        members.try_for_each(|&(name, value)| match allowed.get(name) {
            Some(shape) => self.check(value, shape, &path.member(name)),
            None if already_checked == Some(name) => Ok(()),
            None => Err(FieldError::unshown(path.member(name), Form::HarmlessName)),
        })
    }
}

fn members_of_type(
    value: Value<'_>,
    types: &'static [(&'static str, Members)],
    path: &Path<'_>,
) -> Result<&'static Members, FieldError> {
    let name = match (value, value.at("/type")) {
        (Value::Object(_), Value::Null) => Some(""),
        (_, name) => name.as_str().filter(|name| !name.is_empty()),
    };
    let members = types.iter().find(|(other, _)| Some(*other) == name).map(|(_, members)| members);
    members.ok_or_else(|| {
        let names = types.iter().map(|(name, _)| *name).filter(|name| !name.is_empty());
        FieldError::new(path.member("type"), any_of(names), None)
    })
}

/// Checks that a schema refers to nothing outside itself. A server that turns a schema into a grammar may fetch the
/// schemas that it refers to.
fn check_references(schema: Value<'_>, path: &Path<'_>) -> Checked {
    if let Value::Array(items) = schema {
        return (items.iter().enumerate())
            .try_for_each(|(index, item)| check_references(*item, &path.item(index)));
    }
    schema.members().iter().try_for_each(|&(name, value)| match (name, value) {
        ("$ref" | "$dynamicRef" | "$recursiveRef", Value::String(target))
            if !target.starts_with('#') =>
        {
            Err(FieldError::new(path.member(name), Expectation::Form(Form::LocalReference), None))
        }
        _ => check_references(value, &path.member(name)),
    })
}

/// Returns whether the text uses only base64 characters, of either alphabet, and line breaks. Neither alphabet has the
/// colon that a URL needs.
fn is_base64(text: &str) -> bool {
    text.bytes().all(|byte| {
        byte.is_ascii_alphanumeric()
            || matches!(byte, b'+' | b'/' | b'=' | b'-' | b'_' | b'\r' | b'\n')
    })
}

fn is_data_url(url: &str) -> bool {
    let parts = url.strip_prefix("data:").and_then(|rest| rest.split_once(";base64,"));
    parts.is_some_and(|(media_type, data)| MEDIA_TYPES.contains(&media_type) && is_base64(data))
}
