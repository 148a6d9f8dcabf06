//! Runs `lint` and `diff` on an edit, and turns what they find into errors and warnings.

use std::collections::BTreeSet;
use std::path::Path;
use std::{panic, thread};

use anyhow::Result;
use celln_authz::{Component, Error, Kind, Mistake, ObjectKey};
use celln_authz_authoring::Folder;
use celln_authz_authoring::diff::{Diff, Direction, diff};
use celln_authz_authoring::lint::{is_error, lint};
use celln_authz_manifests::{Manifests, Options, Sources};
use serde_json::Value;

use crate::cluster::Context;
use crate::review::{Edit, Note, Verdict};

/// The code of the note about a field that has the wrong type.
pub const MALFORMED: &str = "malformed";
const MAX_CHANGES_NAMED: usize = 3;

/// Finds the errors and warnings that an object has regardless of what else the cluster holds.
pub fn lint_alone(component: &Component, key: &ObjectKey, object: &Value) -> Result<Verdict> {
    if let Err(Error::Mistake(mistake)) = component.survey(&[object.to_string().into()]) {
        return Ok(Verdict { errors: vec![malformed(mistake, key)], warnings: Vec::new() });
    }
    with_folder(component, &[], Some(object), |folder| lint_one(folder, key))
}

/// Describes a field of the wrong type. The note leaves the value out, because in a run it could be part of a prompt.
pub fn malformed(mistake: Mistake, key: &ObjectKey) -> Note {
    let message = Mistake { found: None, ..mistake }.message_about(&key.to_string());
    Note::new(
        MALFORMED,
        &format!("{message}. Fix: give the field that type, as `celln-authz schema` describes"),
    )
}

/// Replaces the verdict with what `lint` finds when it also sees the cluster. For a policy that has no error, it
/// adds what the edit changes.
pub fn lint_and_compare(
    component: &Component,
    edit: &Edit,
    context: &Context,
    verdict: &mut Verdict,
) -> Result<()> {
    let objects = [&context.rules[..], &context.conversations].concat();
    with_folder(component, &objects, edit.new.as_ref(), |new| {
        if edit.key.kind != Kind::CellnExecutionPolicy {
            *verdict = lint_one(new, &edit.key)?;
            return Ok(());
        }
        // The two checks run side by side, because each is slow for a policy that overlaps a thousand others.
        let compare =
            || with_folder(component, &objects, edit.old.as_ref(), |old| changes(old, new));
        let (linted, changes) = thread::scope(|scope| {
            let comparing = scope.spawn(compare);
            (lint_one(new, &edit.key), comparing.join())
        });
        let changes = changes.unwrap_or_else(|cause| panic::resume_unwind(cause));
        *verdict = linted?;
        if verdict.errors.is_empty() {
            verdict.warnings.splice(..0, changes?);
        }
        Ok(())
    })
}

/// Warns if the edit widens access or ends conversations.
pub fn compare(
    component: &Component,
    edit: &Edit,
    context: &Context,
    verdict: &mut Verdict,
) -> Result<()> {
    let objects = [&context.rules[..], &context.conversations].concat();
    let changes = with_folder(component, &objects, edit.new.as_ref(), |new| {
        with_folder(component, &objects, edit.old.as_ref(), |old| changes(old, new))
    })?;
    verdict.warnings.splice(..0, changes);
    Ok(())
}

fn lint_one(folder: &Folder<'_>, key: &ObjectKey) -> Result<Verdict> {
    let mut verdict = Verdict::default();
    for explained in lint(folder, None, &mut |_, _| {})? {
        // This edit is not to blame for an error in another object, but a warning that it causes there is shown.
        let is_cause = !is_error(&explained)
            && explained.related.as_ref().is_some_and(|place| place.object == *key);
        if explained.at.object == *key || is_cause {
            let list =
                if is_error(&explained) { &mut verdict.errors } else { &mut verdict.warnings };
            list.push(Note::of(&explained, key));
        }
    }
    Ok(verdict)
}

fn changes(old: &Folder<'_>, new: &Folder<'_>) -> Result<Vec<Note>> {
    let has = |kind| [old, new].iter().any(|side| side.manifests.keys(kind).next().is_some());
    // Without a policy or a profile no run is possible, before or after.
    if !has(Kind::CellnExecutionPolicy) || !has(Kind::CellnRuntimeProfile) {
        return Ok(Vec::new());
    }
    let diff = diff(old, new, &mut |_, _| {})?;
    Ok(widening(&diff).into_iter().chain(ended_conversations(&diff)).collect())
}

fn widening(diff: &Diff) -> Option<Note> {
    let wider = Vec::from_iter(
        diff.changes.iter().filter(|change| change.difference.direction == Direction::Wider),
    );
    let mut titles = Vec::from_iter(
        wider.iter().take(MAX_CHANGES_NAMED).map(|change| change.difference.title(str::to_owned)),
    );
    if wider.len() > titles.len() {
        titles.push(format!("and {} more", wider.len() - titles.len()));
    }
    let namespaces =
        match BTreeSet::from_iter(wider.iter().flat_map(|change| &change.namespaces)).len() {
            0 => "a namespace that does not exist yet".into(),
            1 => "1 namespace".into(),
            several => format!("{several} namespaces"),
        };
    (!wider.is_empty()).then(|| {
        Note::new(
            "access-widens",
            &format!("this widens access for {namespaces}: {}", titles.join("; ")),
        )
    })
}

fn ended_conversations(diff: &Diff) -> Option<Note> {
    let text = match diff.ends_turns_of.len() {
        0 => return None,
        1 => "this ends 1 live conversation: its next turn will be refused".into(),
        several => {
            format!("this ends {several} live conversations: their next turns will be refused")
        }
    };
    Some(Note::new("conversations-end", &text))
}

fn with_folder<T>(
    component: &Component,
    objects: &[Vec<u8>],
    edited: Option<&Value>,
    work: impl FnOnce(&Folder<'_>) -> Result<T>,
) -> Result<T> {
    let edited = edited.map(|object| object.to_string().into_bytes());
    let items = Vec::from_iter(objects.iter().chain(&edited).map(Vec::as_slice)).join(&b',');
    let list = [br#"{"apiVersion": "v1", "kind": "List", "items": ["#, &items[..], b"]}"].concat();
    let mut sources = Sources::read(&[] as &[&Path])?;
    sources.add(Path::new("cluster.json"), &list[..])?;
    let manifests = Manifests::load(&sources, &Options::drafts("default"))?;
    work(&Folder::new(component, &manifests).whole_cluster())
}
