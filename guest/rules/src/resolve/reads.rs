//! Records the objects that a decision rests on, and checks that they have not changed. The second read and
//! revalidation are both here.

use std::collections::BTreeSet;

use bumpalo::Bump;

use super::MAX_OBJECTS;
use super::findings::{About, Findings};
use super::gather::Gathered;
use crate::api::{Check, Failure, FindingCode, Form, ObjectRead, Reason, Saved};
use crate::decision::Decision;
use crate::digest;
use crate::field_error::{FieldError, Verdict, items};
use crate::json::Value;
use crate::objects::{Key, Meta};

impl<'a> Gathered<'a> {
    /// Returns the objects whose whole spec is digested.
    pub fn digested_objects(&self) -> impl Iterator<Item = &'a Meta<'a>> {
        let own = [
            Some(&self.run.meta),
            self.turn.map(|turn| &turn.meta),
            self.agent.map(|agent| &agent.meta),
            self.wrapper.map(|wrapper| &wrapper.meta),
            self.profile.map(|profile| &profile.meta),
        ];
        let tools = self.tools.iter().map(|asked| asked.tool.map(|tool| &tool.meta));
        own.into_iter()
            .chain(tools)
            .flatten()
            .chain(self.policies.policies().map(|policy| &policy.meta))
    }

    pub fn read_set(&self) -> Option<Vec<ObjectRead>> {
        let read = |meta: &Meta<'_>, digest: String| ObjectRead {
            object: meta.key.to_api(),
            uid: meta.uid.into(),
            generation: meta.generation,
            digest,
        };
        let namespace = self.namespace?;
        let mut reads =
            vec![read(namespace, digest::sha256(&Value::Object(namespace.labels).compact()))];
        reads.extend(
            self.connection.map(|connection| read(&connection.meta, connection.spec.spec_digest())),
        );
        for meta in self.digested_objects() {
            reads.push(read(meta, meta.spec_digest().ok()?.into()));
        }
        Some(reads)
    }

    /// Applies the `changed-between-reads` rule, and returns whether nothing blocks. If a lookup rule has already
    /// failed, nothing is added, so that the denial keeps that rule's reason.
    pub fn check_second_read(&self, first: &[ObjectRead], findings: &mut Findings) -> bool {
        if !findings.is_blocked()
            && let Some(changed) = first_change(first, &self.read_set().unwrap_or_default())
        {
            let subject = format_args!("{} {}", changed.kind.name(), changed.name);
            findings.add(
                FindingCode::ChangedBetweenReads,
                self.run.meta.key,
                About::subject(&subject),
                FieldError::unshown("", Form::Unchanged),
            );
        }
        !findings.is_blocked()
    }
}

pub fn revalidate(saved: &Saved, fresh: &Saved) -> Result<(), Failure> {
    items("/readSet", saved.read_set.len(), 0..=MAX_OBJECTS).or_mistake("saved")?;
    items("/readSet", fresh.read_set.len(), 0..=MAX_OBJECTS).or_mistake("fresh")?;
    let arena = Bump::new();
    let (before, before_json) = Decision::parse(&saved.decision, &arena)?;
    let (after, after_json) = Decision::parse(&fresh.decision, &arena)?;
    let same = |path, reason| {
        after_json
            .value
            .check_same_in(before_json.value, &[path])
            .or_refuse(Check::Revalidation, reason)
    };

    same("/run/namespaceUid", Reason::NamespaceUidMismatch)?;
    let [before, after] = [before, after].map(|decision| {
        Vec::from_iter(
            decision.members().tools.iter().map(|tool| (tool.name, tool.revision, tool.hash)),
        )
    });
    if before != after && BTreeSet::from_iter(before) == BTreeSet::from_iter(after) {
        same("/tools", Reason::ToolOrderMismatch)?;
    }
    same("/route", Reason::RouteMismatch)?;
    same("/parent", Reason::ParentTurnMismatch)?;
    same("", Reason::PolicyContracted)?;
    first_change(&saved.read_set, &fresh.read_set)
        .map_or(Ok(()), |changed| {
            Err(FieldError::unshown(
                format_args!("/readSet/{}/{}", changed.kind.name(), changed.name),
                Form::Unchanged,
            ))
        })
        .or_refuse(Check::Revalidation, Reason::PolicyContracted)
}

/// Returns an object that is in only one of two read sets, or that differs between them.
fn first_change<'r>(before: &'r [ObjectRead], after: &'r [ObjectRead]) -> Option<Key<'r>> {
    let set = |reads: &'r [ObjectRead]| {
        BTreeSet::from_iter(
            reads
                .iter()
                .map(|read| (Key::from(&read.object), &read.uid, read.generation, &read.digest)),
        )
    };
    set(before).symmetric_difference(&set(after)).next().map(|(key, ..)| *key)
}
