//! Warnings that hold for the Namespaces in the files, though not for every one that could exist.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use anyhow::Result;
use celln_authz::{
    Escaped, Explanation, Finding, ObjectKey, Permissions, Place, Removal, Requirement, Scope,
    Selection,
};

use super::overlaps::cancels;
use super::{Lint, REMOVALS, has_route, place};
use crate::connections::{SIZE_PATH, unusable};
use crate::selections::{NAME_LABEL, implies};
use crate::{ExplainedFinding, Folder};

/// The distinct sets of policies that select a Namespace.
pub type PolicySets = BTreeSet<Vec<String>>;

impl Lint<'_> {
    /// Warns of each entry that, in every namespace that its policy selects, another policy withholds.
    pub fn check_void_grants(&mut self, sets: &PolicySets, selections: &[Selection]) -> Result<()> {
        let selectors = HashMap::<_, _>::from_iter(
            selections.iter().map(|selection| (&selection.policy, &selection.requirements)),
        );
        let is_reportable = |policy: &String, other: &String| {
            let both = selectors.get(policy).zip(selectors.get(other));
            both.is_some_and(|(own, other)| is_worth_warning(own, other))
        };
        let mut sets_of = BTreeMap::<&String, Vec<&Vec<String>>>::new();
        for set in sets {
            set.iter().for_each(|policy| sets_of.entry(policy).or_default().push(set));
        }
        // Policies that already have a `nothing-in-common` warning are left out, because that warning says more.
        let lacking =
            self.findings.iter().filter(|explained| explained.code == "nothing-in-common");
        let lacking = HashSet::<_>::from_iter(lacking.map(|explained| &explained.at.object.name));
        sets_of.retain(|policy, sets| {
            let can_cancel =
                |set: &&Vec<String>| set.iter().any(|other| is_reportable(policy, other));
            sets.iter().all(can_cancel)
                && !sets
                    .first()
                    .into_iter()
                    .copied()
                    .flatten()
                    .any(|policy| lacking.contains(policy))
        });
        let reported =
            HashSet::<_>::from_iter(self.findings.iter().map(|explained| explained.at.clone()));

        let scopes = Vec::from_iter(
            sets_of.iter().flat_map(|(policy, sets)| sets.iter().map(move |set| (*policy, *set))),
        );
        let mut void = BTreeMap::<_, (usize, Removal, Finding)>::new();
        let mut void_hosts = BTreeMap::<_, usize>::new();
        for some in scopes.chunks(Folder::BATCH) {
            let policies = Vec::from_iter(some.iter().map(|(policy, set)| {
                let others = set.iter().filter(|other| other != policy);
                Scope::Policies([*policy].into_iter().chain(others).cloned().collect())
            }));
            for ((policy, _), mut together) in
                some.iter().zip(self.folder.effective(&policies, REMOVALS)?)
            {
                for (at, host) in self.hosts_left_out(&together) {
                    *void_hosts.entry((*policy, at, host)).or_default() += 1;
                }
                for removal in std::mem::take(&mut together.removed) {
                    // A route for any model (`*`) is meant to be narrowed to another policy's list.
                    let is_narrowed = removal.subject.starts_with("* ") && has_route(&together);
                    let cause = removal.causes.iter().find(|cause| {
                        cancels(cause.code) && is_reportable(policy, &cause.at.object.name)
                    });
                    if let Some(cause) = cause
                        .filter(|_| !is_narrowed && !reported.contains(&removal.entry))
                        .cloned()
                    {
                        let key = (*policy, removal.entry.path.clone(), removal.subject.clone());
                        void.entry(key).or_insert((0, removal, cause)).0 += 1;
                    }
                }
            }
        }
        let set_count = |policy: &String| sets_of.get(policy).map(Vec::len);
        for ((policy, ..), (times, removal, cause)) in void {
            if Some(times) == set_count(policy) {
                let grant = format!("{} `{}`", removal.kind, Escaped(&removal.subject));
                self.add_void_grant(&grant, removal.entry, Some(cause.at));
            }
        }
        for ((policy, at, host), times) in void_hosts {
            if Some(times) == set_count(policy) && !reported.contains(&at) {
                self.add_void_grant(&format!("the host `{}`", Escaped(&host)), at, None);
            }
        }
        Ok(())
    }

    fn add_void_grant(&mut self, grant: &str, entry: Place, cause: Option<Place>) {
        let canceller = cause.as_ref().map(|cause| cause.object.to_string());
        let example =
            canceller.as_ref().map(|policy| format!(", such as {policy}")).unwrap_or_default();
        let words = Explanation {
            message: format!(
                "{} lists {grant}, but every namespace that it selects also has a policy that withholds it{example}",
                entry.object
            ),
            label: "has no effect".into(),
            related_label: "withheld here",
            help: format!(
                "policies only narrow one another. To make an exception, have {} stop selecting the namespace, with `NotIn` on `{NAME_LABEL}` or another label, and give the namespace a complete policy of its own",
                canceller.as_deref().unwrap_or("the other policy")
            ),
        };
        self.add(ExplainedFinding::new("grant-void", words, entry, cause));
    }

    pub fn check_connections(
        &mut self,
        namespaces: &[&ObjectKey],
        permissions: &[Permissions],
    ) -> Result<()> {
        for (connection, cause) in unusable(self.folder, namespaces, permissions)? {
            let Explanation { message, help, .. } = cause.explain();
            let words = Explanation {
                message: format!("every run on {connection} is refused: {message}"),
                label: "sizes each turn".into(),
                related_label: "the most that a run may have",
                help,
            };
            self.add(ExplainedFinding::new(
                "connection-unusable",
                words,
                place(connection, SIZE_PATH),
                Some(cause.at),
            ));
        }
        Ok(())
    }
}

/// Returns whether it is worth a warning that the policy with the selector `other` cancels a grant of the one with
/// `own`. It is not if `own` is the broader, because a broad policy is meant to be narrowed and its grant may serve a
/// later namespace. Nor is it if `other` applies wherever `own` does, because `entry-cancelled` reports that.
fn is_worth_warning(own: &[Requirement], other: &[Requirement]) -> bool {
    let names_namespaces = |selector: &[Requirement]| {
        selector.iter().any(|demand| demand.key == NAME_LABEL && !demand.admits_others)
    };
    let is_broader = implies(other, own) || (names_namespaces(other) && !names_namespaces(own));
    !is_broader && !implies(own, other)
}
