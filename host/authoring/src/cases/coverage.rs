//! Finds the policy entries that no case depends on, by breaking each and running the cases again.
//!
//! Most entries do not matter to most cases, so those that probably do not are broken together. All of them move
//! in one direction, and a verdict moves with them, so a case that survives the group survives each member.
//! A group that fails its case is tried again one entry at a time.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use anyhow::Result;
use celln_authz::{Cluster, Denial, Kind, ObjectKey, Resolution, ResolveError, Secret};
use serde_json::Value;

use super::breakage::{Breakage, Content, Entry};
use super::{Case, Runner};
use crate::threads::map_on_threads;
use crate::{AssumedSecrets, ExplainedFinding, Folder, Progress};

const MAX_TRIALS_PER_CALL: usize = 120;
/// Each trial carries copies of its policies.
const MAX_POLICY_BYTES_PER_CALL: usize = 2 << 20;

/// The cases that pass with nothing broken.
#[derive(Default)]
pub struct Coverage<'c> {
    passed: Vec<Passed<'c>>,
}

struct Passed<'c> {
    case: &'c Case<'c>,
    /// The objects that had a part in its verdict.
    objects: BTreeSet<ObjectKey>,
    /// The provider in its decision, if it was accepted.
    provider: Option<String>,
}

/// One case, run with some entries broken. Both are given by position.
struct Trial {
    case: usize,
    entries: Vec<usize>,
    breakage: Breakage,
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
        let provider =
            verdict.as_ref().ok().map(|accepted| accepted.decision.route.provider.clone());
        self.passed.push(Passed { case, objects, provider });
    }

    /// Returns how many entries there are, and those that can be broken with no case failing.
    pub fn uncovered(
        &self,
        runner: &Runner<'_>,
        progress: Progress<'_>,
    ) -> Result<(usize, Vec<ExplainedFinding>)> {
        let manifests = runner.folder.manifests;
        let (mut entries, mut of_policy, mut largest) = (Vec::new(), HashMap::new(), 1);
        for policy in manifests.keys(Kind::CellnExecutionPolicy) {
            let start = entries.len();
            entries.extend(Entry::all_of(policy, &manifests.value(policy, "/spec")));
            of_policy.insert(policy, start..entries.len());
            largest = largest.max(manifests.json(policy).map_or(0, |json| json.len()));
        }
        let mut secrets = HashMap::<_, Vec<_>>::new();
        for secret in &runner.cluster.secrets {
            secrets.entry(&*secret.namespace).or_default().push(secret);
        }
        let bench =
            Trials { passed: &self.passed, entries: &entries, folder: runner.folder, secrets };
        let mut waiting = Vec::new();
        for (position, passed) in self.passed.iter().enumerate() {
            let own = passed.objects.iter().filter_map(|object| of_policy.get(object).cloned());
            waiting.extend(passed.first_trials(position, own.flatten(), &entries));
        }

        let mut is_covered = vec![false; entries.len()];
        let per_call = (MAX_POLICY_BYTES_PER_CALL / largest).clamp(1, MAX_TRIALS_PER_CALL);
        // Most entries are covered by one of their first cases, so each round tries four times as many.
        let mut cases_per_entry = 1_usize;
        while !waiting.is_empty() {
            let mut tried = vec![0; entries.len()];
            let (mut now, later): (Vec<_>, Vec<_>) =
                waiting.into_iter().partition(|trial: &Trial| {
                    let [entry] = trial.entries[..] else { return true };
                    tried[entry] += 1;
                    tried[entry] <= cases_per_entry
                });
            now.sort_by_key(|trial| trial.case);
            waiting = later;
            let failures = map_on_threads(now.chunks(per_call), |trials| bench.run(trials))?;
            for (Trial { case, entries: broken, breakage }, has_failed) in
                now.into_iter().zip(failures)
            {
                let alone = |entry, breakage| Trial { case, entries: vec![entry], breakage };
                match (&broken[..], has_failed) {
                    (&[entry], true) => is_covered[entry] = true,
                    (_, true) => waiting.extend(broken.iter().map(|entry| alone(*entry, breakage))),
                    (_, false) => {}
                }
            }
            waiting.retain_mut(|trial| {
                trial.entries.retain(|entry| !is_covered[*entry]);
                !trial.entries.is_empty()
            });
            progress(is_covered.iter().filter(|is_covered| **is_covered).count(), entries.len());
            cases_per_entry = cases_per_entry.saturating_mul(4);
        }
        let total = entries.len();
        let open = entries.into_iter().zip(is_covered).filter(|(_, is_covered)| !is_covered);
        Ok((total, open.map(|(entry, _)| entry.into_uncovered()).collect()))
    }
}

impl Passed<'_> {
    /// Breaks by itself each entry that the case probably depends on, and all the others together.
    fn first_trials(
        &self,
        case: usize,
        own: impl Iterator<Item = usize>,
        entries: &[Entry],
    ) -> Vec<Trial> {
        let numbers = self.case.expect.numbers();
        // A warning can come from two ceilings that are moved in step, so it does not follow one direction.
        let can_group = self.case.expect.warnings.is_none();
        let (mut groups, mut others) = (Vec::new(), Vec::new());
        for entry in own {
            let is_suspect = match &entries[entry].content {
                Content::Listed(object) if !self.objects.contains(object) => continue,
                Content::Listed(_) => true,
                Content::Route { provider } => {
                    self.provider.as_ref().is_none_or(|used| used == provider)
                }
                Content::Ceiling(value) => numbers.contains(value),
            };
            if is_suspect || !can_group { groups.push(vec![entry]) } else { others.push(entry) }
        }
        groups.push(others);
        let both_ways = groups.into_iter().flat_map(|group| {
            let ceilings =
                group.iter().copied().filter(|entry| entries[*entry].is_ceiling()).collect();
            [(group, Breakage::Narrow), (ceilings, Breakage::Widen)]
        });
        both_ways
            .filter(|(entries, _)| !entries.is_empty())
            .map(|(entries, breakage)| Trial { case, entries, breakage })
            .collect()
    }
}

/// What running a trial needs.
struct Trials<'t> {
    passed: &'t [Passed<'t>],
    entries: &'t [Entry],
    folder: &'t Folder<'t>,
    /// By namespace. Those that the cases assumed are among them.
    secrets: HashMap<&'t str, Vec<&'t Secret>>,
}

impl Trials<'_> {
    /// Returns whether each trial failed its case.
    fn run(&self, trials: &[Trial]) -> Result<Vec<bool>> {
        let manifests = self.folder.manifests;
        let mut originals = HashMap::<_, Value>::new();
        let requests = Vec::from_iter(trials.iter().map(|trial| {
            let mut edited = BTreeMap::new();
            for entry in trial.entries.iter().rev().map(|entry| &self.entries[*entry]) {
                let key = &entry.at.object;
                let original = originals.entry(key).or_insert_with(|| manifests.value(key, ""));
                entry.break_in(
                    edited.entry(key).or_insert_with(|| original.clone()),
                    trial.breakage,
                );
            }
            let edited = edited
                .into_iter()
                .filter_map(|(key, policy)| Some((key, serde_json::to_vec(&policy).ok()?)));
            self.passed[trial.case].case.request(self.folder, edited.collect())
        }));
        // A breakage changes no selector and no reference, so the rest of the cluster need not be parsed.
        let objects =
            BTreeSet::from_iter(trials.iter().flat_map(|trial| &self.passed[trial.case].objects));
        let objects = objects.into_iter().filter_map(|object| manifests.json(object));
        let namespaces = BTreeSet::from_iter(requests.iter().map(|request| &*request.namespace));
        let secrets = namespaces.into_iter().filter_map(|namespace| self.secrets.get(namespace));
        let mut cluster =
            Cluster::complete(objects.collect(), secrets.flatten().copied().cloned().collect());
        let mut assumed = AssumedSecrets::default();
        assumed.allow(&mut cluster);
        let results = assumed.resolve(self.folder.component, &mut cluster, &requests);
        let has_failed = |(trial, result): (&Trial, _)| {
            let verdict = match result {
                Err(ResolveError::Refused(denial)) => Err(denial),
                other => Ok(other?),
            };
            Ok(!self.passed[trial.case].case.mismatches(&verdict).is_empty())
        };
        trials.iter().zip(results).map(has_failed).collect()
    }
}
