use serde_json::{Value, json};

use super::*;
use crate::*;

/// Returns a folder with the unchanged starter in `old`, and this edit made in `policies`.
fn edited(file: &str, old: &str, new: &str) -> Workdir {
    let workdir = Workdir::new();
    workdir.copy(&workdir.path("policies"), "old");
    workdir.edit(file, old, new);
    workdir
}

fn diff(workdir: &Workdir) -> Value {
    let run = workdir.run("diff old policies --format json");
    let line = run.json();
    run.exits((line["change"] == "wider" || line["change"] == "mixed").into());
    line
}

#[test]
fn edits_and_whose_turns_they_end() {
    let survey = json!(["research/survey"]);
    for (file, old, new, change, ends) in [
        (TIERS, "# Standard", "# Basic", "equal", json!([])),
        (BASELINE, "maxTurns: 50", "maxTurns: 60", "equal", survey.clone()),
        (TIERS, "maxModelRequests: 20\n", "maxModelRequests: 19\n", "narrower", json!([])),
        (TIERS, "memoryBytes: 134217728", "memoryBytes: 134217729", "wider", json!([])),
        (TIERS, "[docs.example.com]", "[wiki.example.com]", "mixed", json!([])),
        (CATALOGUE, "maxRequests: 8", "maxRequests: 9", "wider", survey.clone()),
        (BASELINE, "operator: In", "operator: in", "narrower", survey.clone()),
        (SUPPORT, "tier: standard", "tier: premium", "wider", json!([])),
    ] {
        let line = diff(&edited(file, old, new));
        assert_eq!(json!([line["change"], line["endsTurnsOf"]]), json!([change, ends]), "{new}");
    }
}

#[test]
fn tightening_a_selector_widens_where_it_stops_applying() {
    let line = diff(&edited(
        TIERS,
        "      example.com/tier: standard\n",
        "      example.com/tier: standard\n      audited: \"yes\"\n",
    ));
    assert_eq!(line["change"], "wider");
    let notes = line["changes"]
        .as_array()
        .unwrap()
        .iter()
        .find(|change| change["subject"] == "tool save-note@r1")
        .unwrap();
    let witness = &notes["witness"];
    assert_eq!(
        json!([notes["namespaces"], witness["before"]["reason"], witness["after"]["outcome"]]),
        json!([["support"], "AUTH_TOOL_UNKNOWN", "accept"])
    );
}

#[test]
fn a_widening_in_a_namespace_that_does_not_exist_has_a_witness_that_eval_confirms() {
    let workdir = edited(BASELINE, "[standard, premium]", "[standard, premium, trial]");
    let change = &diff(&workdir)["changes"][0];
    assert_eq!(
        json!([change["namespaces"], change["witness"]["labels"]["example.com/tier"]]),
        json!([[], "trial"])
    );
    let mut objects = change["witness"]["objects"].as_array().unwrap().clone();
    objects.push(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "witness", "labels": change["witness"]["labels"]}}));
    workdir.write(
        "witness.json",
        json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string(),
    );
    workdir.run("eval old witness.json --run witness/witness").exits(1);
    workdir.run("eval policies witness.json --run witness/witness").exits(0);
}

#[test]
fn it_says_when_it_cannot_decide() {
    let workdir = edited(TIERS, "maxModelRequests: 20\n", "maxModelRequests: 21\n");
    workdir
        .run(&format!("diff old/platform/tiers.yaml {TIERS}"))
        .fails_with(&["cannot decide", "--with"]);
    workdir.run(&format!("diff old/platform/tiers.yaml {TIERS} --with {CATALOGUE}")).exits(1);
    edited(CATALOGUE, "maxCalls: 12", "maxCalls: 16")
        .run("diff old policies")
        .fails_with(&["cannot decide", "`json`"]);
    let policy = |index| {
        format!(
            "---\n{}",
            workdir
                .read(BASELINE)
                .replace("name: baseline", &format!("name: p{index}"))
                .replace("example.com/tier", &format!("key{index}"))
        )
    };
    workdir.write("free.yaml", (0..30).map(policy).collect::<String>());
    workdir
        .run("diff old policies --with free.yaml")
        .fails_with(&["cannot decide", "100000 classes"]);
}

#[test]
fn text_and_markdown() {
    let workdir = edited(TIERS, "maxTurns: 20", "maxTurns: 25");
    workdir.edit(TIERS, "    - ref: {name: word-count, revision: r1}\n", "");
    insta::assert_snapshot!(
        ["text", "markdown"]
            .map(|format| workdir
                .run(&format!("diff old policies --format {format}"))
                .exits(1)
                .stdout)
            .join("\n")
    );
}

#[test]
fn it_says_what_its_verdict_does_not_cover() {
    for (file, old, new, caveat) in [
        (BASELINE, "operator: In", "operator: in", "new fault"),
        (CATALOGUE, "blake3:7b91", "blake3:0000", "other code"),
        (SUPPORT, "secretRef: acme-key", "secretRef: other", "not compared"),
        (SUPPORT, "tier: standard", "tier: none", "last policy"),
    ] {
        let caveats = diff(&edited(file, old, new))["caveats"].take();
        assert!(caveats[1].is_null() && caveats[0].as_str().unwrap().contains(caveat), "{caveats}");
    }
    edited(SUPPORT, "tier: standard", "tier: premium")
        .run("diff old/teams policies/teams")
        .fails_with(&["neither side has a policy"]);
}

#[test]
fn only_a_lone_star_is_every_model() {
    for models in [r#"["*", other]"#, r#"["any model\0"]"#] {
        let workdir = Workdir::new();
        workdir.edit(BASELINE, "[acme-small, acme-large]", r#"["*"]"#);
        workdir.edit(TIERS, "[acme-small]", models);
        workdir.copy(&workdir.path("policies"), "old");
        workdir.edit(TIERS, models, r#"["*"]"#);
        assert_eq!(diff(&workdir)["change"], "wider");
    }
}

#[test]
fn a_namespace_that_a_policy_selects_is_wider_when_it_is_added() {
    let workdir = edited(TIERS, "# Standard", "# Basic");
    for (tier, added, removed) in [("none", "equal", "equal"), ("premium", "wider", "narrower")] {
        let metadata = json!({"name": "new", "labels": {"example.com/tier": tier}});
        workdir.write(
            "policies/new.json",
            json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}).to_string(),
        );
        let line = diff(&workdir);
        assert_eq!(line["change"], added);
        for change in line["changes"].as_array().unwrap() {
            assert_eq!(
                json!([change["namespaces"], change["witness"]["namespaceOnlyIn"]]),
                json!([["new"], "new"])
            );
        }
        assert_eq!(
            workdir.run("diff policies old --format json").exits(0).json()["change"],
            removed
        );
    }
}
