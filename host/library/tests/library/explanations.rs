//! Tests the sentences that explain findings.

use std::collections::BTreeMap;

use celln_authz::{Cluster, Denial, Detail, Request, Resolution, ResolveError, Saved, Scope};
use celln_authz_testing::outcome;
use celln_authz_testing::table::{self, Outcome};
use serde_json::json;

use crate::*;

/// Runs the rule tables through the component, and snapshots the explanation of one finding of each code.
#[test]
fn rule_tables_and_their_words() {
    let mut words = BTreeMap::new();
    let mut explain = |result| {
        let verdict: Result<Resolution, Denial> = match result {
            Ok(resolution) => Ok(resolution),
            Err(ResolveError::Refused(denial)) => Err(denial),
            Err(ResolveError::Mistake(_)) => return Outcome::mistake(),
            Err(other) => panic!("{other}"),
        };
        for finding in
            verdict.as_ref().map_or_else(|denial| &denial.findings, |accepted| &accepted.warnings)
        {
            let text = finding.explain();
            words
                .entry(finding.code)
                .or_insert(format!("{}: {}\n  help: {}\n", finding.code, text.message, text.help));
        }
        outcome!(verdict)
    };
    table::run(|world| explain(resolve(world)));
    let tools = vec![json!({"name": "count", "revision": "r1"}); 25];
    explain(resolve(&World::default().with("/run/spec/cellnSelection/clusterToolRefs", tools)));
    later_requests()
        .into_iter()
        .for_each(|(cluster, request)| drop(explain(COMPONENT.resolve(&cluster, &request))));

    let objects = World::default()
        .with("/base/spec/routes/0/endpointOrigins/0", "https://a.example/")
        .objects();
    let permissions = COMPONENT.effective(
        &objects,
        &[Scope::Policies(vec!["base".into()])],
        Detail { sources: false, removals: true },
    );
    let findings = permissions.unwrap().remove(0).removed.remove(0).causes;
    explain(Err(ResolveError::Refused(Denial {
        reason: Reason::RouteMismatch,
        findings,
        truncated: false,
        warnings: Vec::new(),
        consulted: Vec::new(),
    })));

    let wit = include_str!("../../wit/authz.wit")
        .split("enum finding-code {")
        .nth(1)
        .unwrap()
        .split('}')
        .next()
        .unwrap();
    let codes: Vec<_> = wit
        .lines()
        .map(str::trim)
        .filter(|line| !line.starts_with("//"))
        .filter_map(|line| line.strip_suffix(','))
        .collect();
    assert_eq!(words.keys().map(|code| code.name()).collect::<Vec<_>>(), codes);
    insta::assert_snapshot!(words.into_values().collect::<String>());
}

/// Returns the requests that a rule table cannot express: follow-up turns, and a second read.
fn later_requests() -> Vec<(Cluster, Request)> {
    let world = World::default().enduring().with_turn("next", "more");
    let start = Saved::from(&resolve(&world).unwrap());
    let edits = [
        ("/next/metadata/name", json!("other")),
        ("/next/metadata/deletionTimestamp", json!("now")),
        ("/next/spec/runUID", json!("other")),
        ("/request/incarnation", json!(format!("blake3:{}", "a".repeat(64)))),
        ("/request/now", json!(NOW + 3600)),
        ("/tier/spec/ceilings/maxTurns", json!(17)),
    ];
    let turns =
        edits.map(|(path, value)| arguments!(celln_authz, &world.clone().with(path, value)));
    let (cluster, request) =
        arguments!(celln_authz, &world.clone().with("/tier/metadata/generation", 2));
    let second_read = (cluster, Request { first_read: Some(start.read_set.clone()), ..request });
    turns
        .map(|(cluster, request)| (cluster, request.turn("next", Some(start.clone()))))
        .into_iter()
        .chain([second_read])
        .collect()
}

#[test]
fn no_finding_holds_a_prompt_or_a_password() {
    let world = (World::default()
        .with("/run/spec/task", "marker\0".repeat(400))
        .with("/run/spec/systemPrompt", "marker\0"))
    .with("/run/spec/model/baseURL", "https://marker@a.example/")
    .with("/run/spec/env/TOKEN", "marker")
    .with("/connection/spec/endpoint", "https://user:marker@a.example/v1");
    let Err(ResolveError::Refused(denial)) = resolve(&world) else { panic!("not refused") };
    assert_eq!(denial.findings.len(), 6);
    assert!(!format!("{denial:?}").contains("marker"));
}
