//! Limits how much work one scope of `effective` may cost.

use std::collections::BTreeSet;

use super::selection::PolicyRef;
use crate::field_error::{Checked, items, signed};
use crate::objects::policy::Policy;

/// The most distinct entries that are tried. Each is tried against everything that the policies list, so `MAX_STEPS`
/// limits the total as well.
const MAX_TRIED: usize = 1 << 16;
const MAX_STEPS: usize = 1 << 26;
/// The cost of one policy's finding, where comparing one item of its lists costs one step.
const STEPS_PER_POLICY: usize = 64;

pub fn check_work<'a>(
    tried_policies: &[PolicyRef<'a>],
    route_policies: &[PolicyRef<'a>],
    selected: impl Iterator<Item = PolicyRef<'a>>,
) -> Checked {
    let steps: usize = selected.map(|policy| STEPS_PER_POLICY + listed(&policy.spec)).sum();
    let fits = |tried: usize| {
        items("/entries", tried, 0..=signed(MAX_TRIED.min(MAX_STEPS / steps.max(1))))
    };
    let all = || {
        let routes = route_policies.iter().flat_map(|policy| routes(&policy.spec));
        tried_policies.iter().flat_map(|policy| entries(&policy.spec)).chain(routes)
    };
    let with_repeats = all().take(16 * MAX_TRIED + 1).count();
    items("/entries", with_repeats, 0..=signed(16 * MAX_TRIED))?;
    fits(with_repeats).or_else(|_| fits(BTreeSet::from_iter(all()).len()))
}

fn listed(spec: &Policy<'_>) -> usize {
    let in_routes = spec.routes.iter().map(|route| 1 + route.models.len() + route.origins.len());
    let lists = [spec.lifecycles, spec.allowed_origins, spec.denied_origins].map(|list| list.len());
    in_routes.chain(lists).chain([spec.profiles.len(), spec.tools.len()]).sum()
}

fn entries<'a>(spec: &'a Policy<'a>) -> impl Iterator<Item = [&'a str; 5]> {
    let references = spec
        .profiles
        .iter()
        .map(|entry| entry.reference)
        .chain(spec.tools.iter().map(|entry| entry.reference));
    let named = references.map(|wanted| [wanted.name, wanted.revision, "", "", ""]);
    named.chain(spec.lifecycles.iter().map(|name| [name, "", "", "", ""]))
}

/// Returns the entries of a policy's routes. A route has an entry for each model at each origin.
fn routes<'a>(spec: &'a Policy<'a>) -> impl Iterator<Item = [&'a str; 5]> {
    spec.routes.iter().flat_map(|route| {
        route.origins.iter().flat_map(move |origin| {
            route
                .models
                .iter()
                .map(move |model| [model, origin, route.provider, route.protocol, route.auth])
        })
    })
}
