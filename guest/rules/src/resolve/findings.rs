//! Collects a request's blockers and warnings.

use std::fmt::Display;

use super::reasons::reason;
use crate::api::{Denial, Dialect, Finding, FindingCode, ObjectKey, Place};
use crate::field_error::{Checked, FieldError, FieldErrors, shown};
use crate::objects::Key;

const MAX_FINDINGS: usize = 2000;

/// The findings of one request. The rules run in order, so the first blocker gives the reason.
#[derive(Default)]
pub struct Findings {
    blockers: Vec<Finding>,
    truncated: bool,
    warnings: Vec<Finding>,
}

/// The subject of a group of findings, and the field that asked for that subject.
#[derive(Clone, Copy)]
pub struct About<'a> {
    subject: &'a dyn Display,
    related: Option<(Key<'a>, &'a dyn Display)>,
    allowed_in: Option<Dialect>,
}

impl<'a> About<'a> {
    pub const NOTHING: Self = Self { subject: &"", related: None, allowed_in: None };

    pub fn subject(subject: &'a dyn Display) -> Self {
        Self { subject, ..Self::NOTHING }
    }

    pub fn asked_at(self, object: Key<'a>, path: &'a dyn Display) -> Self {
        Self { related: Some((object, path)), ..self }
    }

    pub fn allowed_in(self, dialect: Dialect) -> Self {
        Self { allowed_in: Some(dialect), ..self }
    }
}

impl Findings {
    /// Adds a finding if the check failed, and returns whether it passed. The error's path must start at the object's
    /// root.
    pub fn check(
        &mut self,
        code: FindingCode,
        object: Key<'_>,
        about: About<'_>,
        checked: Checked,
    ) -> bool {
        checked.map_err(|field_error| self.add(code, object, about, field_error)).is_ok()
    }

    /// Adds a finding for each error, and returns whether there were none. The errors' paths are relative to `base`.
    pub fn check_all(
        &mut self,
        code: FindingCode,
        object: Key<'_>,
        about: About<'_>,
        base: impl Display,
        errors: &FieldErrors,
    ) -> bool {
        errors
            .iter()
            .for_each(|field_error| self.add(code, object, about, field_error.under(&base)));
        errors.is_empty()
    }

    #[cold]
    pub fn add(
        &mut self,
        code: FindingCode,
        object: Key<'_>,
        about: About<'_>,
        field_error: FieldError,
    ) {
        let blocks = reason(code).is_some();
        let list = if blocks { &mut self.blockers } else { &mut self.warnings };
        if list.len() == MAX_FINDINGS {
            self.truncated |= blocks;
            return;
        }
        list.push(Finding {
            code,
            at: object.place(field_error.path),
            related: about.related.map(|(object, path)| object.place(path)),
            subject: shown(&about.subject.to_string()),
            found: field_error.found,
            expected: field_error.expected,
            allowed_in: about.allowed_in,
        });
    }

    pub fn is_blocked(&self) -> bool {
        !self.blockers.is_empty()
    }

    /// Makes `place` the related field of every blocker. This is for a request that was made up from a policy's entry,
    /// and not by a run.
    pub fn relate_all(&mut self, place: impl Fn() -> Place) {
        self.blockers.iter_mut().for_each(|finding| finding.related = Some(place()));
    }

    pub fn into_lists(self) -> (Vec<Finding>, Vec<Finding>) {
        (self.blockers, self.warnings)
    }

    /// Returns the warnings if nothing blocks, and otherwise the denial.
    pub fn finish(
        self,
        consulted: impl FnOnce() -> Vec<ObjectKey>,
    ) -> Result<Vec<Finding>, Denial> {
        let Self { blockers, truncated, warnings } = self;
        match blockers.first().and_then(|first| reason(first.code)) {
            Some(reason) => Err(Denial {
                reason,
                findings: blockers,
                truncated,
                warnings,
                consulted: consulted(),
            }),
            None => Ok(warnings),
        }
    }
}
