//! Finds the policy entries that no case depends on, by breaking each and running the cases again.
//!
//! Most entries do not matter to most cases, so those that probably do not are broken together. The entries of a
//! group are all narrowed or all widened, and a verdict can only move the same way, so a case that still passes with
//! the whole group broken would pass with any one member broken. A group that fails its case is tried again one entry
//! at a time.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use anyhow::Result;
use celln_authz::{Cluster, Denial, Kind, ObjectKey, Resolution, ResolveError, Secret};
use serde_json::Value;

use super::breakage::{Breakage, Content, PolicyEntry};
use super::{Case, Runner};
use crate::threads::map_on_threads;
use crate::{AssumedSecrets, ExplainedFinding, Folder, Progress};

const MAX_TRIALS_PER_CALL: usize = 120;
/// The most policy JSON in one call. This limit is needed because each trial carries copies of its policies.
const MAX_POLICY_BYTES_PER_CALL: usize = 2 << 20;

/// The cases that pass with nothing broken.
#[derive(Default)]
pub struct Coverage<'c> {
    passed: Vec<Passed<'c>>,
}

struct Passed<'c> {
    case: &'c Case<'c>,
    /// The objects that had a part in the case's verdict.
    objects: BTreeSet<ObjectKey>,
    /// The provider in the case's decision, if its run was accepted.
    provider: Option<String>,
}

/// One case, to be run with some entries broken. The case and the entries are given by their positions in their
/// lists.
struct Trial {
    case: usize,
    entries: Vec<usize>,
    breakage: Breakage,
}

impl<'c> Coverage<'c> {
    /// Records a case that passed, together with its verdict.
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
        // A policy that is being deleted, or whose selector is invalid, appears only in the findings.
        objects.extend(findings.into_iter().flatten().map(|finding| finding.at.object.clone()));
        let provider =
            verdict.as_ref().ok().map(|accepted| accepted.decision.route.provider.clone());
        self.passed.push(Passed { case, objects, provider });
    }

    /// Returns the number of policy entries, and a finding for each one that can be broken with no case failing.
    ///
    /// # Errors
    /// Fails if the component gives no verdict for a trial.
    #[expect(
        clippy::indexing_slicing,
        reason = "Trials hold positions in `entries`, and the other lists have the same length."
    )]
    pub fn uncovered(
        &self,
        runner: &Runner<'_>,
        progress: Progress<'_>,
    ) -> Result<(usize, Vec<ExplainedFinding>)> {
        let manifests = runner.folder.manifests;
        let mut entries = Vec::new();
        let mut of_policy = HashMap::new();
        let mut largest = 1;
        for policy in manifests.keys(Kind::CellnExecutionPolicy) {
            let start = entries.len();
            entries.extend(PolicyEntry::all_of(policy, &manifests.value(policy, "/spec")));
            of_policy.insert(policy, start..entries.len());
            largest = largest.max(manifests.json(policy).map_or(0, |json| json.len()));
        }
        let mut secrets = HashMap::<_, Vec<_>>::new();
        for secret in &runner.cluster.secrets {
            secrets.entry(&*secret.namespace).or_default().push(secret);
        }
        let trial_runner =
            TrialRunner { passed: &self.passed, entries: &entries, folder: runner.folder, secrets };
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
            let failures = map_on_threads(now.chunks(per_call), |trials| trial_runner.run(trials))?;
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
    /// Plans the first trials of this case. Each entry that the case probably depends on is broken by itself, and all
    /// the others are broken together.
    #[expect(clippy::indexing_slicing, reason = "`own` yields positions in `entries`.")]
    fn first_trials(
        &self,
        case: usize,
        own: impl Iterator<Item = usize>,
        entries: &[PolicyEntry],
    ) -> Vec<Trial> {
        let numbers = self.case.expect.numbers();
        // A warning can depend on two ceilings, and may not change if both move together. A case that expects
        // warnings therefore has each entry broken by itself.
        let can_group = self.case.expect.warnings.is_none();
        let mut groups = Vec::new();
        let mut others = Vec::new();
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

/// The data that running trials needs.
struct TrialRunner<'t> {
    passed: &'t [Passed<'t>],
    entries: &'t [PolicyEntry],
    folder: &'t Folder<'t>,
    /// The Secrets by namespace, including those that the cases assumed to exist.
    secrets: HashMap<&'t str, Vec<&'t Secret>>,
}

impl TrialRunner<'_> {
    /// Returns whether each trial failed its case.
    #[expect(
        clippy::indexing_slicing,
        reason = "Trials are built from positions in `passed` and `entries`."
    )]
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
