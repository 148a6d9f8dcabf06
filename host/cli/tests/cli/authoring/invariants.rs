use serde_json::json;

use super::*;
use crate::*;

const STANDARD: &str = "namespaces: {matchLabels: {example.com/tier: standard}}";

fn test(workdir: &Workdir, invariant: &str, options: &str) -> Run {
    let file = format!(
        "apiVersion: celln-authz/v1\nkind: PolicyTest\ninvariants:\n- {{name: rule, {invariant}}}\n"
    );
    workdir.write("rule.yaml", file);
    workdir.run(&format!("test policies/platform policies/teams rule.yaml {options}"))
}

#[test]
fn each_kind_holds_for_the_standard_tier_and_fails_for_all() {
    let workdir = Workdir::new();
    for rule in [
        "never: {tool: save-note}",
        "never: {model: acme-large}",
        "never: {host: Wiki.example.com}",
        "never: {lifecycle: enduring}",
        "atMost: {maxOutputTokens: 16000}",
        "atMost: {maxModelRequests: 20}",
        "atMost: {maxTurns: 1}",
        "atMost: {maxParentLeaseSeconds: 0}",
        "atMost: {maxTurnSeconds: 60}",
    ] {
        test(&workdir, &format!("{STANDARD}, {rule}"), "").exits(0);
        let witness = test(&workdir, rule, "--format json").exits(1).json()["witness"].take();
        assert_eq!(witness["labels"]["example.com/tier"], "premium", "{rule}");
        assert_eq!(witness["namespaces"], json!(["research"]));
        assert_eq!(witness["result"]["outcome"], "accept");
    }
    for rule in [
        "never: {origin: 'https://llm.example.com/v1'}",
        "never: {effects: external-side-effects}",
        "never: {tool: save-note, model: acme-small}",
        "atMost: {maxOutputTokens: 15999}",
    ] {
        test(&workdir, &format!("{STANDARD}, {rule}"), "").exits(1);
    }
}

#[test]
fn it_finds_a_namespace_that_does_not_exist_yet_and_eval_accepts_the_witness() {
    let workdir = Workdir::new();
    let exception = "      example.com/tier: standard\n    matchExpressions: [{key: trial, operator: DoesNotExist}]\n";
    workdir.edit(TIERS, "      example.com/tier: standard\n", exception);
    let rule = format!("{STANDARD}, never: {{tool: save-note}}");
    insta::assert_snapshot!(test(&workdir, &rule, "").exits(1).stdout);

    let witness = test(&workdir, &rule, "--format json").json()["witness"].take();
    let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "witness", "labels": witness["labels"]}});
    let items = Vec::from_iter(witness["objects"].as_array().unwrap().iter().chain([&namespace]));
    workdir.write(
        "witness.json",
        json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string(),
    );
    let accepted = workdir
        .run("eval policies witness.json --run witness/witness --format json")
        .exits(0)
        .json();
    assert_eq!(accepted["decision"]["tools"][0]["name"], "save-note");
}

#[test]
fn one_that_could_say_nothing_is_an_error() {
    let workdir = Workdir::new();
    let contradiction =
        "namespaces: {matchLabels: {a: b}, matchExpressions: [{key: a, operator: DoesNotExist}]}";
    for (rule, message) in [
        ("never: {tool: save-notes}", "no tool `save-notes`"),
        ("never: {}", "forbids nothing"),
        ("never: {tools: save-note}", "unknown field `tools`"),
        ("never: {lifecycle: one-shot}", "harness-one-shot"),
        ("never: {origin: llm.example.com}", "https://"),
        ("never: {model: '*'}", "one name"),
        ("never: {tool: save-note, model: }", "rule.yaml:4"),
        ("atMost: {maxTurns: 1, maxOutputTokens: }", "rule.yaml:4"),
        ("namespaces: {example.com/tier: standard}, atMost: {maxTurns: 1}", "matchLabels"),
        (
            "namespaces: {matchExpressions: [{key: a, operator: in, values: [b]}]}, atMost: {maxTurns: 1}",
            "selector is invalid",
        ),
        (&format!("{contradiction}, atMost: {{maxTurns: 1}}"), "no namespace that could exist"),
    ] {
        test(&workdir, rule, "").fails_with(&[message]);
    }
    let misspelt = test(
        &workdir,
        "namespaces: {matchLabels: {example.com/tier: standrd}}, atMost: {maxTurns: 1}",
        "",
    );
    assert!(misspelt.exits(0).stderr.contains("only because no policy selects"));
    // With an invalid selector every run is refused, and every invariant would hold.
    workdir.edit(BASELINE, "operator: In", "operator: in");
    test(&workdir, "never: {tool: save-note}", "").fails_with(&["invalid selector"]);
}
