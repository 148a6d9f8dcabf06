use celln_authz_testing::text;

use super::*;
use crate::*;

/// Returns the namespaces that can, and then the tier of each class of namespace that could.
fn who_can(workdir: &Workdir, question: &str) -> String {
    let lines = workdir.run(&format!("who-can policies {question} --format json")).exits(0).lines();
    let names = lines
        .iter()
        .map(|line| text(line.get("namespace").unwrap_or(&line["labels"]["example.com/tier"])));
    Vec::from_iter(names).join(" ")
}

#[test]
fn it_lists_namespaces_and_then_labels() {
    let workdir = Workdir::new();
    let all = "research support standard premium";
    for (question, expected) in [
        ("--tool save-note", "research premium"),
        ("--tool word-count", all),
        ("--model acme-large", "research premium"),
        ("--model other", ""),
        ("--origin HTTPS://LLM.example.com:443/v1", all),
        ("--origin http://llm.example.com", ""),
        ("--host Wiki.example.com", "research premium"),
        ("--host a.example", ""),
    ] {
        let [found, expected] = [&*who_can(&workdir, question), expected]
            .map(|names| std::collections::BTreeSet::from_iter(names.split(' ').map(String::from)));
        assert_eq!(found, expected, "{question}");
    }
    let line = workdir.run("who-can policies --tool save-note --format json").lines().remove(0);
    assert_eq!(line["namespace"], "research");
    assert_eq!(line["through"][1]["line"], workdir.line_of(TIERS, "name: save-note"));
    workdir.run("who-can policies --tool save-notes").fails_with(&["no tool `save-notes`"]);
    workdir.run("who-can policies --origin llm.example.com").fails_with(&["https://"]);
}

#[test]
fn wildcards_count() {
    let workdir = Workdir::new();
    for file in [BASELINE, TIERS] {
        workdir.write(file, workdir.read(file).replace("[acme-small, acme-large]", "['*']"));
    }
    assert_eq!(who_can(&workdir, "--model other"), "research premium");
}
