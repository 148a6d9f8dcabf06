//! Which policies select a namespace.

use std::collections::BTreeMap;

use super::store::ObjectsByKey;
use crate::json::Member;
use crate::objects::Object;
use crate::objects::policy::Policy;

pub type PolicyRef<'a> = &'a Object<'a, Policy<'a>>;

/// A set of policies, sorted once by what each can do to a request.
#[derive(Default)]
pub struct PolicyIndex<'a> {
    pub deleting: Vec<PolicyRef<'a>>,
    pub invalid: Vec<PolicyRef<'a>>,
    /// Under labels of which each needs one, so that a team's run does not visit every team's policy.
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
                index.file(policy);
            }
        }
        index
    }

    fn file(&mut self, policy: PolicyRef<'a>) {
        let selector = &policy.spec.selector;
        let crowd = |label: &_| self.by_label.get(label).map_or(0, Vec::len);
        let least_crowded = selector
            .required_labels()
            .map(|label| vec![label])
            .chain(selector.choices())
            .min_by_key(|labels| labels.iter().map(crowd).sum::<usize>());
        match least_crowded {
            Some(labels) => labels
                .into_iter()
                .for_each(|label| self.by_label.entry(label).or_default().push(policy)),
            None => self.unlabelled.push(policy),
        }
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
