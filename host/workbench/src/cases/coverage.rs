//! Finds the policy entries that no case depends on, by breaking each and running the cases again.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use celln_authz::{
    Cluster, Denial, Escaped, Explanation, Kind, ObjectKey, Place, Resolution, ResolveError,
};
use serde_json::Value;

use super::Case;
use crate::{AssumedSecrets, Folder, Progress, Remark};

const MAX_TRIALS_AT_ONCE: usize = 512;
/// Each trial carries a copy of its policy.
const MAX_POLICY_BYTES_AT_ONCE: usize = 4 << 20;

/// A tool, route, profile or ceiling of a policy.
struct Entry {
    at: Place,
    /// Such as `tool fetch`. It is not escaped.
    name: String,
    /// The tool or profile that it lists.
    listed: Option<ObjectKey>,
}

/// The passing cases, and the objects that had a part in each one's verdict.
#[derive(Default)]
pub struct Coverage<'c> {
    cases: Vec<(&'c Case<'c>, BTreeSet<ObjectKey>)>,
    /// Indexes in `cases`, in order.
    by_object: BTreeMap<ObjectKey, Vec<usize>>,
}

impl<'c> Coverage<'c> {
    pub fn add(&mut self, case: &'c Case<'c>, verdict: &Result<Resolution, Denial>) {
        let (mut objects, findings): (BTreeSet<_>, _) = match verdict {
            Ok(accepted) => (
                accepted.read_set.iter().map(|read| read.object.clone()).collect(),
                [&accepted.warnings[..], &[]],
            ),
            Err(denial) => (
                denial.consulted.iter().cloned().collect(),
                [&denial.warnings[..], &denial.findings],
            ),
        };
        // A policy that is being deleted, or whose selector is invalid, shows only here.
        objects.extend(findings.into_iter().flatten().map(|finding| finding.at.object.clone()));
        for object in &objects {
            self.by_object.entry(object.clone()).or_default().push(self.cases.len());
        }
        self.cases.push((case, objects));
    }

    /// Returns how many entries there are, and those that can be broken with no case failing.
    pub fn uncovered(
        &self,
        folder: &Folder<'_>,
        progress: Progress<'_>,
    ) -> Result<(usize, Vec<Remark>)> {
        let policies = || folder.manifests.keys(Kind::CellnExecutionPolicy);
        let entries =
            policies().flat_map(|policy| entries(policy, &folder.manifests.value(policy, "/spec")));
        let entries = Vec::from_iter(entries.map(|entry| (self.cases_of(&entry), entry)));
        let largest =
            policies().filter_map(|policy| Some(folder.manifests.json(policy)?.len())).max();
        let at_once =
            (MAX_POLICY_BYTES_AT_ONCE / largest.unwrap_or(1)).clamp(1, MAX_TRIALS_AT_ONCE);
        let (mut covered, mut tried) = (BTreeSet::new(), 0);
        // Most entries are covered by one of their first cases, so each round tries twice as many.
        loop {
            let open = entries.iter().enumerate().filter(|(entry, _)| !covered.contains(entry));
            let trials = Vec::from_iter(open.flat_map(|(entry, (cases, _))| {
                cases.iter().skip(tried).take(tried + 1).map(move |case| (entry, *case))
            }));
            if trials.is_empty() {
                break;
            }
            for trials in trials.chunks(at_once) {
                let trials = Vec::from_iter(
                    trials.iter().copied().filter(|(entry, _)| !covered.contains(entry)),
                );
                covered.extend(self.noticed(&trials, |entry| &entries[entry].1, folder)?);
                progress(covered.len(), entries.len());
            }
            tried = 2 * tried + 1;
        }
        let total = entries.len();
        let open = entries.into_iter().enumerate().filter(|(entry, _)| !covered.contains(entry));
        Ok((total, open.map(|(_, (_, entry))| uncovered(entry)).collect()))
    }

    /// Those under the entry's policy that ask for what it lists.
    fn cases_of(&self, Entry { at, listed, .. }: &Entry) -> Vec<usize> {
        let needed = || [&at.object].into_iter().chain(listed);
        let lists =
            needed().map(|object| self.by_object.get(object).map_or(&[][..], Vec::as_slice));
        let fewest = lists.min_by_key(|cases| cases.len()).unwrap_or_default();
        fewest
            .iter()
            .copied()
            .filter(|case| needed().all(|object| self.cases[*case].1.contains(object)))
            .collect()
    }

    /// Each trial is an entry and a case, by index. Returns the entries whose breakage failed a case.
    fn noticed<'e>(
        &self,
        trials: &[(usize, usize)],
        entry_at: impl Fn(usize) -> &'e Entry,
        folder: &Folder<'_>,
    ) -> Result<Vec<usize>> {
        let (mut asked, mut requests) = (Vec::<(usize, usize)>::new(), Vec::new());
        for same_entry in trials.chunk_by(|one, next| one.0 == next.0) {
            let entry = entry_at(same_entry[0].0);
            for json in breakages(entry, folder) {
                asked.extend(same_entry);
                requests.extend(same_entry.iter().map(|(_, case)| {
                    self.cases[*case].0.request(folder, Some((&entry.at.object, &json)))
                }));
            }
        }
        // A breakage changes no selector and no reference, so the rest of the cluster need not be parsed.
        let objects = BTreeSet::from_iter(trials.iter().flat_map(|(_, case)| &self.cases[*case].1));
        let objects = objects.into_iter().filter_map(|object| folder.manifests.json(object));
        let namespaces = BTreeSet::from_iter(requests.iter().map(|request| &request.namespace));
        let secrets =
            folder.cluster.secrets.iter().filter(|secret| namespaces.contains(&secret.namespace));
        let (mut cluster, mut assumed) = (
            Cluster::complete(objects.collect(), secrets.cloned().collect()),
            AssumedSecrets::default(),
        );
        assumed.allow(&mut cluster);
        let mut noticed = Vec::new();
        for ((entry, case), result) in
            asked.into_iter().zip(assumed.resolve(folder.component, &mut cluster, &requests))
        {
            let verdict = match result {
                Err(ResolveError::Refused(denial)) => Err(denial),
                other => Ok(other?),
            };
            noticed.extend((!self.cases[case].0.mismatches(&verdict).is_empty()).then_some(entry));
        }
        Ok(noticed)
    }
}

fn uncovered(Entry { at, name, .. }: Entry) -> Remark {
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
    let entry =
        |path, name, listed| Entry { at: Place { object: policy.clone(), path }, name, listed };
    let mut entries = Vec::new();
    for (list, noun, name, kind) in [
        ("runtimeProfiles", "profile", "/ref/name", Some(Kind::CellnRuntimeProfile)),
        ("tools", "tool", "/ref/name", Some(Kind::ClusterCellnTool)),
        ("routes", "route to", "/provider", None),
    ] {
        for (index, item) in spec[list].as_array().into_iter().flatten().enumerate() {
            let name = item.pointer(name).and_then(Value::as_str).unwrap_or_default();
            let listed = kind.map(|kind| ObjectKey::new(kind, "", name));
            entries.push(entry(format!("/spec/{list}/{index}"), format!("{noun} {name}"), listed));
        }
    }
    let ceilings = spec["ceilings"].as_object().into_iter().flat_map(|ceilings| ceilings.keys());
    entries.extend(ceilings.map(|name| {
        entry(
            format!("/spec/ceilings{}", crate::schema::step(name)),
            format!("ceiling {name}"),
            None,
        )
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
