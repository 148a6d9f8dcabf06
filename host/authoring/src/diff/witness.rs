//! Turns a difference into real objects, and has the resolver judge them on both sides.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};
use celln_authz::{
    AllowedRoute, Cluster, Component, Denial, Escaped, Kind, Label, Limit, Reference, Request,
    Resolution, ResolveError, RunClass, Secret,
};
use serde_json::{Map, Value, json};

use super::{Change, Difference, Direction};
use crate::selections::{NAME_LABEL, value_of};
use crate::{AssumedSecrets, Folder};

/// The name of each of a witness's objects. Its namespace has this name too, unless a selector needs another.
const NAME: &str = "witness";
pub const NOW: i64 = 1_000_000_000;

/// The choices of a run that policies judge. It is made up to test what they allow.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Probe {
    pub class: RunClass,
    pub profile: Reference,
    pub tools: Vec<Reference>,
    pub route: Option<AllowedRoute>,
    /// The budget that an enduring run asks for. It asks for 1 of any limit that is not listed.
    pub asks: Vec<(Limit, i64)>,
}

/// A made-up run that shows what policies allow, together with the namespace that it runs in.
pub struct Witness {
    /// The namespace's labels before and after the edit.
    pub labels: [Vec<Label>; 2],
    /// Whether the namespace exists before and after the edit.
    pub exists: [bool; 2],
    pub(crate) probe: Probe,
}

impl Witness {
    pub(crate) fn new(labels: [Vec<Label>; 2], exists: [bool; 2], probe: Probe) -> Self {
        Self { labels, exists, probe }
    }

    /// Makes a witness for a question that has only one side.
    pub(crate) fn in_namespace(labels: &[Label], probe: Probe) -> Self {
        Self::new([labels.into(), labels.into()], [true; 2], probe)
    }

    /// Describes the run in a few words. The text is not escaped.
    pub fn summary(&self) -> String {
        let Probe { class, profile, tools, route, asks } = &self.probe;
        let mut parts = vec![format!("{class} with profile {profile}")];
        parts.extend(tools.iter().map(|tool| format!("tool {tool}")));
        parts.extend(route.iter().map(|route| format!("model {}", route.model)));
        parts.extend(
            asks.iter()
                .filter(|_| *class == RunClass::Enduring)
                .map(|(limit, value)| format!("{} {value}", asked_as(*limit))),
        );
        parts.join(", ")
    }

    /// Returns the Namespace object of one side, which is 0 for the old and 1 for the new.
    ///
    /// # Panics
    ///
    /// Panics if `side` is neither.
    #[expect(clippy::indexing_slicing, reason = "`side` is 0 or 1, as the documentation demands.")]
    pub fn namespace(&self, side: usize) -> Value {
        let mut labels: Map<_, _> = self.labels[side]
            .iter()
            .map(|Label { key, value }| (key.clone(), json!(value)))
            .collect();
        labels.insert(NAME_LABEL.into(), self.namespace_name().into());
        json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": self.namespace_name(), "uid": NAME, "labels": labels}})
    }

    /// Returns the AgentRun, and the other objects that it needs in its namespace.
    #[expect(
        clippy::indexing_slicing,
        reason = "Assigning to a member panics only outside a JSON object, and these are all objects."
    )]
    pub fn objects(&self) -> Vec<Value> {
        let Probe { class, profile, tools, route, asks } = &self.probe;
        let reference = |reference: &celln_authz::Reference| json!({"name": reference.name, "revision": reference.revision});
        let selection =
            json!({"toolRefs": [], "clusterToolRefs": Vec::from_iter(tools.iter().map(reference))});
        let mut run = json!({"agentRef": NAME, "backend": "celln", "task": "?", "cellnSelection": selection, "model": {"model": ""}});
        if *class == RunClass::Enduring {
            run["executionLifecycle"] = "enduring".into();
            run["enduring"] = json!({"leaseSeconds": 1, "maxTurns": 1, "maxModelRequests": 1, "maxOutputTokens": 1});
            asks.iter().for_each(|(limit, value)| run["enduring"][asked_as(*limit)] = json!(value));
        }
        let connection = route.as_ref().map(|route| {
            run["model"] = json!({"connectionRef": NAME, "model": route.model});
            let mut spec = json!({"provider": route.provider, "protocol": route.protocol, "endpoint": format!("{}/", route.origin), "models": [route.model], "allowInsecure": true});
            if route.auth == "secret" {
                spec["secretRef"] = NAME.into();
            }
            (Kind::ModelConnection, spec)
        });
        let agent = json!({"runtimeRef": NAME, "execution": {"modelConnectionRef": NAME}});
        let specs = [
            (Kind::AgentRun, run),
            (Kind::Agent, agent),
            (Kind::AgentRuntime, json!({"cellnProfileRef": reference(profile)})),
        ];
        specs
            .into_iter()
            .chain(connection)
            .map(|(kind, spec)| object(kind, self.namespace_name(), NAME, spec))
            .collect()
    }

    fn namespace_name(&self) -> &str {
        value_of(&self.labels[1], NAME_LABEL).unwrap_or(NAME)
    }

    #[expect(clippy::indexing_slicing, reason = "`side` is 0 or 1, and the array has two items.")]
    pub(crate) fn request(&self, side: usize) -> Request {
        let replacements = self
            .objects()
            .into_iter()
            .chain(self.exists[side].then(|| self.namespace(side)))
            .map(|object| object.to_string().into())
            .collect();
        Request { replacements, ..Request::start(self.namespace_name(), NAME, "local", NOW) }
    }
}

/// Resolves each witness on one side, in a cluster of just these policies and this catalogue.
pub fn resolve_all<'w>(
    component: &Component,
    objects: Vec<Vec<u8>>,
    witnesses: impl Iterator<Item = &'w Witness>,
    side: usize,
) -> Vec<Result<Resolution, ResolveError>> {
    let requests = Vec::from_iter(witnesses.map(|witness| witness.request(side)));
    // Giving each its Secret now spares the resolver a first pass that only asks for it.
    let namespaces = BTreeSet::from_iter(requests.iter().map(|request| &request.namespace));
    let secrets = namespaces.into_iter().map(|namespace| Secret {
        namespace: namespace.clone(),
        name: NAME.into(),
        uid: NAME.into(),
        deleting: false,
    });
    component.resolve_each(&Cluster::complete(objects, secrets.collect()), &requests)
}

pub fn object(kind: Kind, namespace: &str, name: &str, spec: Value) -> Value {
    let metadata = json!({"name": name, "namespace": namespace, "uid": name, "generation": 1});
    json!({"apiVersion": kind.api_version(), "kind": kind.name(), "metadata": metadata, "spec": spec})
}

fn asked_as(limit: Limit) -> &'static str {
    if limit == Limit::ParentDeadline { "leaseSeconds" } else { limit.name() }
}

/// Has the resolver judge each difference's witness on both sides, and fails unless the verdicts show the difference.
pub fn confirm(
    sides: [&Folder<'_>; 2],
    found: BTreeMap<Difference, (Witness, BTreeSet<String>)>,
) -> Result<Vec<Change>> {
    #[expect(clippy::indexing_slicing, reason = "`side` is 0 or 1, and the array has two items.")]
    let [before, after] = [0, 1].map(|side| {
        let requests: Vec<_> = found.values().map(|(witness, _)| witness.request(side)).collect();
        AssumedSecrets::resolve_all(sides[side].component, &sides[side].cluster, &requests)
    });
    let change = |((difference, (witness, namespaces)), (before, after)): ((Difference, _), _)| {
        let (before, after) = (sides[0].verdict(before)?, sides[1].verdict(after)?);
        let is_shown = if difference.direction == Direction::Wider {
            exceeds(&after, &before)
        } else {
            exceeds(&before, &after)
        };
        ensure!(
            is_shown,
            "cannot decide: the resolver does not confirm the change to {}",
            Escaped(&difference.subject)
        );
        Ok(Change { difference, namespaces, witness, before, after })
    };
    found.into_iter().zip(before.into_iter().zip(after)).map(change).collect()
}

fn exceeds(more: &Result<Resolution, Denial>, less: &Result<Resolution, Denial>) -> bool {
    let (Ok(more), Ok(less)) = (more, less) else { return more.is_ok() };
    let [more, less] = [more, less].map(|resolution| {
        let decision: Value = resolution.canonical.parse().unwrap_or_default();
        json!([
            decision.get("budget"),
            decision.get("tools"),
            crate::runtime_limits_json(&resolution.runtime_limits)
        ])
    });
    has_more(&more, &less)
}

/// Returns whether `more` grants anything that `less` does not. Both come from the same request, so apart from a
/// hash, any text that differs is a permission that only `more` has.
fn has_more(more: &Value, less: &Value) -> bool {
    match (more, less) {
        (Value::Number(more), Value::Number(less)) => more.as_i64() > less.as_i64(),
        (Value::Array(more), Value::Array(less)) if more.iter().all(Value::is_string) => {
            *less != ["*"] && more.iter().any(|host| !less.contains(host))
        }
        (Value::Array(more), Value::Array(less)) => {
            more.iter().zip(less).any(|(more, less)| has_more(more, less))
        }
        (Value::Object(more), Value::Object(_)) => {
            more.iter().any(|(name, more)| name != "hash" && has_more(more, &less[name]))
        }
        _ => more != less && !more.is_null() && more != "none",
    }
}
