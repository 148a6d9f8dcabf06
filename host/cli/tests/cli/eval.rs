use celln_authz_testing::items;
use serde_json::json;

use crate::*;

#[test]
fn the_example_platform_has_one_accepted_run_of_each_class() {
    let lines = Workdir::new().run("eval policies --format json").exits(0).lines();
    let summary: Vec<_> = lines
        .iter()
        .map(|line| {
            json!([
                line["run"],
                line["decision"]["lifecycle"],
                line["decision"]["route"]["model"],
                line["warnings"]
            ])
        })
        .collect();
    assert_eq!(
        summary,
        [
            json!(["research/survey", "enduring-initial", "acme-large", []]),
            json!(["support/count-words", "one-shot", "", []]),
            json!(["support/triage", "one-shot", "acme-small", []]),
        ]
    );
    let limits = json!({"timeoutMillis": 120000, "memoryBytes": 134217728, "taskBytes": 2048, "outputBytes": 32768, "workspace": "none"});
    assert_eq!(lines[2]["runtimeLimits"], limits);
}

#[test]
fn text_for_every_example() {
    insta::assert_snapshot!(
        Workdir::new().run(&format!("eval policies examples/refused --now {NOW}")).exits(1).stdout
    );
}

#[test]
fn a_tool_that_two_policies_omit_points_at_both() {
    let workdir = Workdir::new();
    workdir.edit(
        "policies/platform/baseline.yaml",
        "    - ref: {name: save-note, revision: r1}\n",
        "",
    );
    let line =
        workdir.run("eval policies examples --run support/overreach --format json").exits(1).json();
    assert_eq!(
        (&line["outcome"], &line["reason"], line.get("decision")),
        (&json!("reject"), &json!("AUTH_TOOL_UNKNOWN"), None)
    );
    for (finding, file) in items(&line["findings"])
        .zip(["policies/platform/baseline.yaml", "policies/platform/tiers.yaml"])
    {
        let place = json!(["tool-not-in-policy", file, workdir.line_of(file, "  tools:"), 3]);
        assert_eq!(
            json!([finding["code"], finding["file"], finding["line"], finding["column"]]),
            place
        );
        assert!(
            finding["message"].to_string().contains("save-note")
                && finding["help"].to_string().contains("name: save-note")
        );
    }
    assert_eq!(line["findings"][2]["code"], "route-not-in-policy");
}

#[test]
fn what_the_host_would_refuse_is_a_warning() {
    let workdir = Workdir::new();
    workdir.edit("policies/teams/research.yaml", "maxOutputTokens: 60000", "maxOutputTokens: 4096");
    let warning = &workdir.run("eval policies --run research/survey --format json").exits(0).json()
        ["warnings"][0];
    assert_eq!(warning["code"], "host-needs-larger-turn-cap");
    assert_eq!(warning["line"], workdir.line_of("policies/teams/research.yaml", "4096"));
    assert!(
        workdir
            .run("eval policies")
            .exits(0)
            .stdout
            .contains("warning[host-needs-larger-turn-cap]")
    );
}

#[test]
fn the_request_comes_from_the_flags() {
    let workdir = Workdir::new();
    let given = format!("blake3:{}", "a".repeat(64));
    let lines = workdir.run(&format!("eval policies --now 2026-09-21T16:13:20+02:00 --cluster-id eu-1 --incarnation {given} --format json")).exits(0).lines();
    let decision = &lines[0]["decision"];
    assert_eq!(
        json!([
            decision["clusterId"],
            decision["windows"]["issuedAt"],
            decision["parent"]["incarnation"]
        ]),
        json!(["eu-1", 1_790_000_000, given])
    );
    assert_eq!(lines[2]["decision"]["parent"], json!(null));
    workdir.run("eval policies --now 2026-09-21").fails_with(&["RFC 3339"]);
}

#[test]
fn no_run_to_evaluate_is_no_answer() {
    let workdir = Workdir::new();
    workdir.run("eval policies/platform").fails_with(&["no AgentRun", "3 CellnExecutionPolicy"]);
    workdir
        .run("eval policies --run support/absent")
        .fails_with(&["support/absent", "support/triage"]);
}

#[test]
fn only_one_accepted_decision_is_saved() {
    let workdir = Workdir::new();
    assert!(workdir.run("eval policies --decision-out d.json").exits(2).stderr.contains("--run"));
    workdir.run("eval policies examples --run support/overreach --decision-out d.json").exits(1);
    assert!(!workdir.path("d.json").exists());
    let decision = workdir.triage("policies --decision-out d.json").standard_decision();
    assert_eq!(workdir.read("d.json"), decision.to_string());
}

#[test]
fn text_from_the_files_cannot_drive_the_terminal() {
    let workdir = Workdir::new();
    workdir.edit(
        "policies/teams/support.yaml",
        "name: triage",
        r#"name: "tri\e[2J\u009b\u202eage""#,
    );
    workdir.edit(
        "policies/teams/support.yaml",
        "name: word-count",
        r#"name: "word\e]0;x\a\ncount""#,
    );
    workdir.copy(&workdir.path("examples/refused/marathon.yaml"), "policies/\u{1b}[31m.yaml");
    let output = workdir.command("eval policies").env("CLICOLOR_FORCE", "1").output().unwrap();
    let text = String::from_utf8(output.stdout).unwrap();
    assert!(text.contains("\u{1b}[1m"), "colour was forced");
    for raw in ["\u{1b}[2J", "\u{1b}]", "\u{1b}[31m.yaml", "\u{9b}", "\u{202e}", "\u{7}"] {
        assert!(!text.contains(raw), "{raw:?}");
    }
    assert!(text.contains(r"tri\u{1b}[2J\u{9b}\u{202e}age") && text.contains(r"\u{1b}[31m.yaml"));
    assert!(!workdir.run("eval policies").stdout.contains('\u{1b}'));
}

#[test]
fn an_excerpt_hides_prompts_and_passwords() {
    let workdir = Workdir::new();
    let file = "policies/teams/support.yaml";
    workdir.edit(file, "https://llm", "https://user:marker@llm");
    workdir.edit(
        file,
        "task: Find",
        &format!("env: {{TOKEN: marker}}\n  task: {}", "marker ".repeat(400)),
    );
    workdir.edit(
        file,
        "acme, model: acme-small}",
        "acme, model: acme-large, providerHeaders: {a: marker}, thinking: high}",
    );
    let run = workdir.run("eval policies --run support/triage").exits(1);
    assert!(run.stdout.contains("6 blockers") && !run.stdout.contains("marker"), "{}", run.stdout);
}

#[test]
fn a_missing_object_that_is_in_another_namespace_says_so() {
    let workdir = Workdir::new();
    workdir.edit(
        "policies/teams/support.yaml",
        "  name: assistant\n  namespace: support\n",
        "  name: assistant\n",
    );
    assert!(
        workdir.triage("policies").exits(1).json()["findings"][0]["help"]
            .to_string()
            .contains("There is one in `default`")
    );
}

#[test]
fn a_saved_file_replaces_only_an_earlier_one() {
    let workdir = Workdir::new();
    workdir.run("keygen --kid k --out key.pem").exits(0);
    for file in ["examples/refused/overreach.yaml", "key.pem"] {
        let before = workdir.read(file);
        workdir.triage(&format!("--decision-out {file} policies")).exits(2);
        workdir.run(&format!("component export {file}")).fails_with(&["not replaced"]);
        assert_eq!(workdir.read(file), before);
    }
    workdir.write("d.json", "");
    for cluster in ["first", "second"] {
        workdir.triage(&format!("--decision-out d.json --cluster-id {cluster} policies")).exits(0);
        assert!(workdir.read("d.json").contains(cluster));
        workdir.run("component export c.wasm").exits(0);
    }
}

#[test]
fn nothing_private_is_quoted_however_it_is_written() {
    let run = |spec: &str| {
        format!(
            "apiVersion: sympozium.ai/v1alpha1\nkind: AgentRun\nmetadata: {{name: a}}\nspec:\n  {spec}\n"
        )
    };
    let test = |case: &str| {
        format!(
            "{{apiVersion: celln-authz/v1, kind: PolicyTest, cases: [{{name: a, run: support/triage, {case}}}]}}"
        )
    };
    let secret = "{apiVersion: v1, kind: Secret, metadata: {name: a}, stringData: {K: marker}}";
    for file in [
        run("task: Find the page\n    for marker customer: now"),
        run("task: |\n    a\n\tmarker"),
        run("env:\n    KEY: marker\n    KEY: marker"),
        run(r#"{"timeout" : 5, "task" : [marker]}"#),
        run("{}\nsystemprompt: marker"),
        test(&format!("objects: [{secret}], expect: {{outcome: accept}}")),
        test(
            "patch: {Secret/support/acme-key: {stringData: {K: marker}}}, expect: {outcome: accept}",
        ),
    ] {
        let workdir = Workdir::new();
        workdir.write("policies/more.yaml", &file);
        let error = workdir.run("test policies").fails_with(&["more.yaml:"]).stderr;
        assert!(!error.contains("marker"), "{file}\n{error}");
    }
    for origins in [
        "[https://u:marker@a.example]",
        "https://u:marker@a.example",
        "['https://a.example?marker']",
        "['https://u:marker?@a']",
    ] {
        let workdir = Workdir::new();
        workdir.edit("policies/platform/tiers.yaml", "[https://llm.example.com]", origins);
        let Run { stdout, stderr, .. } = workdir.run("eval policies");
        let all = stdout + &stderr;
        assert!(all.contains("endpointOrigins") && !all.contains("marker"), "{all}");
    }
}
