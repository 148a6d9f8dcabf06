//! Finds the policies that select a namespace.

use std::collections::BTreeMap;

use super::store::ObjectsByKey;
use crate::json::Member;
use crate::objects::Object;
use crate::objects::policy::Policy;

pub type PolicyRef<'a> = &'a Object<'a, Policy<'a>>;

/// A set of policies, grouped once by the effect that each can have on a request.
#[derive(Default)]
pub struct PolicyIndex<'a> {
    pub deleting: Vec<PolicyRef<'a>>,
    pub invalid: Vec<PolicyRef<'a>>,
    /// The policies whose selectors require a label. Each is stored under labels of which a namespace must have one, so
    /// that a team's run does not visit every other team's policy.
    by_label: BTreeMap<(&'a str, &'a str), Vec<PolicyRef<'a>>>,
    unlabelled: Vec<PolicyRef<'a>>,
}

impl<'a> PolicyIndex<'a> {
    pub fn new(policies: &'a ObjectsByKey<'a, Policy<'a>>) -> Self {
        let mut index = Self::default();
        for policy in policies.values() {
            let selector = &policy.spec.selector;
            if policy.meta.deleting {
                index.deleting.push(policy);
            } else if !selector.errors().is_empty() {
                index.invalid.push(policy);
            } else {
                index.add_by_label(policy);
            }
        }
        index
    }

    fn add_by_label(&mut self, policy: PolicyRef<'a>) {
        let selector = &policy.spec.selector;
        let policy_count = |label: &_| self.by_label.get(label).map_or(0, Vec::len);
        let least_used = selector
            .required_labels()
            .map(|label| vec![label])
            .chain(selector.choices())
            .min_by_key(|labels| labels.iter().map(policy_count).sum::<usize>());
        match least_used {
            Some(labels) => labels
                .into_iter()
                .for_each(|label| self.by_label.entry(label).or_default().push(policy)),
            None => self.unlabelled.push(policy),
        }
    }

    /// Returns the policies that select a namespace with these labels, in no particular order.
    pub fn selecting(&self, all: &'a [Member<'a>]) -> impl Iterator<Item = PolicyRef<'a>> {
        let labels = all.iter().filter_map(|(key, value)| Some((*key, value.as_str()?)));
        let candidates = labels.filter_map(|label| self.by_label.get(&label)).flatten();
        candidates
            .chain(&self.unlabelled)
            .copied()
            .filter(move |policy| policy.spec.selector.selects(all))
    }
}
