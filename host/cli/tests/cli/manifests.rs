//! Checks that manifests are read as kubectl reads them, and filled in as the API server would fill them in.

use celln_authz_testing::{World, items};
use serde_json::{Value, json};

use crate::*;

const TIERS: &str = "policies/platform/tiers.yaml";
const TEAM: &str = "policies/teams/support.yaml";

/// Returns the test world's objects as a cluster dump, with its Secret.
fn dump() -> Vec<Value> {
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "key", "namespace": "team", "uid": "key-uid"}, "data": {"KEY": "marker"}});
    let world = World::default().with("/run/spec/task", "\u{1f600}/").with("/run/status/cost", 0.5);
    world.named_objects().map(|(_, object)| object.clone()).chain([secret]).collect()
}

fn list(objects: &[Value]) -> Value {
    json!({"apiVersion": "v1", "kind": "List", "metadata": {"resourceVersion": ""}, "items": objects})
}

fn eval(workdir: &Workdir, stdin: impl ToString, flags: &str) -> Run {
    workdir.pipe(stdin.to_string(), &format!("eval - --now {NOW} --format json {flags}"))
}

#[test]
fn lists_and_streams_of_json_give_one_answer() {
    let workdir = Workdir::new();
    let objects = dump();
    let expected = eval(&workdir, list(&objects), "--exact").exits(0).json();
    assert_eq!(
        (&expected["decision"]["policy"]["profile"], &expected["assumptions"]),
        (&json!("base+tier"), &json!([]))
    );
    assert_eq!(
        expected["decision"]["budget"]["runCap"],
        json!({"requests": 240, "outputTokens": 120000})
    );

    let typed_list = |object: &Value| {
        let item = World(object.clone()).without("/kind").without("/apiVersion").0;
        json!({"apiVersion": object["apiVersion"], "kind": format!("{}List", object["kind"].as_str().unwrap()), "items": [item]})
    };
    for text in [
        format!("{:#}", list(&objects))
            .replace("  ", "\t")
            .replace('\u{1f600}', r"\ud83d\ude00")
            .replace('/', r"\/"),
        objects.iter().map(|object| format!("{object:#}\n")).collect(),
        list(&[list(&objects[..4]), list(&objects[4..]), list(&[])]).to_string(),
        objects.iter().map(|object| format!("---\n{}\n", typed_list(object))).collect(),
    ] {
        assert_eq!(eval(&workdir, text, "").exits(0).json(), expected);
    }
    eval(&workdir, World(list(&objects)).with("/metadata/continue", "more").0, "")
        .fails_with(&["one page"]);
    eval(&workdir, json!(objects), "").fails_with(&["`List`"]);
}

#[test]
fn a_draft_beside_a_dump_counts_in_full() {
    let workdir = Workdir::new();
    let draft = World(World::default().get("/base").clone())
        .with("/metadata", json!({"name": "draft"}))
        .with("/spec/ceilings/maxOutputTokens", 999);
    workdir.write("draft.json", draft.0.to_string());
    let line = eval(&workdir, list(&dump()), "draft.json").exits(0).json();
    assert_eq!(
        (
            &line["decision"]["policy"]["profile"],
            &line["decision"]["budget"]["runCap"]["outputTokens"]
        ),
        (&json!("base+draft+tier"), &json!(999))
    );
    assert_eq!(
        items(&line["assumptions"])
            .map(|item| json!([item["code"], item["file"]]))
            .collect::<Vec<_>>(),
        [json!(["stand-in", "draft.json"])]
    );
    eval(&workdir, list(&dump()), "draft.json --exact").fails_with(&["draft.json:1:", "`uid`"]);
}

#[test]
fn a_missing_secret_is_assumed_unless_exact() {
    let workdir = Workdir::new();
    let objects = dump();
    let without_secret = list(&objects[..objects.len() - 1]);
    let line = eval(&workdir, &without_secret, "").exits(0).json();
    let uid = line["decision"]["route"]["credentialSource"]["secretUid"].as_str().unwrap();
    assert_eq!(line["assumptions"][0]["code"], "secret-assumed");
    assert!(
        line["assumptions"][0]["message"].to_string().contains("team/key")
            && line["assumptions"].to_string().contains(uid)
    );
    let line = eval(&workdir, &without_secret, "--exact").exits(1).json();
    assert_eq!(
        (&line["reason"], &line["findings"][0]["code"]),
        (&json!("AUTH_ROUTE_MISMATCH"), &json!("secret-missing"))
    );

    let deleted = World(list(&objects)).with(
        &format!("/items/{}/metadata/deletionTimestamp", objects.len() - 1),
        "2026-01-01T00:00:00Z",
    );
    assert_eq!(
        eval(&workdir, deleted.0, "").exits(1).json()["findings"][0]["code"],
        "secret-not-live"
    );
}

#[test]
fn what_the_api_server_would_fill_in_or_drop_changes_nothing() {
    let workdir = Workdir::new();
    let expected = workdir.triage("policies").standard_decision();
    workdir.edit(
        TEAM,
        "  sessionKey: triage\n",
        "  sessionKey: triage\n  mode: task\n  cleanup: delete\n  useContext: yes\n  sandbox:\n",
    );
    workdir.edit(
        TIERS,
        "  name: tier-standard\n",
        "  name: tier-standard\n  namespace: helm-release\n  creationTimestamp: null\n",
    );
    workdir.edit(TIERS, "maxOutputTokens: 16000", "maxOutputTokens: 16_000.0");
    workdir.write(TEAM, workdir.read(TEAM).replace("  namespace: support\n", ""));
    assert_eq!(workdir.triage("policies -n support").standard_decision(), expected);

    let line = workdir.run("eval policies --run default/triage --format json").exits(1).json();
    assert_eq!(
        (&line["reason"], &line["findings"][0]["message"]),
        (&json!("AUTH_POLICY_WITHDRAWN"), &json!("Namespace `default` is missing"))
    );
}

#[test]
fn a_namespace_always_has_its_name_label() {
    let workdir = Workdir::new();
    workdir.edit(TIERS, "example.com/tier: standard", "kubernetes.io/metadata.name: support");
    workdir.triage("policies").standard_decision();
    workdir.edit(
        TEAM,
        "  labels:\n",
        "  labels:\n    kubernetes.io/metadata.name: copied-from-elsewhere\n",
    );
    workdir.triage("policies").standard_decision();
}

#[test]
fn two_runs_with_one_generate_name_are_two_runs() {
    let workdir = Workdir::new();
    workdir.edit(TEAM, "  name: triage", "  generateName: job-");
    workdir.edit(TEAM, "  name: count-words", "  generateName: job-");
    let lines = workdir.run("eval policies --run support/job- --format json").exits(0).lines();
    assert!(
        lines.len() == 2
            && lines[0]["run"] != lines[1]["run"]
            && lines[0]["run"].as_str().unwrap().starts_with("support/job-")
    );
}

#[test]
fn anchors_and_merge_keys() {
    let workdir = Workdir::new();
    let expected = workdir.triage("policies").standard_decision();
    workdir.edit(TIERS, "    - ref: {name: word-count, revision: r1}\n    - ref: {name: web-fetch, revision: r1}", "    - ref: &first {name: word-count, revision: &r r1}\n    - ref: {<<: [*first, {revision: r9}], name: web-fetch}");
    assert_eq!(workdir.triage("policies").standard_decision(), expected);
    // kubectl lets the merge win here, against the YAML specification.
    workdir.edit(
        TIERS,
        "{<<: [*first, {revision: r9}], name: web-fetch}",
        "{name: web-fetch, <<: *first}",
    );
    workdir.triage("policies").fails_with(&["move `<<`"]);
}

#[test]
fn scalars_are_read_as_kubectl_reads_them() {
    let workdir = Workdir::new();
    let original = workdir.read(TEAM);
    let connection_digest = |value: &str| {
        workdir.write(
            TEAM,
            original.replace(
                "  secretRef: acme-key\n",
                &format!("  secretRef: acme-key\n  parameters:\n    v: {value}\n"),
            ),
        );
        workdir.triage("policies").standard_decision()["route"]["modelConnectionSpecSha256"].take()
    };
    // The right-hand sides are what kubectl 1.34 prints.
    for (written, json) in [
        ("[yes, Off, y, 010, 08, 0x1F, 0o17, 0b11]", "[true, false, true, 8, 8, 31, 15, 3]"),
        ("[1_000, 1.10, 4.0, 1e3, .5, +1, -0, -0x10]", "[1000, 1.1, 4, 1000, 0.5, 1, 0, -16]"),
        (
            "[1:30, 2026-01-01, 1e400, 0x, _1, 1e, ._5, =]",
            r#"["1:30", "2026-01-01", "1e400", "0x", "_1", "1e", "._5", "="]"#,
        ),
        ("[!!str 5, !custom 5, 'yes', +.5, 1.]", r#"["5", "5", "yes", 0.5, 1]"#),
    ] {
        assert_eq!(connection_digest(written), connection_digest(json), "{written}");
    }
    assert_ne!(connection_digest("yes"), connection_digest("'yes'"));
}

#[test]
fn what_the_cluster_would_refuse_is_no_answer() {
    for (file, old, new, column, advice) in [
        (TEAM, "example.com/tier: standard", "example.com/tier: on", 23, "quotes: \"on\""),
        (
            TIERS,
            "{name: save-note, revision: r1}",
            "{name: save-note, revision: 1.10}",
            40,
            "quotes: \"1.10\"",
        ),
        (TIERS, "example.com/tier: standard", "example.com/tier:  ", 7, "quotes"),
        (TIERS, "example.com/tier: standard", "on: standard", 7, "quotes"),
        (TIERS, "name: tier-standard", "name: 2026", 9, "quotes"),
        (TIERS, "maxTurns: 1\n", "maxTurns: \"1\"\n", 15, "whole number"),
        (TIERS, "maxTurns: 1\n", "maxTurns: .inf\n", 15, "JSON cannot hold"),
        (
            TIERS,
            "kind: CellnExecutionPolicy",
            "kind: cellnexecutionpolicy",
            7,
            "kind: CellnExecutionPolicy",
        ),
        (
            TIERS,
            "kind: CellnExecutionPolicy",
            "kind: CellExecutionPolicies",
            7,
            "kind: CellnExecutionPolicy",
        ),
        (
            TIERS,
            "sympozium.ai/v1alpha1",
            "sympozium.ai/v1",
            13,
            "apiVersion: sympozium.ai/v1alpha1",
        ),
        (
            TIERS,
            "sympozium.ai/v1alpha1",
            "symposium.io/v1alpha1",
            13,
            "apiVersion: sympozium.ai/v1alpha1",
        ),
        (TEAM, "kind: Namespace", "kind: NameSpace", 7, "kind: Namespace"),
        (TIERS, "  ceilings:", "ceilings:", 1, "indentation"),
        (TEAM, "  labels:", "  label:", 3, "spelling"),
    ] {
        let workdir = Workdir::new();
        let line = workdir.line_of(file, old.trim_end());
        workdir.edit(file, old, new);
        workdir.triage("policies").fails_with(&[&format!("{file}:{line}:{column}"), advice]);
    }
}

#[test]
fn what_the_rules_judge_is_a_refusal_at_its_position() {
    for (file, old, new, code) in [
        ("policies/platform/baseline.yaml", "operator: In", "operator: in", "selector-invalid"),
        (TIERS, "limits: # the same", "limit: # the same", "policy-key-unknown"),
    ] {
        let workdir = Workdir::new();
        workdir.edit(file, old, new);
        let line = workdir.triage("policies").exits(1).json();
        let finding = &line["findings"][0];
        assert_eq!(
            json!([line["reason"], finding["code"], finding["file"], finding["line"]]),
            json!(["AUTH_POLICY_CONTRACTED", code, file, workdir.line_of(file, new)])
        );
    }
}

#[test]
fn unrelated_kinds_are_passed_over() {
    let workdir = Workdir::new();
    let others = [
        ("v1", "Service"),
        ("kagent.dev/v1alpha1", "Agent"),
        ("sympozium.ai/v1alpha1", "HarnessSession"),
        ("sympozium.ai/v1alpha1", "CellnTool"),
    ];
    workdir.write(
        "policies/others.yaml",
        others
            .map(|(version, kind)| {
                format!("---\napiVersion: {version}\nkind: {kind}\ndata: {{on: .inf}}\n")
            })
            .concat(),
    );
    workdir.triage("policies").standard_decision();
}

#[test]
fn something_written_twice_shows_both_places() {
    let workdir = Workdir::new();
    workdir.write("policies/again.yaml", workdir.read(TIERS).replace("16000", "17000"));
    workdir.triage("policies").fails_with(&[
        "policies/again.yaml:5:",
        "tiers.yaml:5:",
        "defined twice",
    ]);

    let workdir = Workdir::new();
    let line = workdir.line_of(TIERS, "maxOutputTokens: 16000");
    workdir.edit(
        TIERS,
        "maxOutputTokens: 16000\n",
        "maxOutputTokens: 16000\n    \"maxOutputTokens\": 17000\n",
    );
    workdir.triage("policies").fails_with(&[
        &format!("tiers.yaml:{line}:5"),
        &format!("tiers.yaml:{}:5", line + 1),
        "written twice",
    ]);
}

#[test]
fn a_lost_or_stray_separator_cannot_drop_a_policy() {
    for (old, new, cause) in [
        ("---\n", "", "`---`"),
        ("spec:\n", "---\nspec:\n", "no `kind`"),
        ("kind:", "Kind:", "no `kind`"),
    ] {
        let workdir = Workdir::new();
        workdir.edit(TIERS, old, new);
        workdir.triage("policies").fails_with(&[TIERS, cause]);
    }
}

#[test]
fn a_secrets_data_is_never_printed() {
    let workdir = Workdir::new();
    let secret = |rest: &str| {
        format!(
            "apiVersion: v1\nkind: Secret\nmetadata: {{name: acme-key, namespace: support, annotations: {{a: marker}}}}\n{rest}"
        )
    };
    for content in [
        secret("stringData: {KEY: marker, KEY: marker}"),
        secret("stringData:\n  KEY: \"marker\n"),
        secret("stringData:\n  KEY: *marker\n"),
        secret("data:\n  KEY: marker: marker\n"),
        secret("data:\n  marker-1: a\n  marker-1: b\n"),
        secret("data: {KEY: marker}\n---\n")
            + &secret("data: {KEY: marker2}").replace("support,", "support, uid: other,"),
        secret("").replace("name: acme-key", "name: 7"),
        secret("data:\n  KEY:\n    marker: a\n    marker: b\n"),
        "{apiVersion: v1, kind: secret, data: {KEY: marker}}".into(),
        "{metadata: {name: a}, data: {KEY: marker}}".into(),
        "{apiVersion: v1, data: {KEY: marker".into(),
    ] {
        workdir.write("policies/secret.yaml", &content);
        assert!(
            !workdir.triage("policies").fails_with(&["secret.yaml:"]).stderr.contains("marker"),
            "{content}"
        );
    }
    // On one line, another object's excerpt would reach into the Secret.
    let mut objects = dump();
    let secret = objects.pop().unwrap();
    objects.splice(0..0, [json!({"apiVersion": "sympozium.ai/v1alpha1", "kind": "CellnExecutionPolicy", "metadata": {"name": "p"}}), secret]);
    let run = workdir.pipe(list(&objects).to_string(), "eval -").exits(1);
    assert!(
        run.stdout.contains("selector-invalid") && !run.stdout.contains("marker"),
        "{}",
        run.stdout
    );
}

#[test]
fn a_slip_in_a_list_or_a_kind_cannot_drop_a_policy() {
    let workdir = Workdir::new();
    let objects = dump();
    for list in [
        json!({"apiVersion": "v1", "kind": "List", "Items": objects}),
        json!({"apiVersion": "v1", "kind": "List", "metadata": {"items": objects}}),
        json!({"apiVersion": "v1", "kind": "List", "items": [], "item": objects}),
    ] {
        eval(&workdir, list, "policies").fails_with(&["`items`"]);
    }
    let misnamed = World(list(&objects)).with("/kind", "Lists").0;
    assert_eq!(
        eval(&workdir, misnamed, "").exits(0).json()["decision"]["policy"]["profile"],
        "base+tier"
    );
    workdir.edit(TIERS, "kind: CellnExecutionPolicy", "kind: TierRules");
    workdir.triage("policies").fails_with(&["kind: CellnExecutionPolicy"]);
}
