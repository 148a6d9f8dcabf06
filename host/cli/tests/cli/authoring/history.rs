use serde_json::json;

use super::*;
use crate::*;

/// Records `support/triage` three times and `research`'s runs once, as `ledger export` would print them.
fn workdir_with_history() -> Workdir {
    let workdir = Workdir::new();
    workdir.copy(&workdir.path("policies"), "before");
    let mut lines = String::new();
    for line in workdir.run("eval policies --format json").exits(0).lines() {
        if line["decision"]["route"]["provider"] != "none" {
            let times = if line["run"] == "support/triage" { 3 } else { 1 };
            lines += &format!("{}\n", json!({"decision": line["decision"]})).repeat(times);
        }
    }
    workdir.write("runs", lines);
    workdir
}

fn history(workdir: &Workdir) -> Value {
    workdir.run("diff before policies --history runs --format json").exits(0).json()["history"]
        .take()
}

#[test]
fn it_counts_refused_and_reduced_runs_and_says_why() {
    for (old, new, effect, why) in [
        (
            "maxOutputTokens: 16000",
            "maxOutputTokens: 8000",
            "reduced",
            "maxOutputTokens is cut to 8000",
        ),
        ("maxTurnSeconds: 60", "maxTurnSeconds: 30", "reduced", "maxTurnSeconds is cut to 30"),
        (
            "maxRequests: 2",
            "maxRequests: 1",
            "reduced",
            "https.maxRequests of tool web-fetch is cut to 1",
        ),
        (
            "[direct-one-shot, harness-one-shot]",
            "[direct-one-shot]",
            "refused",
            "lifecycle-not-in-policy",
        ),
        (
            "models: [acme-small]",
            "models: [acme-tiny]",
            "refused",
            "route-not-in-policy for acme-small in policy tier-standard",
        ),
    ] {
        let workdir = workdir_with_history();
        workdir.edit(TIERS, old, new);
        let history = history(&workdir);
        let other = if effect == "refused" { "reduced" } else { "refused" };
        assert_eq!([&history["runs"], &history[effect], &history[other]], [4, 3, 0], "{new}");
        assert_eq!(history["namespaces"][0]["namespace"], "support");
        assert_eq!(history["affected"][2]["run"], "support/triage");
        assert!(history["affected"][0]["why"].as_str().unwrap().contains(why), "{history}");
    }
}

#[test]
fn an_enduring_run_is_refused_only_if_it_asked_for_more_than_is_left() {
    let workdir = workdir_with_history();
    let asked = workdir
        .read("runs")
        .lines()
        .map(|line| line.parse::<Value>().unwrap()["decision"]["budget"]["maxTurns"].as_u64())
        .max();
    let asked = asked.flatten().unwrap();
    workdir.edit(TIERS, "maxTurns: 20", &format!("maxTurns: {asked}"));
    assert_eq!(history(&workdir)["refused"], 0);
    workdir.edit(TIERS, &format!("maxTurns: {asked}"), &format!("maxTurns: {}", asked - 1));
    insta::assert_snapshot!(
        workdir
            .run("diff before policies --history runs")
            .stdout
            .split("\n\n")
            .find(|part| part.starts_with("history"))
            .unwrap()
    );
}

#[test]
fn it_says_what_it_cannot_judge_and_refuses_what_is_no_history() {
    let workdir = workdir_with_history();
    let runs = workdir.read("runs");
    workdir.write(
        "runs",
        format!("\u{feff}{}\n", runs.replace("\"support\"", "\"gone\"").replace('\n', "\r\n")),
    );
    let history = history(&workdir);
    assert_eq!([&history["runs"], &history["unjudged"]], [4, 3]);
    assert!(history["cannotJudge"][0].as_str().unwrap().starts_with("3 runs in namespaces"));

    workdir
        .pipe(format!("{runs}{{\"decision\": \"sk-secret\"}}"), "diff before policies --history -")
        .fails_with(&["line 5 of `-`"]);
    assert!(
        !workdir
            .pipe("{\"decision\": \"sk-secret\"}", "lint policies --history -")
            .exits(2)
            .stderr
            .contains("sk-secret")
    );
    workdir.pipe("", "lint policies --history -").fails_with(&["holds no run"]);
    workdir.run("lint - --history -").fails_with(&["only one file"]);
}

#[test]
fn lint_lists_what_no_run_used() {
    let workdir = workdir_with_history();
    let triage =
        workdir.read("runs").lines().find(|line| line.contains("triage")).unwrap().to_owned();
    let messages = |run: Run| {
        Vec::from_iter(
            run.lines().iter().map(|line| format!("{}: {}", line["code"], line["message"])),
        )
    };
    let found =
        messages(workdir.pipe(&*triage, "lint policies --history - --format json").exits(0));
    insta::assert_snapshot!(found.join("\n"));

    let elsewhere = triage.replace("support", "other").replace("baseline+tier-standard", "another");
    workdir.pipe(elsewhere, "lint policies --history -").fails_with(&["no run in the history"]);

    let allow =
        "  name: baseline\n  annotations: {celln-authz/allow: 'tool-unused, route-unused'}\n";
    workdir.edit(BASELINE, "  name: baseline\n", allow);
    let left =
        messages(workdir.pipe(triage, "lint policies --history - --strict --format json").exits(1));
    assert_eq!(
        left,
        Vec::from_iter(found.into_iter().filter(|message| !message.contains("baseline")))
    );
}
