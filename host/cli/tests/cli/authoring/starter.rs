use serde_json::Value;

use super::*;
use crate::*;

#[test]
fn the_starter_is_clean_and_covered_and_replaces_nothing() {
    let workdir = Workdir::new();
    workdir.run("init new/folder").exits(0);
    for command in ["lint --strict", "test --coverage --strict", "eval"] {
        workdir.run(&format!("{command} new/folder")).exits(0);
    }
    assert_eq!(
        workdir.run("diff policies new/folder --format json").exits(0).json()["change"],
        "equal"
    );
    workdir.write("mine/tests/standard.yaml", "mine");
    workdir.run("init mine").fails_with(&["standard.yaml` exists"]);
    assert!(
        workdir.read("mine/tests/standard.yaml") == "mine"
            && !workdir.path("mine/platform").exists()
    );
}

#[test]
fn moving_any_limit_of_the_starter_by_one_fails_a_case() {
    let workdir = Workdir::new();
    let mut moved = 0;
    for file in [BASELINE, TIERS, CATALOGUE] {
        let text = workdir.read(file);
        // The tool loop's own counts are skipped, because they appear in no decision.
        for (index, line) in text.lines().enumerate().filter(|(_, line)| !line.contains("one pass"))
        {
            let Some((key, Ok(number))) =
                line.split_once(": ").map(|(key, value)| (key, value.parse::<i64>()))
            else {
                continue;
            };
            for number in [number - 1, number + 1] {
                let mut lines = Vec::from_iter(text.lines().map(String::from));
                lines[index] = format!("{key}: {number}");
                workdir.write(file, lines.join("\n"));
                assert_eq!(
                    workdir.run("test policies --format json").status,
                    1,
                    "{file}:{}: {number}",
                    index + 1
                );
                moved += 1;
            }
        }
        workdir.write(file, text);
    }
    assert!(moved > 100);
}

#[test]
fn the_schemas_take_the_starter_and_catch_a_misspelt_key() {
    let workdir = Workdir::new();
    let validator = |kind| {
        jsonschema::validator_for(
            &workdir.run(&format!("schema {kind} --format json")).exits(0).json(),
        )
        .unwrap()
    };
    let all = validator("all");
    let policy = validator("cellnexecutionpolicy");
    let documents =
        |file| -> Vec<Value> { serde_saphyr::from_multiple(&workdir.read(file)).unwrap() };
    for document in [
        BASELINE,
        TIERS,
        CATALOGUE,
        QUOTAS,
        SUPPORT,
        "policies/teams/research.yaml",
        "policies/tests/standard.yaml",
    ]
    .into_iter()
    .flat_map(documents)
    {
        all.validate(&document).unwrap();
        assert_eq!(policy.is_valid(&document), document["kind"] == "CellnExecutionPolicy");
    }
    for (file, old, new) in [
        (BASELINE, "maxTurns", "maxTurn"),
        (TIERS, "maxRequests: 2", "maxRequests: two"),
        ("policies/tests/standard.yaml", "expect", "expects"),
    ] {
        workdir.edit(file, old, new);
        assert!(!all.is_valid(&documents(file)[0]), "{new}");
    }
    let schema = workdir.run("schema CellnExecutionPolicy --format json").json();
    assert_eq!(
        schema["properties"]["spec"]["properties"]["lifecycles"]["items"]["examples"][1],
        "enduring"
    );
    workdir.run("schema Pod").fails_with(&["PolicyTest"]);
}

#[test]
fn completions_and_man_pages_know_the_commands() {
    let workdir = Workdir::new();
    assert!(workdir.run("completions bash").exits(0).stdout.contains("--coverage"));
    workdir.run("man pages").exits(0);
    assert!(
        workdir.read("pages/celln-authz.1").contains("effective")
            && workdir.read("pages/celln-authz-test.1").contains("coverage")
    );
}

#[test]
fn every_code_has_a_line_in_the_manual() {
    let workdir = Workdir::new();
    let known = workdir.run("explain --format json").exits(0).lines();
    let wit = std::fs::read_to_string(repository("wit/authz.wit")).unwrap();
    let cases = |name| {
        let body =
            wit.split_once(&format!("enum {name} {{")).unwrap().1.split_once("\n    }").unwrap().0;
        body.lines()
            .map(str::trim)
            .filter(|line| !line.starts_with("//"))
            .filter_map(|line| line.strip_suffix(','))
            .map(String::from)
    };
    let reasons = cases("reason").map(|name| {
        if name.starts_with("model-") { name } else { format!("auth-{name}") }
            .to_uppercase()
            .replace('-', "_")
    });
    for code in cases("finding-code")
        .chain(reasons)
        .chain(celln_authz_authoring::lint::WARNINGS.map(String::from))
    {
        assert_eq!(known.iter().filter(|line| line["code"] == code).count(), 1, "{code}");
    }
    assert!(workdir.run("explain auth_busy").exits(0).stdout.starts_with("AUTH_BUSY: The parent"));
    workdir.run("explain nonesuch").fails_with(&["no such code"]);
}
