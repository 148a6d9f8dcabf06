use std::collections::BTreeMap;

use celln_authz::{Denial, Resolution, ResolveError};
use celln_authz_testing::outcome;
use celln_authz_testing::table::{self, Outcome};
use serde_json::json;

use crate::*;

/// Runs the rule tables through the component, and keeps the words for one finding of each code.
#[test]
fn rule_tables_and_their_words() {
    let mut words = BTreeMap::new();
    let mut explain = |world: &World| {
        let verdict: Result<Resolution, Denial> = match resolve(world) {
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
    table::run(&mut explain);
    explain(&World::default().with(
        "/run/spec/cellnSelection/clusterToolRefs",
        vec![json!({"name": "count", "revision": "r1"}); 25],
    ));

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
