use celln_authz_testing::text;

use super::*;
use crate::*;

const STANDARD: &str = "      example.com/tier: standard\n";

/// Runs `lint`, and returns each finding as `severity code`, followed by the text of its line.
fn findings(workdir: &Workdir, paths: &str) -> Vec<String> {
    let run = workdir.run(&format!("lint {paths} --format json"));
    let lines = run.lines();
    run.exits(lines.iter().any(|line| line["severity"] == "error").into());
    let show = |line: &serde_json::Value| {
        assert!(!text(&line["help"]).is_empty());
        let source = workdir.read(text(&line["file"]));
        format!(
            "{} {}: {}",
            text(&line["severity"]),
            text(&line["code"]),
            source.lines().nth(line["line"].as_u64().unwrap() as usize - 1).unwrap().trim()
        )
    };
    lines.iter().map(show).collect()
}

#[test]
fn each_fault_and_hazard_is_found_once_at_its_line() {
    let contradiction = format!(
        "{STANDARD}    matchExpressions: [{{key: example.com/tier, operator: DoesNotExist}}]\n"
    );
    let edits = [
        (BASELINE, "operator: In", "operator: in"),
        (BASELINE, "  tools:", "  tool:"),
        (TIERS, "maxTurns: 1\n", "maxTurns: 0\n"),
        (TIERS, "taskBytes: 2048", "taskBytes: 4096"),
        (TIERS, "maxRequests: 2", "maxRequests: 17"),
        (TIERS, "operation: write", "operation: append"),
        (TIERS, "[docs.example.com]", "[blog.example.com]"),
        (CATALOGUE, "lane: tool", "lane: agent"),
        (SUPPORT, "protocol: openai-chat", "protocol: openai"),
        (TIERS, STANDARD, &contradiction),
        (TIERS, "word-count, revision: r1", "word-count, revision: r2"),
        (TIERS, "word-count, revision", "wordcount, revision"),
        (BASELINE, "    - ref: {name: save-note, revision: r1}\n", ""),
        (TIERS, "[direct-one-shot, harness-one-shot]", "[direct-one-shot, harness]"),
        (
            TIERS,
            "[https://llm.example.com]",
            "[https://llm.example.com, https://llm.example.com/v1]",
        ),
        (TIERS, "models: [acme-small]", "models: [acme-tiny]"),
        (BASELINE, "[direct-one-shot, harness-one-shot, enduring]", "[enduring]"),
        (TIERS, "maxModelRequests: 200", "maxModelRequests: 19"),
        (TIERS, "[docs.example.com]", "[\"*\"]"),
        (CATALOGUE, "wiki.example.com]", "10.0.0.1]"),
        (CATALOGUE, "wiki.example.com]", "wiki.tools.svc.cluster.local]"),
        (
            SUPPORT,
            "https://llm.example.com/v1/chat/completions\n  models: [acme-small, acme-large]\n  secretRef: acme-key",
            "http://llm.example.com/v1\n  models: [a]\n  allowInsecure: true",
        ),
        (CATALOGUE, "timeoutMillis: 20000", "timeoutMillis: 40000"),
        (CATALOGUE, "[disposable-one-shot, enduring]", "[enduring]"),
        (CATALOGUE, "effects: none", "effects: none\n    egres: []"),
        (TIERS, "maxOutputTokens: 16000", "maxOutputTokens: 160"),
        (TIERS, "[docs.example.com]", "[docs.example.com, staus.example.com]"),
    ];
    let report = edits.map(|(file, old, new)| {
        let workdir = Workdir::new();
        workdir.edit(file, old, new);
        format!("{old:?} -> {new:?}\n  {}", findings(&workdir, "policies").join("\n  "))
    });
    insta::assert_snapshot!(report.join("\n"));
}

#[test]
fn part_of_a_cluster_gets_no_warning_for_what_it_lacks() {
    let workdir = Workdir::new();
    for part in [TIERS, BASELINE, CATALOGUE, "policies/teams", "policies/platform"] {
        assert_eq!(findings(&workdir, part), [""; 0], "{part}");
    }
    workdir.edit(TIERS, "maxRequests: 2", "maxRequests: 17");
    assert_eq!(findings(&workdir, TIERS), ["error tool-limits-invalid: maxRequests: 17"]);
    workdir.run("lint policies/tests").fails_with(&["nothing to lint"]);
}

#[test]
fn a_warning_is_silenced_at_its_object_and_an_error_is_not() {
    let workdir = Workdir::new();
    workdir.edit(TIERS, "[docs.example.com]", "[\"*\"]");
    workdir.run("lint policies --strict").exits(1);
    workdir.edit(
        TIERS,
        "name: tier-premium",
        "name: tier-premium\n  annotations: {celln-authz/allow: host-wildcard}",
    );
    assert_eq!(findings(&workdir, "policies").len(), 1);
    workdir.edit(
        TIERS,
        "name: tier-standard",
        "name: tier-standard\n  annotations: {celln-authz/allow: 'plain-http, host-wildcard'}",
    );
    workdir.run("lint policies --strict").exits(0);
    workdir.edit(TIERS, "plain-http", "ceiling-too-low");
    workdir.edit(TIERS, "maxTurns: 1\n", "maxTurns: 0\n");
    let found = findings(&workdir, "policies");
    assert!(
        found[0].starts_with("error ceiling-too-low")
            && found[1].starts_with("warning allow-unknown"),
        "{found:?}"
    );
}

#[test]
fn a_password_in_an_origin_or_an_endpoint_is_never_shown() {
    for origins in
        ["[https://u:MARKER@llm.example.com]", "\n        - http://u:MARKER@llm.example.com"]
    {
        let workdir = Workdir::new();
        workdir.edit(TIERS, "[https://llm.example.com]", origins);
        workdir.edit(SUPPORT, "https://llm", "http://u:MARKER@llm");
        for command in [
            "lint policies",
            "lint policies --format sarif",
            "effective policies",
            "effective policies --format json",
        ] {
            let run = workdir.run(command);
            assert!(run.status < 2 && !run.stdout.contains("MARKER"), "{}", run.stdout);
        }
    }
}

#[test]
fn a_grant_that_no_selected_namespace_gets_is_void() {
    for (selector, is_void) in [
        ("{key: kubernetes.io/metadata.name, operator: In, values: [support]}", true),
        ("{key: example.com/team, operator: Exists}", true),
        ("{key: kubernetes.io/metadata.name, operator: In, values: [support, research]}", false),
    ] {
        let workdir = Workdir::new();
        workdir.edit(SUPPORT, "  labels:\n", "  labels:\n    example.com/team: support\n");
        let standard = workdir.read(TIERS).split("---\n").next().unwrap().to_owned();
        workdir.write("policies/team.yaml", standard.replace("tier-standard", "exception"));
        workdir.edit(
            "policies/team.yaml",
            &format!("matchLabels:\n{STANDARD}"),
            &format!("matchExpressions: [{selector}]\n"),
        );
        workdir.edit(
            "policies/team.yaml",
            "  tools:\n",
            "  tools:\n    - ref: {name: save-note, revision: r1}\n",
        );
        let expected =
            is_void.then_some("warning grant-void: - ref: {name: save-note, revision: r1}");
        assert_eq!(findings(&workdir, "policies"), Vec::from_iter(expected), "{selector}");

        workdir.edit("policies/team.yaml", "    - ref: {name: save-note, revision: r1}\n", "");
        workdir.edit(
            "policies/team.yaml",
            "[docs.example.com]",
            "[docs.example.com, wiki.example.com]",
        );
        let expected = is_void
            .then_some("warning grant-void: allowHosts: [docs.example.com, wiki.example.com]");
        assert_eq!(findings(&workdir, "policies"), Vec::from_iter(expected), "{selector}");
    }
}

#[test]
fn a_connection_whose_turn_is_above_the_runs_cap_is_not_usable() {
    // The standard tier has 16,000 tokens, and a turn is sized for six requests.
    for (tokens, is_usable) in [(2666, true), (2667, false)] {
        let workdir = Workdir::new();
        let size = format!("maxOutputTokens: {tokens}");
        workdir.edit(SUPPORT, "  secretRef:", &format!("  {size}\n  secretRef:"));
        workdir.triage("policies").exits((!is_usable).into());
        let expected = (!is_usable).then(|| format!("warning connection-unusable: {size}"));
        assert_eq!(findings(&workdir, "policies"), Vec::from_iter(expected));
        let line = workdir.run("effective policies -n support --format json").json();
        assert_eq!(line["routes"].as_array().unwrap().len(), usize::from(is_usable));
        assert_eq!(line["removed"].to_string().contains("turn-cap-above-run-cap"), !is_usable);
    }
}
