//! Decides whether an edit lets any namespace spend more, or less.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use anyhow::{Result, ensure};
use celln_authz::{
    Kind, Label, Measure, Period, Price, Quota, QuotaEntry, QuotaScope, Quotas, Selection, decimal,
};

use super::Direction;
use super::classes::classes;
use crate::Folder;

/// A change to a quota or a price, and the namespaces that it applies to.
pub struct QuotaChange {
    /// The limit or the price that changed.
    pub limit: ChangedLimit,
    /// The namespaces in the files that the change applies to.
    pub namespaces: BTreeSet<String>,
    /// The labels of one namespace that the change applies to. A price has `None`, because it applies under every
    /// limit on money.
    pub labels: Option<Vec<Label>>,
}

/// One number of a quota or a price, before and after an edit.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct ChangedLimit {
    /// Whether the edit lets a namespace spend more or less.
    pub direction: Direction,
    /// The quota or price that changed, such as `quota standard-monthly`.
    pub subject: String,
    /// The number's key in its document, such as `cost`.
    pub name: &'static str,
    /// The old value as a document writes it, or `None` if the old side has nothing in its place.
    pub before: Option<String>,
    /// The new value as a document writes it, or `None` if the new side has nothing in its place.
    pub after: Option<String>,
}

pub fn compare(sides: [&Folder<'_>; 2]) -> Result<Vec<QuotaChange>> {
    let [old, new] = sides.map(|side| side.manifests.quota_documents(side.component)?.checked());
    let books = [old?.quotas, new?.quotas];
    let currencies =
        BTreeSet::from_iter(books.iter().filter_map(|quotas| quotas.book().currency.as_ref()));
    ensure!(
        currencies.len() <= 1,
        "cannot decide: the prices are in another currency, and what is spent is not converted"
    );

    let mut found = BTreeMap::new();
    for batch in namespaces_to_compare(sides, &books)?.chunks(Folder::BATCH) {
        #[expect(
            clippy::indexing_slicing,
            reason = "`side` is 0 or 1, and each array has two items."
        )]
        let [before, after] = [0, 1].map(|side| {
            books[side]
                .select(&Vec::from_iter(batch.iter().map(|(_, labels)| labels[side].clone())))
        });
        for ((name, [labels, _]), (before, after)) in batch.iter().zip(before?.iter().zip(&after?))
        {
            for limit in unmatched(before, after, Direction::Wider).chain(unmatched(
                after,
                before,
                Direction::Narrower,
            )) {
                let (_, namespaces) =
                    found.entry(limit).or_insert_with(|| (labels.clone(), BTreeSet::new()));
                namespaces.extend(name.clone());
            }
        }
    }
    let changes = found.into_iter().map(|(limit, (labels, namespaces))| QuotaChange {
        limit,
        namespaces,
        labels: Some(labels),
    });
    let prices = price_changes(&books).into_iter().map(|limit| QuotaChange {
        limit,
        namespaces: BTreeSet::new(),
        labels: None,
    });
    Ok(changes.chain(prices).collect())
}

/// A namespace's name if it is in the files, and its labels before and after.
type ComparedNamespace = (Option<String>, [Vec<Label>; 2]);

/// Returns an example of every class of namespace that an edited quota selects, and then every namespace in the
/// files.
fn namespaces_to_compare(
    sides: [&Folder<'_>; 2],
    books: &[Quotas; 2],
) -> Result<Vec<ComparedNamespace>> {
    let [before, after] = books.each_ref().map(|quotas| &quotas.book().quotas);
    if before.is_empty() && after.is_empty() {
        return Ok(Vec::new());
    }
    let content = |entry: &QuotaEntry| format!("{:?}", (&entry.quota, &entry.requirements));
    let [old, new] =
        [before, after].map(|entries| HashSet::<_>::from_iter(entries.iter().map(content)));
    let selection = |entry: &QuotaEntry| Selection {
        policy: entry.quota.name.clone(),
        requirements: entry.requirements.clone(),
    };
    let is_kept =
        |entry: &&QuotaEntry| old.contains(&content(entry)) && new.contains(&content(entry));
    let edited =
        Vec::from_iter(before.iter().chain(after).filter(|entry| !is_kept(entry)).map(selection));
    let kept = Vec::from_iter(before.iter().filter(is_kept).map(selection));
    let classes = classes(&Vec::from_iter(&edited), &Vec::from_iter(&kept))?;

    let namespaces =
        BTreeSet::from_iter(sides.iter().flat_map(|side| side.manifests.keys(Kind::Namespace)));
    let named = namespaces
        .into_iter()
        .map(|key| (Some(key.name.clone()), super::labels_on_each_side(sides, key)));
    let possible = classes.into_iter().map(|class| (None, [class.labels.clone(), class.labels]));
    Ok(possible.chain(named).collect())
}

/// Returns the limits in `these` that no quota in `others` enforces at least as tightly.
fn unmatched<'q>(
    these: &'q [Quota],
    others: &'q [Quota],
    direction: Direction,
) -> impl Iterator<Item = ChangedLimit> + 'q {
    let limits = these.iter().flat_map(|quota| {
        Measure::ALL.map(|measure| Some((quota, measure, measure.limit(quota.limits)?)))
    });
    limits.flatten().filter_map(move |(quota, measure, limit)| {
        let nearest = others
            .iter()
            .filter(|other| covers(other, quota))
            .filter_map(|other| measure.limit(other.limits))
            .min();
        // A renamed shared pool starts empty, so a rename only widens. Its new name is not reported as a narrowing.
        let is_old_name = |other: &Quota| {
            direction == Direction::Narrower
                && (other.per, other.period) == (quota.per, quota.period)
                && these.iter().all(|own| own.name != other.name)
                && measure.limit(other.limits).is_some_and(|other| other <= limit)
        };
        // Of several limits on one pool, only the lowest has any effect.
        let is_lower = |other: &Quota| {
            covers(other, quota) && measure.limit(other.limits).is_some_and(|other| other < limit)
        };
        if nearest.is_some_and(|nearest| nearest <= limit)
            || these.iter().any(is_lower)
            || others.iter().any(is_old_name)
        {
            return None;
        }
        let own = Some(measure.show(limit));
        let other = nearest.map(|nearest| measure.show(nearest));
        let (before, after) =
            if direction == Direction::Wider { (own, other) } else { (other, own) };
        Some(ChangedLimit {
            direction,
            subject: format!("quota {}", quota.name),
            name: measure.name(),
            before,
            after,
        })
    })
}

/// Returns whether `wide` counts all that `narrow` does, in the same pool. A shared pool is identified by its quota's
/// name.
fn covers(wide: &Quota, narrow: &Quota) -> bool {
    wide.per == narrow.per
        && (wide.per != QuotaScope::All || wide.name == narrow.name)
        && (wide.period == narrow.period || narrow.period == Some(Period::Day))
}

/// Returns the changes to prices that affect a quota. A lower price widens, because it buys more under a limit on
/// money. Removing a price narrows, because a model with no price is refused under such a limit.
fn price_changes(books: &[Quotas; 2]) -> Vec<ChangedLimit> {
    let is_capped = |measure: Measure| {
        books
            .iter()
            .flat_map(|quotas| &quotas.book().quotas)
            .any(|entry| measure.limit(entry.quota.limits).is_some())
    };
    let caps_money = is_capped(Measure::Cost);
    let caps_input = is_capped(Measure::InputTokens);
    let models = books
        .iter()
        .flat_map(|quotas| &quotas.book().prices)
        .map(|price| (&price.origin, &price.model));
    let mut changes = Vec::new();
    for (origin, model) in BTreeSet::from_iter(models) {
        let [old, new] =
            books.each_ref().map(|quotas| quotas.price(origin, model).map_or([None; 5], numbers));
        let names = ["input", "cachedInput", "cacheWrite", "output", "maxInputTokens"];
        for (name, (before, after)) in names.into_iter().zip(old.into_iter().zip(new)) {
            let is_tokens = name == "maxInputTokens";
            if before != after && (caps_money || (caps_input && is_tokens)) {
                let is_wider = after.unwrap_or(u64::MAX) < before.unwrap_or(u64::MAX);
                let show =
                    |number: u64| if is_tokens { number.to_string() } else { decimal(number, 9) };
                changes.push(ChangedLimit {
                    direction: if is_wider { Direction::Wider } else { Direction::Narrower },
                    subject: format!("price of {model} at {origin}"),
                    name,
                    before: before.map(show),
                    after: after.map(show),
                });
            }
        }
    }
    changes
}

fn numbers(price: &Price) -> [Option<u64>; 5] {
    [
        Some(price.input),
        Some(price.cached_input),
        Some(price.cache_write),
        Some(price.output),
        price.max_input_tokens,
    ]
}
