//! Whether an edit allows anything more, or anything less, in any namespace that could exist.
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

/// Past this many edited policies, comparing every namespace costs less than finding theirs.
const MAX_SELECTORS_TRIED: usize = 256;

pub struct Diff {
    /// Those that widen come first.
    pub changes: Vec<Change>,
    pub quota_changes: Vec<QuotaChange>,
    /// The enduring runs of the old side whose next turn the new side would refuse.
    pub ends_turns_of: Vec<(ObjectKey, Denial)>,
    /// What the verdict does not say. None holds a user's text.
    pub caveats: Vec<&'static str>,
}

pub struct Change {
    pub difference: Difference,
    /// Of those in the files.
    pub namespaces: BTreeSet<String>,
    pub witness: Witness,
    pub before: Result<Resolution, Denial>,
    pub after: Result<Resolution, Denial>,
}

impl Diff {
    pub fn count(&self, direction: Direction) -> usize {
        let of_policies = self.changes.iter().map(|change| change.difference.direction);
        let all = of_policies.chain(self.quota_changes.iter().map(|change| change.limit.direction));
        all.filter(|own| *own == direction).count()
    }

    pub fn has(&self, direction: Direction) -> bool {
        self.count(direction) > 0
    }

    pub fn verdict(&self) -> &'static str {
        match (self.has(Direction::Wider), self.has(Direction::Narrower)) {
            (false, false) => "equal",
            (false, true) => "narrower",
            (true, false) => "wider",
            (true, true) => "mixed",
        }
    }
}

/// A class of namespaces, or one in the files.
struct Place {
    name: Option<String>,
    /// They differ only for a namespace that the edit relabels.
    labels: [Vec<Label>; 2],
    /// A Namespace that the edit adds or removes may do nothing on the other side.
    exists: [bool; 2],
}

/// An error means that it cannot decide.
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
    let places = places(sides, &surveys)?;
    let (mut found, mut comparer) = (BTreeMap::new(), routes::RouteComparer::new(new.component));
    for (batch, some) in places.chunks(Folder::BATCH).enumerate() {
        let [before, after] = [0, 1].map(|side| {
            let scopes: Vec<_> =
                some.iter().map(|place| Scope::Labels(place.labels[side].clone())).collect();
            let mut all =
                sides[side].effective(&scopes, Detail { sources: false, removals: false })?;
            let absent = all.iter_mut().zip(some).filter(|(_, place)| !place.exists[side]);
            absent.for_each(|(permissions, _)| allow_nothing(permissions));
            anyhow::Ok(all)
        });
        for (place, (before, after)) in some.iter().zip(before?.iter().zip(&after?)) {
            compare::compare([before, after], &mut comparer, &mut |difference, probe| {
                let (_, namespaces) = found.entry(difference).or_insert_with(|| {
                    (Witness::new(place.labels.clone(), place.exists, probe()), BTreeSet::new())
                });
                namespaces.extend(place.name.clone());
            })?;
        }
        progress(batch * Folder::BATCH, places.len());
    }
    let changes = witness::confirm(sides, found)?;
    Ok(Diff {
        caveats: caveats::of(sides, &surveys, &changes),
        changes,
        quota_changes: quotas::compare(sides)?,
        ends_turns_of: turns::ended(old, new)?,
    })
}

/// Every class that the edit can touch, and then every such namespace in the files.
fn places(sides @ [old, new]: [&Folder<'_>; 2], surveys: &[Survey; 2]) -> Result<Vec<Place>> {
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
        .any(|fault| fault.code == FindingCode::SelectorInvalid);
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
    let mut places: Vec<_> = classes::classes(&edited, &kept)?
        .into_iter()
        .map(|classes::Class { labels, .. }| Place {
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
            places.push(Place { name: Some(namespace.name.clone()), labels, exists });
        }
    }
    Ok(places)
}

/// A namespace that is on a single side is given the same labels on the other.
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
