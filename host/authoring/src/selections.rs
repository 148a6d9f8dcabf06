//! Reasons about sets of namespaces, from what the component says that each selector demands.

use std::collections::HashMap;

use celln_authz::{Label, Requirement, Selection};

/// Every namespace has this label, and its value is the namespace's name.
pub const NAME_LABEL: &str = "kubernetes.io/metadata.name";

/// Returns whether a label's value meets a requirement. `None` means that the namespace lacks the label.
pub fn admits(requirement: &Requirement, value: Option<&str>) -> bool {
    value.map_or(requirement.admits_absent, |value| {
        requirement.admits_others
            != requirement.exceptions.binary_search_by(|other| other.as_str().cmp(value)).is_ok()
    })
}

/// Returns whether a namespace with these labels meets every requirement.
pub fn selects(requirements: &[Requirement], labels: &[Label]) -> bool {
    requirements.iter().all(|requirement| admits(requirement, value_of(labels, &requirement.key)))
}

/// Returns the value of the label with this key.
pub fn value_of<'l>(labels: &'l [Label], key: &str) -> Option<&'l str> {
    labels.iter().find(|label| label.key == key).map(|label| label.value.as_str())
}

/// Returns whether a namespace could have this value for a label. Only the name label needs checking, because a valid
/// selector's values are valid label values already.
pub fn is_possible(key: &str, value: Option<&str>) -> bool {
    key != NAME_LABEL
        || value.is_some_and(|name| {
            !name.is_empty()
                && name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
        })
}

/// Returns the first of `stem`, `stem-2`, `stem-3` and so on that is not taken.
pub fn unmentioned(stem: &str, is_taken: impl Fn(&str) -> bool) -> String {
    let names = [stem.to_owned()].into_iter().chain((2..).map(|number| format!("{stem}-{number}")));
    names.into_iter().find(|name| !is_taken(name)).unwrap_or_default()
}

/// Returns whether any namespace that could exist meets this requirement.
pub fn is_satisfiable(requirement: &Requirement) -> bool {
    let mut values =
        [None].into_iter().chain(requirement.exceptions.iter().map(|value| Some(value.as_str())));
    requirement.admits_others
        || values.any(|value| admits(requirement, value) && is_possible(&requirement.key, value))
}

/// Returns whether some namespace could be selected by both selectors.
pub fn can_overlap(one: &[Requirement], other: &[Requirement]) -> bool {
    one.iter().all(|own| {
        other.iter().filter(|theirs| theirs.key == own.key).all(|theirs| {
            let mentioned =
                own.exceptions.iter().chain(&theirs.exceptions).map(|value| Some(value.as_str()));
            (own.admits_others && theirs.admits_others)
                || mentioned.chain([None]).any(|value| admits(own, value) && admits(theirs, value))
        })
    })
}

/// Returns whether `wider` selects every namespace that `own` does.
pub fn implies(own: &[Requirement], wider: &[Requirement]) -> bool {
    wider.iter().all(|demand| {
        let own = own.iter().find(|own| own.key == demand.key);
        let values = demand
            .exceptions
            .iter()
            .chain(own.iter().flat_map(|own| &own.exceptions))
            .map(|value| Some(value.as_str()));
        let mut values = values.chain([None]).filter(|value| is_possible(&demand.key, *value));
        (demand.admits_others || own.is_some_and(|own| !own.admits_others))
            && values
                .all(|value| admits(demand, value) || own.is_some_and(|own| !admits(own, value)))
    })
}

/// Finds the policies that select a namespace without trying every team's policy on it.
pub struct SelectionIndex<'s> {
    selections: &'s [Selection],
    /// A policy that needs one of a few values of a label is listed under each of them.
    by_label: HashMap<(&'s str, &'s str), Vec<u32>>,
    others: Vec<u32>,
}

impl<'s> SelectionIndex<'s> {
    /// Indexes these selections by the labels that they require.
    pub fn new(selections: &'s [Selection]) -> Self {
        let mut index = Self { selections, by_label: HashMap::new(), others: Vec::new() };
        for (position, Selection { requirements, .. }) in (0..).zip(selections) {
            match requirements.iter().rfind(|demand| !demand.admits_absent && !demand.admits_others)
            {
                Some(Requirement { key, exceptions, .. }) => exceptions.iter().for_each(|value| {
                    index.by_label.entry((key, value)).or_default().push(position)
                }),
                None => index.others.push(position),
            }
        }
        index
    }

    /// Returns the sorted positions of the selections that match a namespace with these labels.
    #[expect(clippy::indexing_slicing, reason = "The index holds only positions in `selections`.")]
    pub fn selecting(&self, labels: &[Label]) -> Vec<u32> {
        let listed =
            labels.iter().filter_map(|label| self.by_label.get(&(&*label.key, &*label.value)));
        let mut found =
            Vec::from_iter((listed.flatten().chain(&self.others).copied()).filter(|position| {
                selects(&self.selections[*position as usize].requirements, labels)
            }));
        found.sort_unstable();
        found
    }
}
