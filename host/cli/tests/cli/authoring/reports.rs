//! Checks that hostile names stay text in every format, and that each format's own validator accepts the report.

use std::process::Command;

use serde_json::json;

use super::*;
use crate::*;

const NAME: &str = "a]]><b>&\"'`x` [l](u) {0} @all %0A,:\n::error::\r\u{1b}[31m\u{0}\u{ffff}";
const FILE: &str = "policies/a <b>&,:%0A#?é\n.yaml";

/// Returns a folder with [`NAME`] on a failing case, and on a policy that has a warning and a widening.
fn hostile() -> Workdir {
    let workdir = Workdir::new();
    let name = json!(NAME).to_string().replace('\u{ffff}', "\\uffff");
    workdir.copy(&workdir.path("policies"), "old");
    let policy = workdir
        .read(BASELINE)
        .replace("name: baseline", &format!("name: {name}"))
        .replace("[standard, premium]", "[trial]");
    let case = format!("{{name: {name}, run: support/triage, expect: {{reason: {name}}}}}");
    workdir.write(
        FILE,
        format!("{}---\n{}", policy.replace("maxTurns: 50", "maxTurns: 500"), test_file(&[&case])),
    );
    workdir.edit(FILE, "    - ref: {name: word-count, revision: r1}\n", "");
    workdir.edit(SUPPORT, "tier: standard", "tier: trial");
    workdir
}

#[test]
fn no_format_has_a_control_character_or_a_line_of_the_users() {
    let workdir = hostile();
    for command in [
        "lint policies",
        "lint policies --format github",
        "test policies",
        "test policies --format junit",
        "effective policies",
        "diff old policies",
        "diff old policies --format markdown",
    ] {
        let stdout = workdir.run(command).stdout;
        assert!(stdout.contains("::error::"), "{command} does not show the name: {stdout}");
        assert!(
            !stdout.contains(|character: char| character == '\u{ffff}'
                || (character.is_control() && character != '\n')),
            "{command}"
        );
        assert!(!stdout.lines().any(|line| line.trim_start().starts_with("::error")), "{command}");
    }
    assert_eq!(workdir.run("test policies --format json").lines()[0]["name"], NAME);
    workdir.run("eval policies --format junit").fails_with(&["only `test`"]);
}

#[test]
fn an_annotation_is_one_line_with_its_file_encoded() {
    let stdout = hostile().run("lint policies --format github").exits(0).stdout;
    assert!(
        stdout.starts_with("::warning file=policies/a <b>&%2C%3A%250A#?é\\n.yaml,line="),
        "{stdout}"
    );
    assert!(
        stdout.lines().count() == 1
            && stdout.contains("@all %250A")
            && stdout.contains("%0Ahelp: "),
        "{stdout}"
    );
}

#[test]
fn markdown_renders_a_name_as_code_and_nothing_else() {
    use pulldown_cmark::{Event, Options, Parser, Tag};
    let workdir = hostile();
    let markdown = workdir.run("diff old policies --format markdown").exits(1).stdout;
    let events = Vec::from_iter(Parser::new_ext(&markdown, Options::all()));
    assert!(
        events.contains(&Event::Code(celln_authz::Escaped(NAME).to_string().into())),
        "{markdown}"
    );
    assert!(!events.iter().any(|event| matches!(
        event,
        Event::Html(_) | Event::InlineHtml(_) | Event::Start(Tag::Link { .. })
    )));
}

#[test]
#[ignore = "needs xmllint and JUNIT_XSD"]
fn junit_is_valid() {
    let workdir = hostile();
    workdir.write("report.xml", workdir.run("test policies --format junit").exits(1).stdout);
    let xmllint = |arguments: &[&str]| {
        Command::new("xmllint")
            .arg("--nonet")
            .args(arguments)
            .arg(workdir.path("report.xml"))
            .output()
            .unwrap()
    };
    let validated = xmllint(&["--noout", "--schema", &std::env::var("JUNIT_XSD").unwrap()]);
    assert!(validated.status.success(), "{validated:?}");
    let name = xmllint(&["--xpath", "string(//testcase[failure]/@name)"]).stdout;
    assert_eq!(String::from_utf8(name).unwrap().trim_end(), celln_authz::Escaped(NAME).to_string());
}

#[test]
#[ignore = "needs SARIF_MULTITOOL"]
fn sarif_is_valid() {
    let workdir = hostile();
    workdir.edit(TIERS, "operation: write", "operation: append");
    workdir.write("report.sarif", workdir.run("lint policies --format sarif").exits(1).stdout);
    let mut multitool = Command::new(std::env::var("SARIF_MULTITOOL").unwrap());
    multitool.current_dir(workdir.path("")).env("DOTNET_SYSTEM_GLOBALIZATION_INVARIANT", "1");
    multitool.args(["validate", "report.sarif", "--output", "verdict.sarif"]).output().unwrap();
    let verdict: serde_json::Value = workdir.read("verdict.sarif").parse().unwrap();
    let rules =
        celln_authz_testing::items(&verdict["runs"][0]["results"]).map(|result| &result["ruleId"]);
    // The tool says nothing about a file that it cannot read, so one result shows that it read ours. This rule only
    // advises giving our tool a home page.
    assert_eq!(Vec::from_iter(rules), ["SARIF2005"]);
}

#[test]
fn a_file_that_cannot_be_read_is_annotated_too() {
    let workdir = Workdir::new();
    workdir.edit(BASELINE, "kind: CellnExecutionPolicy", "kind: CellnExecutionPolcy");
    assert!(
        workdir
            .run("lint policies --format github")
            .exits(2)
            .stdout
            .starts_with(&format!("::error file={BASELINE},line=4,"))
    );
}
