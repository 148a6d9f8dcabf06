//! Finds the entry of a policy that allows a tool or a route.

use std::collections::HashMap;

use celln_authz::{AllowedRoute, Place, Reference};
use celln_authz_manifests::Manifests;
use serde_json::Value;

use crate::policy_key;

/// A finder of policy entries. It reads each policy's lists once, however often it is asked about them.
pub struct Entries<'a> {
    manifests: &'a Manifests<'a>,
    lists: HashMap<&'static str, HashMap<String, Value>>,
}

impl<'a> Entries<'a> {
    /// Prepares to search the policies among these manifests.
    pub fn new(manifests: &'a Manifests<'a>) -> Self {
        Self { manifests, lists: HashMap::new() }
    }

    /// Returns the place of the policy's entry for a tool, or of the whole policy if it has none.
    pub fn tool(&mut self, policy: &str, tool: &Reference) -> Place {
        self.find(policy, "/spec/tools", |entry| refers_to(entry, tool))
    }

    /// Returns the place of the policy's entry for a runtime profile, or of the whole policy if it has none.
    pub fn profile(&mut self, policy: &str, profile: &Reference) -> Place {
        self.find(policy, "/spec/runtimeProfiles", |entry| refers_to(entry, profile))
    }

    /// Returns the place of the policy's entry for a route. A policy that allows a route by leaving `routes` out has
    /// no entry, so the place is then the whole policy.
    pub fn route(&mut self, policy: &str, route: &AllowedRoute) -> Place {
        self.find(policy, "/spec/routes", |entry| covers(entry, route))
    }

    fn find(
        &mut self,
        policy: &str,
        list: &'static str,
        is_wanted: impl Fn(&Value) -> bool,
    ) -> Place {
        let object = policy_key(policy);
        let of_policies = self.lists.entry(list).or_default();
        let entries =
            of_policies.entry(policy.into()).or_insert_with(|| self.manifests.value(&object, list));
        let index = entries.as_array().and_then(|entries| entries.iter().position(is_wanted));
        Place { object, path: index.map(|index| format!("{list}/{index}")).unwrap_or_default() }
    }
}

/// Returns whether an item of a policy's `tools` or `runtimeProfiles` names this revision.
pub fn refers_to(entry: &Value, wanted: &Reference) -> bool {
    let text = |path| entry.pointer(path).and_then(Value::as_str);
    text("/ref/name") == Some(&wanted.name) && text("/ref/revision") == Some(&wanted.revision)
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
