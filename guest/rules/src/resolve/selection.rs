//! Which policies select a namespace.

use std::collections::BTreeMap;

use super::store::Shelf;
use crate::json::Member;
use crate::objects::Object;
use crate::objects::policy::Policy;

pub type PolicyRef<'a> = &'a Object<'a, Policy<'a>>;

/// A set of policies, sorted once by what each can do to a request.
#[derive(Default)]
pub struct PolicyIndex<'a> {
    pub deleting: Vec<PolicyRef<'a>>,
    pub invalid: Vec<PolicyRef<'a>>,
    /// Under one label that each requires, so that a team's run does not visit every team's policy.
    by_label: BTreeMap<(&'a str, &'a str), Vec<PolicyRef<'a>>>,
    unlabelled: Vec<PolicyRef<'a>>,
}

impl<'a> PolicyIndex<'a> {
    pub fn new(policies: &'a Shelf<'a, Policy<'a>>) -> Self {
        let mut index = Self::default();
        for policy in policies.values() {
            let selector = &policy.spec.selector;
            let crowd = |label: &_| index.by_label.get(label).map_or(0, Vec::len);
            let list = match selector.required_labels().min_by_key(crowd) {
                _ if policy.meta.deleting => &mut index.deleting,
                _ if !selector.flaws().is_empty() => &mut index.invalid,
                Some(label) => index.by_label.entry(label).or_default(),
                None => &mut index.unlabelled,
            };
            list.push(policy);
        }
        index
    }

    /// In no particular order.
    pub fn selecting(&self, all: &'a [Member<'a>]) -> impl Iterator<Item = PolicyRef<'a>> {
        let labels = all.iter().filter_map(|(key, value)| Some((*key, value.as_str()?)));
        let candidates = labels.filter_map(|label| self.by_label.get(&label)).flatten();
        candidates
            .chain(&self.unlabelled)
            .copied()
            .filter(move |policy| policy.spec.selector.selects(all))
    }
}
