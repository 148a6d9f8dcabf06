//! Reports what an edit would have done to the recorded runs, as JSON and in words.

use celln_authz_authoring::history::{AffectedRun, Effect, Impact};
use serde_json::{Value, json};

use crate::output::count;

/// The things that no history can show, because the ledger and a decision do not record them.
const NEVER_JUDGED: [&str; 2] = [
    "runs without a model, which the ledger never sees",
    "what a decision does not record: the runtime's limits, and a connection's `maxOutputTokens`, which can turn a reduced run into a refused one",
];

pub fn json(impact: &Impact) -> Value {
    let namespaces = impact.by_namespace.iter().map(|(namespace, causes)| {
        let of = |effect| causes.iter().filter(|(cause, _)| cause.effect == effect).map(|(_, runs)| runs).sum::<u64>();
        let causes = causes.iter().map(|(cause, runs)| json!({"effect": cause.effect.name(), "why": cause.why, "runs": runs}));
        json!({"namespace": namespace, "refused": of(Effect::Refused), "reduced": of(Effect::Reduced), "causes": Value::from_iter(causes)})
    });
    let affected = impact.affected.iter().map(|AffectedRun { namespace, name, uid, cause }| {
        json!({"run": format!("{namespace}/{name}"), "uid": uid, "effect": cause.effect.name(), "why": cause.why})
    });
    json!({
        "runs": impact.runs,
        "refused": impact.count(Effect::Refused),
        "reduced": impact.count(Effect::Reduced),
        "unjudged": impact.in_unknown_namespaces + impact.with_unknown_profile,
        "namespaces": Value::from_iter(namespaces),
        "affected": Value::from_iter(affected),
        "cannotJudge": not_judged(impact),
    })
}

pub fn summary(impact: &Impact) -> String {
    format!(
        "of {}, the edit would have refused {} and reduced {}",
        count(impact.runs as usize, "recorded run"),
        impact.count(Effect::Refused),
        impact.count(Effect::Reduced)
    )
}

/// Returns one line for each cause in each namespace. `quote` makes a user's text safe in the output format.
pub fn causes(impact: &Impact, quote: fn(&str) -> String) -> impl Iterator<Item = String> {
    impact.by_namespace.iter().flat_map(move |(namespace, causes)| {
        causes.iter().map(move |(cause, runs)| {
            let runs = count(*runs as usize, "run");
            format!("{}: {runs} {}, {}", quote(namespace), cause.effect.name(), quote(&cause.why))
        })
    })
}

/// Lists what the history could not judge. No line holds a user's text, so none needs quoting.
pub fn not_judged(impact: &Impact) -> Vec<String> {
    let counted = [
        (impact.in_unknown_namespaces, "in namespaces that the files do not have"),
        (
            impact.with_unknown_profile,
            "for which the answer depends on the runtime profile, whose name a decision does not record",
        ),
    ];
    let counted = counted.into_iter().filter(|(runs, _)| *runs > 0);
    let counted = counted.map(|(runs, which)| format!("{} {which}", count(runs as usize, "run")));
    counted.chain(NEVER_JUDGED.map(String::from)).collect()
}
