use serde_json::json;

use super::*;
use crate::*;

#[test]
fn the_table_for_the_starter() {
    insta::assert_snapshot!(Workdir::new().run("effective policies").exits(0).stdout);
}

#[test]
fn json_says_what_is_left_who_set_it_and_who_removed_the_rest() {
    let workdir = Workdir::new();
    let line = workdir.run("effective policies -n support --format json").exits(0).json();
    let standard = |text| json!({"kind": "CellnExecutionPolicy", "name": "tier-standard", "file": TIERS, "line": workdir.line_of(TIERS, text)});
    assert_eq!(line["lifecycles"], json!(["direct-one-shot", "harness-one-shot"]));
    assert_eq!(
        line["ceilings"]["maxModelRequests"],
        json!({"value": 20, "setBy": [standard("maxModelRequests: 20")]})
    );
    assert_eq!(
        line["tools"][1]["limits"]["https.allowHosts"]["value"],
        json!(["docs.example.com"])
    );
    assert_eq!(line["routes"].as_array().unwrap().len(), 1);
    let mut cause = standard("  tools:");
    cause["code"] = "tool-not-in-policy".into();
    assert_eq!(line["removed"][0], json!({"kind": "tool", "name": "save-note@r1", "by": [cause]}));
}

#[test]
fn a_namespace_that_may_do_nothing_says_why() {
    let workdir = Workdir::new();
    workdir.edit(SUPPORT, "tier: standard", "tier: none");
    assert!(
        workdir
            .run("effective policies")
            .exits(0)
            .stdout
            .contains("support may do nothing: no policy selects it")
    );
    workdir.edit(
        "policies/teams/research.yaml",
        "  labels:",
        "  deletionTimestamp: \"2026-01-01T00:00:00Z\"\n  labels:",
    );
    let line = workdir.run("effective policies -n research --format json").exits(0).json();
    assert_eq!(
        json!([line["findings"][0]["code"], line["tools"]]),
        json!(["namespace-not-live", []])
    );
    let workdir = Workdir::new();
    workdir.edit(BASELINE, "operator: In", "operator: in");
    let line = workdir.run("effective policies -n research --format json").exits(0).json();
    assert_eq!(
        json!([line["findings"][0]["code"], line["lifecycles"], line["tools"]]),
        json!(["selector-invalid", [], []])
    );
    workdir.run("effective policies -n other").fails_with(&["research, support"]);
    workdir.run("effective policies/platform").fails_with(&["no Namespace"]);
    workdir.run(&format!("effective policies/teams {TIERS}")).fails_with(&["add the catalogue"]);
}
