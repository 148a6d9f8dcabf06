//! Enumerates the sets of policies that can select one namespace.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};
use celln_authz::{Label, Requirement, Selection};

use crate::selections::{admits, is_possible, unmentioned};

const MAX_CLASSES: usize = 100_000;
/// The most work, counted in policies looked at. This bounds the memory too.
const MAX_STEPS: usize = 50_000_000;

/// Maps each sorted set of policies that the labels chosen so far do not rule out to one choice of those labels.
type Classes = BTreeMap<Vec<u32>, Vec<Label>>;

/// All the namespaces that one set of policies selects.
pub struct Class {
    /// The selecting policies, as sorted positions in the list of `edited` selections followed by `kept` ones.
    pub policies: Vec<u32>,
    /// The labels of one such namespace.
    pub labels: Vec<Label>,
}

/// Finds each distinct set of selecting policies that has an edited one in it.
pub fn classes(edited: &[&Selection], kept: &[&Selection]) -> Result<Vec<Class>> {
    let mut by_key = BTreeMap::<&str, BTreeMap<u32, &Requirement>>::new();
    for (policy, selection) in (0..).zip(edited.iter().chain(kept)) {
        selection
            .requirements
            .iter()
            .for_each(|demand| _ = by_key.entry(&demand.key).or_default().insert(policy, demand));
    }
    // The edited policies' keys come first, since they rule out the most.
    let is_edited = |policy: &u32| (*policy as usize) < edited.len();
    let mut keys = Vec::from_iter(by_key);
    keys.sort_by_key(|(_, demands)| {
        (!demands.keys().next().is_some_and(is_edited), usize::MAX - demands.len())
    });

    let mut classes =
        Classes::from([((0..).take(edited.len() + kept.len()).collect(), Vec::new())]);
    let mut steps = 0;
    for (key, demands) in keys {
        for (policies, labels) in std::mem::take(&mut classes) {
            steps += policies.len();
            split(&policies, key, &demands, |left, value| {
                steps += left.len();
                if left.first().is_some_and(is_edited) {
                    let label = value.map(|value| Label { key: key.into(), value: value.into() });
                    classes
                        .entry(left)
                        .or_insert_with(|| labels.iter().cloned().chain(label).collect());
                }
                ensure!(
                    classes.len() <= MAX_CLASSES && steps <= MAX_STEPS,
                    "cannot decide: the selectors tell apart more kinds of namespace than the budget of {MAX_CLASSES} classes and {MAX_STEPS} steps allows. \
                     Each label that varies freely multiplies them: select teams by the values of one label"
                );
                Ok(())
            })?;
        }
    }
    Ok(classes
        .into_iter()
        .filter(|(policies, _)| policies.first().is_some_and(is_edited))
        .map(|(policies, labels)| Class { policies, labels })
        .collect())
}

/// Splits a class on one label. For each value that the policies tell apart, including the label's absence, `visit`
/// gets the policies that still select the namespace.
fn split(
    policies: &[u32],
    key: &str,
    demands: &BTreeMap<u32, &Requirement>,
    mut visit: impl FnMut(Vec<u32>, Option<&str>) -> Result<()>,
) -> Result<()> {
    let mut excepted = BTreeMap::<&str, BTreeSet<u32>>::new();
    for (policy, demand) in
        policies.iter().filter_map(|policy| Some((*policy, demands.get(policy)?)))
    {
        demand
            .exceptions
            .iter()
            .for_each(|value| _ = excepted.entry(value).or_default().insert(policy));
    }
    let admitting = |value| {
        Vec::from_iter(
            policies
                .iter()
                .copied()
                .filter(|policy| demands.get(policy).is_none_or(|demand| admits(demand, value))),
        )
    };
    if is_possible(key, None) {
        visit(admitting(None), None)?;
    }
    let other = unmentioned("other", |value| excepted.contains_key(value));
    let usual = BTreeSet::from_iter(admitting(Some(&other)));
    visit(usual.iter().copied().collect(), Some(&other))?;
    let mut mentioned = excepted.iter().filter(|(value, _)| is_possible(key, Some(value)));
    mentioned.try_for_each(|(value, opposite)| {
        visit(usual.symmetric_difference(opposite).copied().collect(), Some(value))
    })
}
