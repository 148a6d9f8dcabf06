//! Decides whether an edit allows anything more, or anything less, in any namespace that could exist.
//!
//! Selectors mention finitely many labels and values, so namespaces fall into finitely many classes.
//! The component intersects each class's policies on both sides. Each difference gives a request, and
//! is reported only once the resolver has judged that request differently on the two sides.

mod caveats;
pub(crate) mod classes;
pub(crate) mod compare;
mod quotas;
pub(crate) mod routes;
mod turns;
pub(crate) mod witness;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, ensure};
use celln_authz::{
    Denial, Detail, FindingCode, Kind, Label, ObjectKey, Resolution, Scope, Selection, Survey,
};

use crate::folder::allow_nothing;
use crate::selections::selects;
use crate::{Folder, Progress};
pub use compare::{Amount, Difference, Direction};
pub use quotas::{ChangedLimit, QuotaChange};
pub use witness::Witness;

/// With more edited policies than this, comparing every namespace costs less than finding the ones that they select.
const MAX_SELECTORS_TRIED: usize = 256;

/// Everything that an edit changes in what runs may do and spend.
pub struct Diff {
    /// The changes to permissions, with those that widen first.
    pub changes: Vec<Change>,
    /// The changes to quotas and prices.
    pub quota_changes: Vec<QuotaChange>,
    /// The enduring runs of the old side whose next turn the new side would refuse.
    pub ends_turns_of: Vec<(ObjectKey, Denial)>,
    /// Notes on what the verdict does not cover. None of them holds a user's text.
    pub caveats: Vec<&'static str>,
}

/// A difference in permissions, with the request that proves it.
pub struct Change {
    /// What the edit allows more or less of.
    pub difference: Difference,
    /// The namespaces in the files that the difference applies to.
    pub namespaces: BTreeSet<String>,
    /// A request that the two sides judge differently.
    pub witness: Witness,
    /// The old side's verdict on the witness.
    pub before: Result<Resolution, Denial>,
    /// The new side's verdict on the witness.
    pub after: Result<Resolution, Denial>,
}

impl Diff {
    /// Counts the changes in one direction, to both permissions and quotas.
    pub fn count(&self, direction: Direction) -> usize {
        let of_policies = self.changes.iter().map(|change| change.difference.direction);
        let all = of_policies.chain(self.quota_changes.iter().map(|change| change.limit.direction));
        all.filter(|own| *own == direction).count()
    }

    /// Returns whether anything changes in this direction.
    pub fn has(&self, direction: Direction) -> bool {
        self.count(direction) > 0
    }

    /// Returns `equal`, `narrower`, `wider` or `mixed`.
    pub fn verdict(&self) -> &'static str {
        match (self.has(Direction::Wider), self.has(Direction::Narrower)) {
            (false, false) => "equal",
            (false, true) => "narrower",
            (true, false) => "wider",
            (true, true) => "mixed",
        }
    }
}

/// A namespace to compare on both sides. It is either one in the files, which has a name, or an example of a class.
struct ComparedNamespace {
    name: Option<String>,
    /// The labels before and after. They differ only for a namespace that the edit relabels.
    labels: [Vec<Label>; 2],
    /// Whether the namespace exists before and after. It may do nothing on a side where it does not exist.
    exists: [bool; 2],
}

/// Compares the permissions and the quotas of two sets of manifests.
///
/// # Errors
/// Fails if the comparison cannot be decided: for example, an object or a quota is malformed, neither side has a
/// policy or a quota, the catalogue is missing, a profile changed without a new revision, there are too many classes
/// of namespace, or the resolver does not confirm a difference. An error never means that the sides are equal.
pub fn diff(old: &Folder<'_>, new: &Folder<'_>, progress: Progress<'_>) -> Result<Diff> {
    let sides = [old, new];
    let has_policy =
        |side: &&Folder<'_>| side.manifests.keys(Kind::CellnExecutionPolicy).next().is_some();
    ensure!(
        sides.iter().any(|side| has_policy(side) || side.manifests.has_quotas()),
        "cannot decide: neither side has a policy; `--with PATH` adds files to both sides"
    );
    for profile in new.manifests.keys(Kind::CellnRuntimeProfile) {
        // The executor is given these limits, but no decision has them, so no witness could show them.
        let is_same =
            |path| old.manifests.value(profile, path) == new.manifests.value(profile, path);
        ensure!(
            !is_same("/spec/revision") || is_same("/spec/json"),
            "cannot decide: `json` of {profile} has changed. A profile is immutable: publish it under a new revision"
        );
    }
    let surveys = [old.survey()?, new.survey()?];
    let compared = namespaces_to_compare(sides, &surveys)?;
    let mut found = BTreeMap::new();
    let mut comparer = routes::RouteComparer::new(new.component);
    for (number, batch) in compared.chunks(Folder::BATCH).enumerate() {
        #[expect(
            clippy::indexing_slicing,
            reason = "`side` is 0 or 1, and each array has two items."
        )]
        let [before, after] = [0, 1].map(|side| {
            let scopes: Vec<_> = batch
                .iter()
                .map(|namespace| Scope::Labels(namespace.labels[side].clone()))
                .collect();
            let mut all =
                sides[side].effective(&scopes, Detail { sources: false, removals: false })?;
            let absent = all.iter_mut().zip(batch).filter(|(_, namespace)| !namespace.exists[side]);
            absent.for_each(|(permissions, _)| allow_nothing(permissions));
            anyhow::Ok(all)
        });
        for (namespace, (before, after)) in batch.iter().zip(before?.iter().zip(&after?)) {
            compare::compare([before, after], &mut comparer, &mut |difference, probe| {
                let (_, namespaces) = found.entry(difference).or_insert_with(|| {
                    (
                        Witness::new(namespace.labels.clone(), namespace.exists, probe()),
                        BTreeSet::new(),
                    )
                });
                namespaces.extend(namespace.name.clone());
            })?;
        }
        progress(number * Folder::BATCH, compared.len());
    }
    let changes = witness::confirm(sides, found)?;
    Ok(Diff {
        caveats: caveats::of(sides, &surveys, &changes),
        changes,
        quota_changes: quotas::compare(sides)?,
        ends_turns_of: turns::ended(old, new)?,
    })
}

/// Returns an example of every class of namespace that the edit can affect, and then every such namespace in the
/// files.
fn namespaces_to_compare(
    sides @ [old, new]: [&Folder<'_>; 2],
    surveys: &[Survey; 2],
) -> Result<Vec<ComparedNamespace>> {
    let keys = |kind| BTreeSet::from_iter(sides.iter().flat_map(|side| side.manifests.keys(kind)));
    let changed = |kind| {
        BTreeSet::from_iter(
            keys(kind)
                .into_iter()
                .filter(|key| old.manifests.json(key) != new.manifests.json(key))
                .map(|key| key.name.as_str()),
        )
    };
    let policies = changed(Kind::CellnExecutionPolicy);
    old.check_catalogue_is_there(new)
        .context("cannot decide; `--with PATH` adds files to both sides")?;
    let has_invalid_selector = surveys
        .iter()
        .flat_map(|survey| &survey.faults)
        .any(|finding| finding.code == FindingCode::SelectorInvalid);
    let touches_all = has_invalid_selector
        || [Kind::CellnRuntimeProfile, Kind::ClusterCellnTool]
            .into_iter()
            .any(|kind| !changed(kind).is_empty());

    let is_changed =
        |selection: &&Selection| touches_all || policies.contains(selection.policy.as_str());
    let (mut edited, kept): (Vec<_>, Vec<_>) = surveys[0].selections.iter().partition(is_changed);
    edited.extend(
        surveys[1]
            .selections
            .iter()
            .filter(|selection| policies.contains(selection.policy.as_str())),
    );
    let mut compared: Vec<_> = classes::classes(&edited, &kept)?
        .into_iter()
        .map(|classes::Class { labels, .. }| ComparedNamespace {
            name: None,
            labels: [labels.clone(), labels],
            exists: [true; 2],
        })
        .collect();

    for namespace in keys(Kind::Namespace) {
        let labels = labels_on_each_side(sides, namespace);
        let exists = sides.map(|side| side.manifests.json(namespace).is_some());
        if labels[0] != labels[1]
            || exists != [true; 2]
            || edited.len() > MAX_SELECTORS_TRIED
            || edited.iter().any(|selection| selects(&selection.requirements, &labels[0]))
        {
            compared.push(ComparedNamespace { name: Some(namespace.name.clone()), labels, exists });
        }
    }
    Ok(compared)
}

/// Returns a namespace's labels before and after. If it exists on one side only, both sides get the same labels.
pub(crate) fn labels_on_each_side(
    sides: [&Folder<'_>; 2],
    namespace: &ObjectKey,
) -> [Vec<Label>; 2] {
    match sides.map(|side| side.labels(namespace)) {
        [before, after] if before.is_empty() => [after.clone(), after],
        [before, after] if after.is_empty() => [before.clone(), before],
        both => both,
    }
}
