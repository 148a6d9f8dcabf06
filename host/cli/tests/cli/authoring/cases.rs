use serde_json::json;

use super::*;
use crate::*;

fn only(workdir: &Workdir, cases: &[&str], options: &str) -> Run {
    workdir.write("cases.yaml", test_file(cases));
    workdir.run(&format!("test policies/platform policies/teams cases.yaml {options}"))
}

#[test]
fn each_sort_of_expectation_can_fail() {
    let workdir = Workdir::new();
    for (expect, field, actual) in [
        ("outcome: reject", "outcome", json!("accept")),
        ("reason: AUTH_TOOL_UNKNOWN", "reason", json!(null)),
        ("findings: [tool-not-in-policy]", "findings", json!("")),
        ("warnings: [host-refuses-tool]", "warnings", json!("")),
        (
            "decision: {budget: {runCap: {requests: 21}}}",
            "decision.budget.runCap.requests",
            json!(20),
        ),
        ("decision: {budgit: null}", "decision.budgit", json!(null)),
        ("decision: {tools: [{name: word-count}]}", "decision.tools[0].name", json!("web-fetch")),
        ("runtimeLimits: {taskBytes: 1}", "runtimeLimits.taskBytes", json!(2048)),
    ] {
        let line = only(
            &workdir,
            &[&format!("{{name: a, run: support/triage, expect: {{{expect}}}}}")],
            "--format json",
        )
        .exits(1)
        .json();
        let mismatch = &line["mismatches"][0];
        assert_eq!(
            json!([line["passed"], mismatch["field"], mismatch["actual"], mismatch["line"]]),
            json!([false, field, actual, 4])
        );
    }
}

#[test]
fn a_failure_shows_its_line_and_the_verdict_where_the_case_wrote_it() {
    let case = "{name: large, run: support/triage,\n patch: {run: {spec: {model: {model: acme-large}}}},\n expect: {outcome: accept}}";
    insta::assert_snapshot!(only(&Workdir::new(), &[case], "").exits(1).stdout);
}

#[test]
fn nothing_passes_vacuously() {
    let workdir = Workdir::new();
    workdir.run("test policies/platform policies/teams").fails_with(&["no case to run"]);
    workdir.run("test policies --filter nonesuch").fails_with(&["matches no name"]);
    only(&workdir, &[], "").fails_with(&["no cases"]);
    let twice = "{name: a, run: support/triage, expect: {outcome: accept}}";
    only(&workdir, &[twice, twice], "").fails_with(&["earlier case", "cases.yaml:5"]);
    for (members, message) in [
        ("run: support/triage", "missing field `expect`"),
        ("run: support/triage, expect: {}", "expects nothing"),
        ("run: support/triage, expect: {decision: {budget: {}}}", "expects nothing"),
        ("run: support/triage, expect: {outcom: accept}", "unknown field `outcom`"),
        ("run: support/triage, patches: {}, expect: {outcome: accept}", "unknown field `patches`"),
        ("run: support/trage, expect: {outcome: reject}", "there is no"),
        (
            "run: support/triage, remove: [CellnExecutionPolicy/baselin], expect: {outcome: accept}",
            "there is no",
        ),
        (
            "run: support/triage, remove: [AgentRun/support/triage], expect: {outcome: reject}",
            "the run to evaluate",
        ),
        (
            "run: support/triage, patch: {Agent/support/nobody: {}}, expect: {outcome: accept}",
            "there is no",
        ),
        (
            "run: support/triage, patch: {run: {spec: {modle: {}}}}, expect: {outcome: accept}",
            "`spec.modle`",
        ),
        (
            "run: support/triage, patch: {run: {metadata: {name: x}}}, expect: {outcome: reject}",
            "another object",
        ),
        (
            "run: support/triage, patch: {run: {spec: {agentRef: 5}}}, expect: {outcome: reject}",
            "`spec.agentRef`",
        ),
    ] {
        only(&workdir, &[&format!("{{name: a, {members}}}")], "")
            .fails_with(&[message, "cases.yaml:4"]);
    }
    workdir.edit("policies/tests/premium.yaml", "PolicyTest", "PolicyTests");
    workdir.run("test policies").fails_with(&["premium.yaml:2"]);
    workdir.triage("policies").standard_decision();
}

#[test]
fn a_case_has_its_own_objects_and_no_other_sees_them() {
    let strict = "{apiVersion: sympozium.ai/v1alpha1, kind: CellnExecutionPolicy, metadata: {name: freeze}, spec: {namespaceSelector: {}}}";
    let cases = [
        &format!(
            "{{name: frozen, run: support/triage, objects: [{strict}], expect: {{outcome: reject}}}}"
        ),
        "{name: keyless, run: support/triage, remove: [Secret/support/acme-key], expect: {findings: [secret-missing]}}",
        "{name: as it is, run: support/triage, expect: {outcome: accept}}",
    ];
    let workdir = Workdir::new();
    assert_eq!(only(&workdir, &cases, "--format json").exits(0).lines().len(), 3);
    assert_eq!(
        only(&workdir, &cases, "--format json --filter key").exits(0).json()["name"],
        "keyless"
    );
}

#[test]
fn coverage_lists_what_no_case_depends_on() {
    let workdir = Workdir::new();
    let case =
        "{name: a, run: support/triage, expect: {decision: {budget: {runCap: {requests: 20}}}}}";
    let lines = only(&workdir, &[case], "--coverage --format json").exits(0).lines();
    let standard = lines.iter().filter_map(|line| {
        line["message"]
            .as_str()?
            .strip_prefix("no case depends on ")?
            .strip_suffix(" of policy `tier-standard`")
    });
    // The policy's `maxTurns` counts as covered, because it is 1 and the case fails with 0.
    assert_eq!(
        Vec::from_iter(standard),
        [
            "tool word-count",
            "ceiling maxOutputTokens",
            "ceiling maxParentLeaseSeconds",
            "ceiling maxTurnSeconds"
        ]
    );
    only(&workdir, &[case], "--coverage --strict").exits(1);
    assert!(
        only(&workdir, &[case], "--coverage --strict --format junit")
            .stdout
            .contains("<failure message=\"no case depends")
    );
}

#[test]
fn a_case_does_not_pass_on_a_refusal_that_it_did_not_mean() {
    let workdir = Workdir::new();
    for (tool, expect, status) in [
        ("save-note", "warnings: []", 1),
        ("save-noet", "outcome: reject", 1),
        ("save-noet", "reason: AUTH_TOOL_UNKNOWN", 1),
        ("save-noet", "findings: [tool-missing, tool-not-in-policy, tool-not-in-policy]", 0),
        ("save-note", "reason: AUTH_TOOL_UNKNOWN", 0),
    ] {
        let patch = format!(
            "{{run: {{spec: {{cellnSelection: {{clusterToolRefs: [{{name: {tool}, revision: r1}}]}}}}}}}}"
        );
        only(
            &workdir,
            &[&format!("{{name: a, run: support/triage, patch: {patch}, expect: {{{expect}}}}}")],
            "",
        )
        .exits(status);
    }
}

#[test]
fn each_of_many_cases_gets_its_own_verdict() {
    let case = |seconds| {
        let expect = format!(
            "{{decision: {{budget: {{turnDeadlineUnix: {}}}}}}}",
            1_000_000_001 + seconds % 59
        );
        format!(
            "{{name: c{seconds}, run: support/triage, patch: {{run: {{spec: {{timeout: {}s}}}}}}, expect: {expect}}}",
            1 + seconds % 59
        )
    };
    let cases = Vec::from_iter((0..500).map(case));
    let lines =
        only(&Workdir::new(), &Vec::from_iter(cases.iter().map(String::as_str)), "--format json")
            .exits(0)
            .lines();
    assert_eq!(lines.len(), 500);
}

#[test]
fn every_case_sees_its_files_objects() {
    let object = |kind, name, spec| {
        format!(
            "{{apiVersion: sympozium.ai/v1alpha1, kind: {kind}, metadata: {{name: {name}, namespace: new}}, spec: {spec}}}"
        )
    };
    let run = "{agentRef: a, backend: celln, task: t, cellnSelection: {toolRefs: []}}";
    let objects = [
        "{apiVersion: v1, kind: Namespace, metadata: {name: new}}".into(),
        object("AgentRun", "one", run),
        object("AgentRun", "two", run),
        object("Agent", "a", "{runtimeRef: gone}"),
        object("CellnExecutionPolicy", "typo", "{namespaceSelector: {matchLabels: {a: '?'}}}"),
    ];
    let cases = ["one", "two"].map(|run| {
        format!("{{name: {run}, run: new/{run}, expect: {{findings: [runtime-missing, selector-invalid]}}}}")
    });
    let workdir = Workdir::new();
    workdir.write(
        "cases.yaml",
        format!(
            "{{apiVersion: celln-authz/v1, kind: PolicyTest, objects: [{}], cases: [{}]}}",
            objects.join(","),
            cases.join(",")
        ),
    );
    assert_eq!(workdir.run("test cases.yaml --format json").exits(0).lines().len(), 2);
    workdir.run("test cases.yaml --coverage --strict").fails_with(&["no policy to cover"]);
    workdir.edit("cases.yaml", "agentRef: a", "agentRef: 5");
    workdir.run("test cases.yaml --filter two").fails_with(&["`spec.agentRef`", "new/one"]);
}

#[test]
fn coverage_counts_what_keeps_a_refusal_to_its_findings() {
    let patch = "{run: {spec: {model: {model: acme-large}}}}";
    let case = format!(
        "{{name: a, run: support/triage, patch: {patch}, expect: {{findings: [route-not-in-policy]}}}}"
    );
    let report = only(&Workdir::new(), &[&case], "--coverage").exits(0).stdout;
    assert!(report.contains("on tool word-count of policy `baseline`"), "{report}");
    assert!(!report.contains("on tool web-fetch of policy `baseline`"), "{report}");
}
