//! Defines [`FieldError`], which describes a value that breaks a rule, and the small checks that return one.
//!
//! A field error has no verdict of its own. The caller turns it into a refusal, a finding or a mistake.

use std::fmt::Display;
use std::ops::RangeInclusive;

use crate::api::{Bounds, Check, Expectation, Failure, Form, Mistake, Reason, Refusal};
use crate::compare::same_text;
use crate::json::Texts;
use crate::pattern::Pattern;

const MAX_SHOWN_BYTES: usize = 256;
const MAX_SHOWN_ITEMS: usize = 64;

/// A value that breaks a rule: where it is, what was expected, and what was found.
#[derive(Clone, Debug)]
pub struct FieldError {
    pub path: String,
    pub expected: Expectation,
    pub found: Option<String>,
}

pub type Checked = Result<(), FieldError>;

impl FieldError {
    #[cold]
    pub fn new(path: impl Display, expected: Expectation, found: Option<&str>) -> Self {
        Self { path: path.to_string(), expected, found: found.map(shown) }
    }

    /// Returns an error without a found value, for a value that is absent or must not be shown.
    pub fn unshown(path: impl Display, form: Form) -> Self {
        Self::new(path, Expectation::Form(form), None)
    }

    #[cold]
    pub fn number(path: impl Display, expected: Expectation, found: impl Display) -> Self {
        Self::new(path, expected, Some(&found.to_string()))
    }

    /// Extracts the field error from a refusal or a mistake.
    pub fn of(failure: Failure) -> Self {
        match failure {
            Failure::Refused(Refusal { path, expected, found, .. })
            | Failure::Mistake(Mistake { path, expected, found, .. }) => {
                Self { path, expected, found }
            }
            Failure::Recovered => Self::unshown("", Form::Distinct),
        }
    }

    /// Returns the same error without the value that was found.
    pub fn without_found(self) -> Self {
        Self { found: None, ..self }
    }

    /// Returns the same error without the found value or the expected one. Use it for a field that may hold a prompt.
    pub fn without_values(self) -> Self {
        Self::unshown(self.path, Form::Unchanged)
    }

    /// Returns the same error with `base` put before its path, so that the path fits the enclosing document.
    pub fn under(mut self, base: impl Display) -> Self {
        self.path = format!("{base}{}", self.path);
        self
    }

    pub fn refusal(self, check: Check, reason: Reason) -> Failure {
        let Self { path, expected, found } = self;
        Failure::Refused(Refusal { reason, check, path: shown(&path), expected, found })
    }

    pub fn mistake(self, argument: &str, index: Option<usize>) -> Mistake {
        let Self { path, expected, found } = self;
        let index = index.and_then(|index| index.try_into().ok());
        Mistake { argument: argument.into(), index, path, expected, found }
    }
}

/// Turns a field error into a verdict: a refusal by the contract, or a mistake in one of the caller's arguments.
pub trait Verdict<T> {
    fn or_refuse(self, check: Check, reason: Reason) -> Result<T, Failure>;
    fn or_mistake(self, argument: &str) -> Result<T, Failure>;
}

impl<T> Verdict<T> for Result<T, FieldError> {
    fn or_refuse(self, check: Check, reason: Reason) -> Result<T, Failure> {
        self.map_err(|field_error| field_error.refusal(check, reason))
    }

    fn or_mistake(self, argument: &str) -> Result<T, Failure> {
        self.map_err(|field_error| Failure::Mistake(field_error.mistake(argument, None)))
    }
}

/// Cuts a piece of input to the length that an answer may repeat, so that answers stay small.
pub fn shown(text: &str) -> String {
    text.split_at(text.floor_char_boundary(MAX_SHOWN_BYTES)).0.into()
}

pub fn any_of<'a>(values: impl IntoIterator<Item = &'a str>) -> Expectation {
    Expectation::OneOf(values.into_iter().take(MAX_SHOWN_ITEMS).map(shown).collect())
}

pub fn one_of(path: impl Display, value: &str, allowed: &[&str]) -> Checked {
    if allowed.iter().any(|other| same_text(other, value)) {
        return Ok(());
    }
    Err(FieldError::new(path, any_of(allowed.iter().copied()), Some(value)))
}

/// Returns the case among `all` whose spelling is `name`.
pub fn named<T: Copy>(
    path: &str,
    name: &str,
    all: &[T],
    spell: fn(T) -> &'static str,
) -> Result<T, FieldError> {
    let mut cases = all.iter().copied();
    (cases.find(|case| same_text(spell(*case), name)))
        .ok_or_else(|| FieldError::new(path, any_of(all.iter().copied().map(spell)), Some(name)))
}

pub fn lists(path: &str, list: Texts<'_>, value: &str) -> Checked {
    if list.contains(value) {
        Ok(())
    } else {
        Err(FieldError::new(path, any_of(list.iter()), Some(value)))
    }
}

pub fn equal(path: impl Display, value: &str, expected: &str) -> Checked {
    one_of(path, value, &[expected])
}

/// Checks equality as [`equal`] does, for values that may be null. Null differs from every string.
pub fn equal_or_null(path: impl Display, value: Option<&str>, expected: Option<&str>) -> Checked {
    match expected {
        None if value.is_none() => Ok(()),
        Some(expected) if value.is_some_and(|value| same_text(value, expected)) => Ok(()),
        Some(expected) => Err(FieldError::new(path, any_of([expected]), value)),
        None => Err(FieldError::new(path, Expectation::Form(Form::Absent), value)),
    }
}

pub fn other_than(path: impl Display, value: &str, barred: &str) -> Checked {
    if value != barred {
        return Ok(());
    }
    Err(FieldError::new(path, Expectation::OtherThan(shown(barred)), Some(value)))
}

pub fn flag(path: impl Display, value: bool, expected: bool) -> Checked {
    let word = |flag| if flag { "true" } else { "false" };
    equal(path, word(value), word(expected))
}

pub fn matches(path: impl Display, value: &str, pattern: Pattern) -> Checked {
    if pattern.admits(value) {
        return Ok(());
    }
    Err(FieldError::new(path, Expectation::Form(pattern.form), Some(value)))
}

pub fn present(path: impl Display, is_present: bool) -> Checked {
    if is_present { Ok(()) } else { Err(FieldError::unshown(path, Form::Present)) }
}

pub fn absent(path: impl Display, is_present: bool) -> Checked {
    if is_present { Err(FieldError::unshown(path, Form::Absent)) } else { Ok(()) }
}

pub fn at_least(path: impl Display, value: i64, min: i64) -> Checked {
    if value >= min {
        Ok(())
    } else {
        Err(FieldError::number(path, Expectation::AtLeast(min), value))
    }
}

pub fn at_most(path: impl Display, value: i64, max: i64) -> Checked {
    if value <= max {
        Ok(())
    } else {
        Err(FieldError::number(path, Expectation::AtMost(max), value))
    }
}

pub fn between(path: impl Display, value: i64, range: RangeInclusive<i64>) -> Checked {
    within(path, value, range, Expectation::Between)
}

pub fn bytes(path: impl Display, length: usize, range: RangeInclusive<i64>) -> Checked {
    within(path, signed(length), range, Expectation::Bytes)
}

pub fn characters(path: impl Display, text: &str, range: RangeInclusive<i64>) -> Checked {
    // A character has 1 to 4 bytes, so most text need not be counted.
    let (fewest, most) = (signed(text.len().div_ceil(4)), signed(text.len()));
    if range.contains(&fewest) && range.contains(&most) {
        return Ok(());
    }
    within(path, signed(text.chars().count()), range, Expectation::Characters)
}

pub fn items(path: impl Display, count: usize, range: RangeInclusive<i64>) -> Checked {
    within(path, signed(count), range, Expectation::Items)
}

pub fn signed(number: impl TryInto<i64>) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}

fn within(
    path: impl Display,
    value: i64,
    range: RangeInclusive<i64>,
    expectation: fn(Bounds) -> Expectation,
) -> Checked {
    if range.contains(&value) {
        return Ok(());
    }
    let (min, max) = range.into_inner();
    Err(FieldError::number(path, expectation(Bounds { min, max }), value))
}

/// Returns each name that repeats an earlier one, with its position.
pub fn repeats<'a>(names: impl Iterator<Item = &'a str>) -> Vec<(usize, &'a str)> {
    // Ordering by length first settles most comparisons without reading the text.
    let mut sorted: Vec<_> = names.enumerate().map(|(at, name)| (name.len(), name, at)).collect();
    sorted.sort_unstable();
    let pairs = sorted.iter().zip(sorted.iter().skip(1));
    let mut repeats: Vec<_> = pairs
        .filter(|((_, earlier, _), (_, name, _))| earlier == name)
        .map(|(_, &(_, name, at))| (at, name))
        .collect();
    repeats.sort_unstable();
    repeats
}

pub fn repeated(path: impl Display, name: &str) -> FieldError {
    FieldError::new(path, Expectation::Form(Form::Distinct), Some(name))
}

/// The errors of one object, collected for the rules that report all of them.
#[derive(Default)]
pub struct FieldErrors(Vec<FieldError>);

impl FieldErrors {
    /// The most errors that are kept. This is more than a denial can hold, and few enough to bound memory.
    const MAX: usize = 2048;

    pub fn add(&mut self, checked: Checked) {
        if let Err(field_error) = checked
            && self.0.len() < Self::MAX
        {
            self.0.push(field_error);
        }
    }

    pub fn add_under(&mut self, base: &str, others: &Self) {
        others.iter().for_each(|field_error| self.add(Err(field_error.under(base))));
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn first(&self) -> Checked {
        self.iter().next().map_or(Ok(()), Err)
    }

    pub fn iter(&self) -> impl Iterator<Item = FieldError> {
        self.0.iter().cloned()
    }
}
