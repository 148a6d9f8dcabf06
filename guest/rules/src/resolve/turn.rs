//! Applies the follow-up turn rules. A turn gets what its run's start got, or it is refused.

use std::collections::BTreeSet;

use bumpalo::Bump;

use super::findings::{About, Findings};
use super::gather::Gathered;
use crate::api::FindingCode::*;
use crate::api::{Form, Kind, Lifecycle, Mistake, ObjectRead, Operation, Saved};
use crate::decision::{Budget, Cap, Decision};
use crate::field_error::{FieldError, at_most, equal, equal_or_null};
use crate::json::Value;
use crate::objects::Key;

/// The decision that started the run, with the objects that it was resolved from.
pub struct Original<'a> {
    decision: Decision<'a>,
    json: Value<'a>,
    read_set: &'a [ObjectRead],
}

impl<'a> Original<'a> {
    pub fn parse(saved: &'a Saved, arena: &'a Bump) -> Result<Self, Mistake> {
        let (decision, document) = Decision::parse(&saved.decision, arena)
            .map_err(|failure| FieldError::of(failure).mistake("original", None))?;
        Ok(Self {
            decision: decision.into_members(),
            json: document.value,
            read_set: &saved.read_set,
        })
    }

    /// Holds a turn's budget to the start's, so that a turn can neither refill a cap nor extend the parent deadline.
    pub fn bound(&self, budget: &mut Budget<'a>) {
        let start = &self.decision.budget;
        let own = budget.turn_cap;
        let turn_cap = Cap {
            requests: own.requests.min(start.turn_cap.requests),
            output_tokens: own.output_tokens.min(start.turn_cap.output_tokens),
        };
        *budget = Budget {
            turn_cap,
            turn_deadline: budget.turn_deadline.min(start.parent_deadline),
            ..*start
        };
    }
}

impl<'a> Gathered<'a> {
    /// Checks that the original decision is this run's start and that the parent has not expired. Returns the start's
    /// Secret UID, because a turn never pins the Secret again.
    pub fn check_original(
        &self,
        original: &Original<'a>,
        incarnation: Option<&str>,
        now: i64,
        findings: &mut Findings,
    ) -> Option<&'a str> {
        let start = &original.decision;
        let key = self.run.meta.key;
        let is_start = equal("/lifecycle", start.lifecycle, Lifecycle::EnduringInitial.name())
            .and_then(|()| equal("/operation", start.operation, Operation::Start.name()))
            .and_then(|()| {
                equal_or_null(
                    "/parent/incarnation",
                    start.parent.map(|parent| parent.incarnation),
                    incarnation,
                )
            });
        if let Err(field_error) = is_start {
            findings.add(
                OriginalInvalid,
                key,
                About::subject(&field_error.path),
                FieldError { path: String::new(), ..field_error.clone() },
            );
        } else {
            let is_in_time =
                at_most("/spec/enduring/leaseSeconds", now, start.budget.parent_deadline - 1);
            findings.check(ParentExpired, key, About::NOTHING, is_in_time);
        }
        let uses_secret = self.connection.is_some_and(|connection| connection.spec.uses_secret());
        uses_secret
            .then(|| start.route.credential_source.as_ref().map_or("", |source| source.secret_uid))
    }

    pub fn check_unchanged(
        &self,
        original: &Original<'_>,
        decision: Value<'_>,
        read_set: &[ObjectRead],
        findings: &mut Findings,
    ) -> bool {
        let known = BTreeSet::from_iter(
            original.read_set.iter().map(|old| (Key::from(&old.object), &old.uid, &old.digest)),
        );
        let is_new = |read: &&ObjectRead| {
            !known.contains(&(Key::from(&read.object), &read.uid, &read.digest))
        };
        let changed = |kinds: &[Kind]| {
            read_set.iter().filter(|read| kinds.contains(&read.object.kind)).find(is_new)
        };
        for (member, kinds) in [
            ("/clusterId", &[][..]),
            ("/run", &[Kind::AgentRun]),
            ("/agent", &[Kind::Agent]),
            ("/runtime", &[Kind::AgentRuntime, Kind::CellnRuntimeProfile]),
            ("/policy", &[Kind::CellnExecutionPolicy]),
            ("/tools", &[Kind::ClusterCellnTool]),
            ("/route", &[Kind::ModelConnection]),
        ] {
            // The read set is compared too for tools, because the decision does not hold a tool's UID or its spec.
            let is_same = decision.check_same_in(original.json, &[member]).is_ok()
                && (member != "/tools" || changed(kinds).is_none());
            if !is_same {
                let at = changed(kinds).map_or(self.run.meta.key, |read| Key::from(&read.object));
                findings.add(
                    ChangedSinceStart,
                    at,
                    About::subject(&member.trim_start_matches('/')),
                    FieldError::unshown("", Form::Unchanged),
                );
            }
        }
        !findings.is_blocked()
    }
}
