//! Tells our kinds from unrelated ones, and from misspellings that would silently drop an object.

use celln_authz::Kind;
use strsim::damerau_levenshtein;

const GROUP: &str = "sympozium.ai";

pub enum Match {
    Ours(Kind),
    Nearly(Kind),
    Unrelated,
}

pub fn classify(api_version: &str, kind: &str) -> Match {
    if let Some(ours) =
        Kind::ALL.into_iter().find(|ours| ours.name() == kind && ours.api_version() == api_version)
    {
        return Match::Ours(ours);
    }
    // Other projects have an Agent, a Secret and a Namespace, each in a group of its own.
    let has_other_group = api_version.split_once('/').is_some_and(|(group, _)| group != "core")
        && !is_our_group(api_version);
    let kind: String = kind
        .to_lowercase()
        .chars()
        .filter(|character| character.is_alphanumeric())
        .take(64)
        .collect();
    let candidates =
        Kind::ALL.into_iter().filter(|ours| !has_other_group || ours.name().contains("Celln"));
    let distances =
        candidates.map(|ours| (damerau_levenshtein(&ours.name().to_lowercase(), &kind), ours));
    let near = distances.filter(|(distance, ours)| *distance <= max_typos(*ours));
    near.min().map_or(Match::Unrelated, |(_, ours)| Match::Nearly(ours))
}

/// Returns how many characters may differ in a name that is still taken for a misspelling of this kind.
fn max_typos(kind: Kind) -> usize {
    let quarter = kind.name().len() / 4;
    if kind.name().contains("Celln") { quarter } else { quarter.min(2) }
}

pub fn is_our_group(api_version: &str) -> bool {
    let group: String = api_version
        .to_lowercase()
        .chars()
        .take_while(|character| *character != '/')
        .take(253)
        .collect();
    group.contains("sympozium") || damerau_levenshtein(&group, GROUP) <= 3
}

/// Returns whether a document is a ModelQuota or a ModelPrices, or was meant to be one. The group is checked too,
/// because another project may have kinds with these names.
pub fn is_quota_kind(api_version: &str, kind: &str) -> bool {
    let is_near = |ours: &str, written: &str| {
        written.len() <= 64 && damerau_levenshtein(ours, &written.to_lowercase()) <= 2
    };
    let group = api_version.split_once('/').map(|(group, _)| group);
    let is_ours = |group: &str| {
        is_our_group(group) || group.starts_with("celln") || is_near("celln-authz", group)
    };
    (is_near("modelquota", kind) || is_near("modelprices", kind)) && group.is_none_or(is_ours)
}
