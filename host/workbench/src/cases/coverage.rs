//! Finds the policy entries that no case depends on, by breaking each and running the cases again.

use std::collections::{BTreeMap, BTreeSet};

use celln_authz::{Denial, Escaped, Explanation, Kind, ObjectKey, Place, Resolution, ResolveError};
use serde_json::Value;

use super::{Case, Runner};
use crate::{Folder, Progress, Remark};

/// A tool, route, profile or ceiling of a policy.
struct Entry {
    at: Place,
    /// Such as `tool fetch`. It is not escaped.
    name: String,
}

/// For each policy, the passing cases whose verdicts it had a part in.
#[derive(Default)]
pub struct Coverage<'c>(BTreeMap<ObjectKey, Vec<&'c Case<'c>>>);

impl<'c> Coverage<'c> {
    pub fn add(&mut self, case: &'c Case<'c>, verdict: &Result<Resolution, Denial>) {
        let objects: BTreeSet<_> = match verdict {
            Ok(accepted) => accepted.read_set.iter().map(|read| &read.object).collect(),
            Err(denial) => denial.findings.iter().map(|finding| &finding.at.object).collect(),
        };
        objects
            .into_iter()
            .filter(|object| object.kind == Kind::CellnExecutionPolicy)
            .for_each(|policy| self.0.entry(policy.clone()).or_default().push(case));
    }

    /// Returns how many entries there are, and those that can be broken with no case failing.
    pub fn uncovered(
        &self,
        runner: &mut Runner<'_>,
        progress: Progress<'_>,
    ) -> (usize, Vec<Remark>) {
        let folder = runner.folder;
        let mut open: Vec<_> = folder
            .manifests
            .keys(Kind::CellnExecutionPolicy)
            .flat_map(|policy| entries(policy, &folder.manifests.value(policy, "/spec")))
            .collect();
        let (total, most_cases) = (open.len(), self.0.values().map(Vec::len).max().unwrap_or(0));
        // Most entries are covered by one of their first cases, so each round tries twice as many.
        let mut tried = 0;
        while tried < most_cases {
            let cases = |entry: &Entry| {
                self.0
                    .get(&entry.at.object)
                    .into_iter()
                    .flatten()
                    .skip(tried)
                    .take(tried + 1)
                    .copied()
            };
            let trials: Vec<_> = open
                .iter()
                .enumerate()
                .flat_map(|(index, entry)| cases(entry).map(move |case| (index, case)))
                .collect();
            let mut covered = BTreeSet::new();
            for trials in trials.chunks(Folder::BATCH) {
                let broken = |&(index, case): &(usize, &'c Case<'c>)| {
                    breakages(&open[index], folder).into_iter().map(move |json| (index, case, json))
                };
                let trials: Vec<_> = trials
                    .iter()
                    .filter(|(index, _)| !covered.contains(index))
                    .flat_map(broken)
                    .collect();
                let requests: Vec<_> = trials
                    .iter()
                    .map(|(index, case, json)| {
                        case.request(folder, Some((&open[*index].at.object, json)))
                    })
                    .collect();
                for ((index, case, _), result) in trials.iter().zip(runner.assumed.resolve(
                    folder.component,
                    &mut runner.cluster,
                    &requests,
                )) {
                    let fails = match result {
                        Ok(accepted) => !case.mismatches(&Ok(accepted)).is_empty(),
                        Err(ResolveError::Refused(denial)) => {
                            !case.mismatches(&Err(denial)).is_empty()
                        }
                        Err(_) => false,
                    };
                    covered.extend(fails.then_some(*index));
                }
                progress(total - open.len() + covered.len(), total);
            }
            open = open
                .into_iter()
                .enumerate()
                .filter(|(index, _)| !covered.contains(index))
                .map(|(_, entry)| entry)
                .collect();
            tried = 2 * tried + 1;
        }
        (total, open.into_iter().map(uncovered).collect())
    }
}

fn uncovered(Entry { at, name }: Entry) -> Remark {
    let help = if at.path.starts_with("/spec/ceilings") {
        "expect its value in a decision, or a refusal just above it, where no other policy is lower"
    } else {
        "add a case that uses it and expects an accept"
    };
    let message = format!("no case depends on {} of {}", Escaped(&name), at.object);
    Remark::new(
        "entry-uncovered",
        Explanation {
            message,
            label: "every case passes with this changed".into(),
            related_label: "",
            help: help.into(),
        },
        at,
        None,
    )
}

fn entries(policy: &ObjectKey, spec: &Value) -> Vec<Entry> {
    let entry = |path, name| Entry { at: Place { object: policy.clone(), path }, name };
    let mut entries = Vec::new();
    for (list, noun, name) in [
        ("runtimeProfiles", "profile", "/ref/name"),
        ("tools", "tool", "/ref/name"),
        ("routes", "route to", "/provider"),
    ] {
        for (index, item) in spec[list].as_array().into_iter().flatten().enumerate() {
            entries.push(entry(
                format!("/spec/{list}/{index}"),
                format!(
                    "{noun} {}",
                    item.pointer(name).and_then(Value::as_str).unwrap_or_default()
                ),
            ));
        }
    }
    let ceilings = spec["ceilings"].as_object().into_iter().flat_map(|ceilings| ceilings.keys());
    entries.extend(ceilings.map(|name| {
        entry(format!("/spec/ceilings{}", crate::schema::step(name)), format!("ceiling {name}"))
    }));
    entries
}

/// The policy without the entry, or with the ceiling one lower and one higher.
fn breakages(
    Entry { at: Place { object, path }, .. }: &Entry,
    folder: &Folder<'_>,
) -> Vec<Vec<u8>> {
    let policy = folder.manifests.value(object, "");
    let edited = |path: &str, value: Value| {
        let mut policy = policy.clone();
        policy.pointer_mut(path).into_iter().for_each(|old| *old = value.clone());
        policy.to_string().into()
    };
    if let Some(number) = policy.pointer(path).and_then(Value::as_i64) {
        return [number.saturating_sub(1), number.saturating_add(1)]
            .map(|number| edited(path, number.into()))
            .into();
    }
    let (list, index) = path.rsplit_once('/').unwrap_or_default();
    let others = policy
        .pointer(list)
        .and_then(Value::as_array)
        .into_iter()
        .flatten()
        .enumerate()
        .filter(|(other, _)| other.to_string() != index);
    vec![edited(list, others.map(|(_, item)| item.clone()).collect())]
}
