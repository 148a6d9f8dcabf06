//! Warnings about what only `sympozium-0.12` allows.

use std::collections::HashMap;

use anyhow::Result;
use celln_authz::{
    Detail, Dialect, Escaped, Kind, ObjectKey, Permissions, RunClass, Scope, Selection,
};

use super::overlaps::always_together;
use super::{Lint, place, policy_key};
use crate::Entries;
use crate::selections::is_satisfiable;

impl Lint<'_> {
    pub fn check_dialect(&mut self, selections: &[Selection]) -> Result<()> {
        if self.folder.component.dialect() != Dialect::Sympozium012 {
            return Ok(());
        }
        for policy in self.folder.manifests.keys(Kind::CellnExecutionPolicy) {
            if !self.omits_routes(policy) {
                let words = [
                    format!("{policy} has `routes`, which Sympozium 0.12's CRD drops; the policy would then allow any model"),
                    "not kept in the cluster".into(),
                    "restrict the origins with `allowedOrigins` instead, unless your CRD still has `routes`".into(),
                ];
                self.warn("routes-not-kept", place(policy, "/spec/routes"), words);
            }
        }
        let scopes = Vec::from_iter(widest_groups(selections).into_iter().map(Scope::Policies));
        for together in
            self.folder.effective(&scopes, Detail { sources: false, removals: false })?
        {
            let mut classes = together.profiles.iter().flat_map(|profile| &profile.classes);
            if !self.has_profiles || classes.any(|class| *class != RunClass::DirectOneShot) {
                self.check_reach(&together);
            }
        }
        Ok(())
    }

    pub fn omits_routes(&self, policy: &ObjectKey) -> bool {
        self.folder.manifests.value(policy, "/spec/routes").is_null()
    }

    #[expect(
        clippy::indexing_slicing,
        reason = "Each group that is checked has at least one policy."
    )]
    fn check_reach(&mut self, together: &Permissions) {
        let policy = policy_key(&together.policies[0]);
        if let Some(route) = together.open_route.as_ref().filter(|route| route.allowed.is_empty()) {
            let except = if route.denied.is_empty() { "" } else { " that is not denied" };
            let words = [
                format!("a namespace that {policy} selects can send a key and its prompts to any origin{except}"),
                "no `allowedOrigins`".into(),
                "list your providers' hosts under `allowedOrigins`: whoever may create a ModelConnection chooses its endpoint".into(),
            ];
            self.warn("key-to-any-origin", place(&policy, "/spec/allowedOrigins"), words);
        }
        let unbounded =
            together.tools.iter().filter(|tool| tool.posts && tool.hosts == Some(vec!["*".into()]));
        let mut entries = Entries::new(self.folder.manifests);
        for tool in unbounded {
            let name = &tool.tool.name;
            let entry = entries.tool(&policy.name, &tool.tool);
            let words = [
                format!("a namespace that {policy} selects can POST to any host, with tool `{}`", Escaped(name)),
                "any host".into(),
                "give this entry `limits` with `https.allowHosts`: a model chooses what it sends, and where".into(),
            ];
            self.warn("post-to-any-host", entry, words);
        }
    }
}

/// Returns the smallest sets of policies that can select a namespace. Any other set contains one of these and allows
/// no more, so a warning is given once and not for each team.
fn widest_groups(selections: &[Selection]) -> Vec<Vec<String>> {
    let possible = Vec::from_iter(
        selections.iter().filter(|selection| selection.requirements.iter().all(is_satisfiable)),
    );
    let groups = always_together(&possible);
    let groups =
        HashMap::<_, _>::from_iter(groups.iter().filter_map(|group| Some((group.first()?, group))));
    let size = |name| groups.get(name).map_or(1, |group| group.len());
    let widest = |Selection { policy, .. }: &Selection| {
        let Some(group) = groups.get(policy) else { return Some(vec![policy.clone()]) };
        group
            .iter()
            .all(|other| size(other) == group.len() && other >= policy)
            .then(|| group.to_vec())
    };
    possible.into_iter().filter_map(widest).collect()
}
