//! Finds where two JSON documents differ.

use super::{Path, Value};
use crate::api::Form;
use crate::field_error::{Checked, FieldError, equal, items, signed};

impl Value<'_> {
    /// Checks that this parsed value equals `expected`. The error names the first place at which they differ.
    pub fn check_same(self, expected: Value<'_>) -> Checked {
        self.check_same_at(expected, &Path::Root)
    }

    /// Checks that this parsed value equals `expected` at each of these paths, and ignores everything else.
    pub fn check_same_in(self, expected: Value<'_>, paths: &[&str]) -> Checked {
        paths.iter().try_for_each(|path| {
            self.at(path)
                .check_same(expected.at(path))
                .map_err(|field_error| field_error.under(path))
        })
    }

    fn check_same_at(self, expected: Value<'_>, path: &Path<'_>) -> Checked {
        match (self, expected) {
            (Self::Object(own), Value::Object(others)) => {
                if let Some((name, _)) = own.iter().find(|(name, _)| expected.get(name).is_none()) {
                    return Err(FieldError::unshown(path.member(name), Form::Absent));
                }
                others.iter().try_for_each(|(name, other)| {
                    let path = path.member(name);
                    self.get(name)
                        .ok_or_else(|| FieldError::unshown(path, Form::Present))?
                        .check_same_at(*other, &path)
                })
            }
            (Self::Array(own), Value::Array(others)) => {
                items(path, own.len(), signed(others.len())..=signed(others.len()))?;
                let mut pairs = own.iter().zip(others).enumerate();
                pairs.try_for_each(|(index, (own, other))| {
                    own.check_same_at(*other, &path.item(index))
                })
            }
            (Self::String(own), Value::String(other)) => equal(path, own, other),
            _ => equal(path, &self.compact(), &expected.compact()),
        }
    }
}
