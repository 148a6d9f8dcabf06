//! Warnings about selectors, and about policies that apply together.

use std::collections::{BTreeSet, HashMap};

use anyhow::Result;
use celln_authz::{
    EntryKind, Escaped, Explanation, Finding, FindingCode, Kind, ObjectKey, Permissions, Place,
    Removal, Scope, Selection,
};
use serde_json::Value;

use super::namespaces::PolicySets;
use super::{Lint, REMOVALS, has_route, place, policy_key};
use crate::selections::{implies, is_satisfiable};
use crate::{ExplainedFinding, Folder, Progress};

const MAX_NAMED: usize = 4;

/// Returns whether a code means that a policy leaves something out, as opposed to the policy being invalid.
pub fn cancels(code: FindingCode) -> bool {
    use FindingCode::*;
    matches!(
        code,
        LifecycleNotInPolicy
            | ProfileNotInPolicy
            | ToolNotInPolicy
            | NoCommonHost
            | RouteNotInPolicy
            | OriginDenied
            | OriginNotAllowed
    )
}

impl Lint<'_> {
    pub fn check_overlaps(
        &mut self,
        selections: &[Selection],
        with_routes: &BTreeSet<&str>,
        progress: Progress<'_>,
    ) -> Result<()> {
        let possible: Vec<_> =
            selections.iter().filter(|selection| self.check_selects_something(selection)).collect();
        let groups =
            always_together(&possible).into_iter().map(|names| (Scope::Policies(names), None));
        let namespaces = self
            .folder
            .manifests
            .keys(Kind::Namespace)
            .map(|namespace| (Scope::Labels(self.folder.labels(namespace)), Some(namespace)));
        let (scopes, namespaces): (Vec<_>, Vec<_>) = groups.chain(namespaces).unzip();

        let mut reported = BTreeSet::new();
        let mut sets = PolicySets::new();
        for (batch, (some, namespaces)) in
            scopes.chunks(Folder::BATCH).zip(namespaces.chunks(Folder::BATCH)).enumerate()
        {
            let allowed = self.folder.effective(some, REMOVALS)?;
            for (together, namespace) in allowed.iter().zip(namespaces) {
                let lacking = self.lacking(together, namespace.is_none(), with_routes);
                for kind in lacking.iter().filter(|kind| {
                    reported.insert((**kind, BTreeSet::from_iter(together.policies.clone())))
                }) {
                    self.add_nothing_in_common(*kind, &together.policies, *namespace);
                }
                if namespace.is_none() {
                    self.check_cancelled(together, &lacking);
                    self.check_hosts_remain(together);
                } else {
                    sets.insert(together.policies.clone());
                }
            }
            // The Namespaces come after the groups, so theirs are the last permissions of the batch.
            let namespaces = Vec::from_iter(namespaces.iter().flatten().copied());
            let (_, of_namespaces) = allowed.split_at(allowed.len() - namespaces.len());
            self.check_connections(&namespaces, of_namespaces)?;
            progress(scopes.len() + batch * Folder::BATCH, 2 * scopes.len());
        }
        self.check_void_grants(&sets, selections)
    }

    fn check_selects_something(&mut self, Selection { policy, requirements }: &Selection) -> bool {
        let Some(impossible) = requirements.iter().find(|requirement| !is_satisfiable(requirement))
        else {
            return true;
        };
        let policy = policy_key(policy);
        let key = Escaped(&impossible.key);
        let words = [format!("{policy} selects no namespace that could exist, so it restricts nothing"), format!("nothing meets all its demands on `{key}`"), "a namespace must meet every part of a selector: for either of two values, write one `In` with both".into()];
        self.warn("selector-matches-nothing", place(&policy, "/spec/namespaceSelector"), words);
        false
    }

    /// Returns the kinds of entry of which these policies have none in common.
    fn lacking(
        &self,
        together: &Permissions,
        only_first: bool,
        with_routes: &BTreeSet<&str>,
    ) -> Vec<EntryKind> {
        let [first, _, ..] = together.policies.as_slice() else { return Vec::new() };
        if !together.blockers.is_empty() {
            return Vec::new();
        }
        let removed = |kind| together.removed.iter().filter(move |removal| removal.kind == kind);
        let is_cancelled =
            |removal: &Removal| removal.causes.iter().any(|cause| cancels(cause.code));
        let first = policy_key(first);
        let is_listed = |removal: &&Removal| only_first || removal.entry.object == first;
        let lifecycles = || {
            self.folder.manifests.value(&first, "/spec/lifecycles").as_array().map_or(0, |names| {
                BTreeSet::from_iter(names.iter().map(|name| name.as_str())).len()
            })
        };
        let has_class = together.profiles.iter().any(|profile| !profile.classes.is_empty());
        [
            (
                EntryKind::Lifecycle,
                !has_class
                    && removed(EntryKind::Lifecycle)
                        .filter(is_listed)
                        .filter(|removal| is_cancelled(removal))
                        .count()
                        == lifecycles().max(1),
            ),
            (
                EntryKind::Profile,
                together.profiles.is_empty()
                    && removed(EntryKind::Profile).next().is_some()
                    && removed(EntryKind::Profile).all(is_cancelled),
            ),
            (
                EntryKind::Route,
                !has_route(together)
                    && together.policies.iter().all(|policy| with_routes.contains(policy.as_str())),
            ),
        ]
        .into_iter()
        .filter_map(|(kind, is_lacking)| is_lacking.then_some(kind))
        .collect()
    }

    #[expect(
        clippy::indexing_slicing,
        reason = "The caller reports only sets of two or more policies."
    )]
    fn add_nothing_in_common(
        &mut self,
        kind: EntryKind,
        policies: &[String],
        namespace: Option<&ObjectKey>,
    ) {
        let (list, runs) = match kind {
            EntryKind::Lifecycle => ("lifecycles", "run"),
            EntryKind::Route => ("routes", "run with a model"),
            EntryKind::Profile | EntryKind::Tool => ("runtimeProfiles", "run"),
        };
        let names: Vec<_> =
            policies.iter().take(MAX_NAMED).map(|name| format!("`{}`", Escaped(name))).collect();
        let more = if policies.len() > MAX_NAMED { " and others" } else { "" };
        let scope = namespace
            .map_or("wherever the first applies".into(), |namespace| format!("in {namespace}"));
        let words = Explanation {
            message: format!(
                "the policies {}{more} have no {kind} in common, so every {runs} is refused {scope}",
                names.join(", ")
            ),
            label: "none of these is in all of them".into(),
            related_label: "selected by all of them",
            help: format!("list one {kind} in every one of them, or keep their selectors apart"),
        };
        let related = namespace.map(|namespace| place(namespace, "/metadata/labels"));
        self.add(ExplainedFinding::new(
            "nothing-in-common",
            words,
            place(&policy_key(&policies[0]), format!("/spec/{list}")),
            related,
        ));
    }

    fn check_cancelled(&mut self, together: &Permissions, lacking: &[EntryKind]) {
        for removal in together.removed.iter().filter(|removal| !lacking.contains(&removal.kind)) {
            // A route for any model (`*`) is meant to be narrowed to another policy's list.
            let is_narrowed = removal.subject.starts_with("* ") && !together.routes.is_empty();
            let is_reported = removal.causes.iter().any(|cause| self.is_unpublished(cause));
            let cause = removal
                .causes
                .iter()
                .find(|cause| cancels(cause.code) && cause.at.object != removal.entry.object);
            cause
                .filter(|_| !is_narrowed && !is_reported)
                .into_iter()
                .for_each(|cause| self.add_cancelled(removal, cause));
        }
    }

    /// Warns if none of the profiles of a policy, taken alone, can run any of its lifecycles.
    #[expect(
        clippy::indexing_slicing,
        reason = "The permissions are those of exactly one named policy."
    )]
    pub fn check_can_run(&mut self, alone: &Permissions) {
        let is_idle = !alone.profiles.is_empty()
            && alone.profiles.iter().all(|profile| profile.classes.is_empty());
        if is_idle
            && alone.removed.is_empty()
            && self.folder.manifests.length(&policy_key(&alone.policies[0]), "/spec/lifecycles") > 0
        {
            let policy = policy_key(&alone.policies[0]);
            let help = if self.omits_routes(&policy) && !has_route(alone) {
                "under the contract, a policy with no `routes` allows no model. If your Sympozium has dropped that field, pass `--dialect sympozium-0.12`"
            } else {
                "a profile must list the lifecycle, a run with a model needs a route, and a toolbox needs its tools"
            };
            let words = [
                format!(
                    "no profile of {policy} can run any of its lifecycles, so every run is refused"
                ),
                "none can run".into(),
                help.into(),
            ];
            self.warn("nothing-in-common", place(&policy, "/spec/lifecycles"), words);
        }
    }

    pub fn check_hosts_remain(&mut self, together: &Permissions) {
        for (at, host) in self.hosts_left_out(together) {
            let message = format!(
                "{} lists the host `{}`, which the tool or another policy leaves out wherever it applies",
                at.object,
                Escaped(&host)
            );
            let help =
                "remove it, correct its spelling, or add it to those lists; `effective` shows them";
            self.warn("entry-cancelled", at, [message, "has no effect".into(), help.into()]);
        }
    }

    /// Returns the hosts that the first policy lists, and that the tool itself or the other policies leave out.
    #[expect(
        clippy::indexing_slicing,
        reason = "The permissions are those of a list of named policies, which is never empty."
    )]
    pub fn hosts_left_out(&self, together: &Permissions) -> Vec<(Place, String)> {
        let mut left_out = Vec::new();
        let manifests = self.folder.manifests;
        let policy = policy_key(&together.policies[0]);
        let hosts =
            together.tools.iter().filter_map(|tool| Some((&*tool.tool.name, tool.hosts.as_ref()?)));
        let hosts = HashMap::<_, _>::from_iter(hosts);
        for index in 0..manifests.length(&policy, "/spec/tools") {
            let path = format!("/spec/tools/{index}/limits/https/allowHosts");
            let Value::Array(listed) = manifests.value(&policy, &path) else { continue };
            let name = manifests.value(&policy, &format!("/spec/tools/{index}/ref/name"));
            let Some(left) = name.as_str().and_then(|name| hosts.get(name)) else {
                continue;
            };
            for (index, host) in listed
                .iter()
                .filter_map(Value::as_str)
                .enumerate()
                .filter(|(_, host)| *host != "*" && left.iter().all(|left| left != host))
            {
                left_out.push((place(&policy, format!("{path}/{index}")), host.into()));
            }
        }
        left_out
    }

    pub fn add_cancelled(
        &mut self,
        Removal { kind, subject, entry, .. }: &Removal,
        cause: &Finding,
    ) {
        let words = Explanation {
            message: format!(
                "{} lists {kind} `{}`, which {} cancels wherever it applies",
                entry.object,
                Escaped(subject),
                cause.at.object
            ),
            label: "has no effect".into(),
            related_label: "cancelled here",
            help: format!("remove it, or {}", cause.explain().help),
        };
        self.add(ExplainedFinding::new(
            "entry-cancelled",
            words,
            entry.clone(),
            Some(cause.at.clone()),
        ));
    }
}

/// Returns a group for each policy that never applies alone: its name, and then the names of the policies that apply
/// wherever it does.
pub fn always_together(selections: &[&Selection]) -> Vec<Vec<String>> {
    // Each policy is indexed under the values of one label that it requires, so that the policies of many teams need
    // not be compared in pairs.
    let mut by_value = HashMap::<_, Vec<&Selection>>::new();
    for selection in selections {
        let demand = selection
            .requirements
            .iter()
            .filter(|demand| !demand.admits_absent && !demand.admits_others)
            .min_by_key(|demand| {
                demand
                    .exceptions
                    .iter()
                    .map(|value| by_value.get(&Some((&demand.key, value))).map_or(0, Vec::len))
                    .sum::<usize>()
            });
        let keys: Vec<_> = demand.map_or(vec![None], |demand| {
            demand.exceptions.iter().map(|value| Some((&demand.key, value))).collect()
        });
        keys.into_iter().for_each(|key| by_value.entry(key).or_default().push(selection));
    }
    let group = |own: &&Selection| {
        let keys = own
            .requirements
            .iter()
            .map(|demand| demand.exceptions.first().map(|value| (&demand.key, value)))
            .filter(Option::is_some);
        let candidates = keys.chain([None]).filter_map(|key| by_value.get(&key)).flatten();
        let wider = candidates.filter(|other| {
            other.policy != own.policy && implies(&own.requirements, &other.requirements)
        });
        let names: Vec<_> =
            [own].into_iter().chain(wider).map(|selection| selection.policy.clone()).collect();
        (names.len() > 1).then_some(names)
    };
    selections.iter().filter_map(group).collect()
}
