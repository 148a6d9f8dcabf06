//! Finds the entry of a policy that allows a tool or a route.

use std::collections::HashMap;

use celln_authz::{AllowedRoute, Place, Reference};
use celln_authz_manifests::Manifests;
use serde_json::Value;

use crate::policy_key;

/// A finder of policy entries. It reads each policy's lists once, however often it is asked about them.
pub struct Entries<'a> {
    manifests: &'a Manifests<'a>,
    /// For each list and policy, the position of the first entry that names each revision.
    references: HashMap<(&'static str, String), HashMap<Reference, usize>>,
    routes: HashMap<String, Value>,
}

impl<'a> Entries<'a> {
    /// Prepares to search the policies among these manifests.
    pub fn new(manifests: &'a Manifests<'a>) -> Self {
        Self { manifests, references: HashMap::new(), routes: HashMap::new() }
    }

    /// Returns the place of the policy's entry for a tool, or of the whole policy if it has none.
    pub fn tool(&mut self, policy: &str, tool: &Reference) -> Place {
        self.reference(policy, "/spec/tools", tool)
    }

    /// Returns the place of the policy's entry for a runtime profile, or of the whole policy if it has none.
    pub fn profile(&mut self, policy: &str, profile: &Reference) -> Place {
        self.reference(policy, "/spec/runtimeProfiles", profile)
    }

    /// Returns the place of the policy's entry for a route. A policy that allows a route by leaving `routes` out has
    /// no entry, so the place is then the whole policy.
    pub fn route(&mut self, policy: &str, route: &AllowedRoute) -> Place {
        const LIST: &str = "/spec/routes";
        let read = || self.manifests.value(&policy_key(policy), LIST);
        let mut entries = items(self.routes.entry(policy.into()).or_insert_with(read));
        place(policy, LIST, entries.position(|entry| covers(entry, route)))
    }

    fn reference(&mut self, policy: &str, list: &'static str, wanted: &Reference) -> Place {
        let positions = self.references.entry((list, policy.into())).or_insert_with(|| {
            let entries = self.manifests.value(&policy_key(policy), list);
            let mut positions = HashMap::new();
            for (position, entry) in items(&entries).enumerate() {
                if let Some(reference) = reference_in(entry) {
                    positions.entry(reference).or_insert(position);
                }
            }
            positions
        });
        place(policy, list, positions.get(wanted).copied())
    }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn place(policy: &str, list: &str, position: Option<usize>) -> Place {
    let path = position.map(|position| format!("{list}/{position}")).unwrap_or_default();
    Place { object: policy_key(policy), path }
}

/// Returns the revision that an item of a policy's `tools` or `runtimeProfiles` names.
fn reference_in(entry: &Value) -> Option<Reference> {
    let text = |member| entry.get("ref")?.get(member)?.as_str().map(String::from);
    Some(Reference { name: text("name")?, revision: text("revision")? })
}

/// Returns whether an item of a policy's `routes` lists this route.
pub fn covers(entry: &Value, route: &AllowedRoute) -> bool {
    let lists = |list: &str, item: &str| {
        entry[list].as_array().is_some_and(|list| list.iter().any(|own| own == item || own == "*"))
    };
    entry["provider"] == route.provider
        && entry["protocol"] == route.protocol
        && entry["auth"] == route.auth
        && lists("models", &route.model)
        && lists("endpointOrigins", &route.origin)
}
