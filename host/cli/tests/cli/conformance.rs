use std::fs;
use std::io::Write;

use celln_authz::sha256;
use celln_authz_testing::{World, items, read_json, text};
use serde_json::{Value, json};

use crate::*;

fn with_bundle() -> Desk {
    let desk = Desk::new();
    desk.copy(&repository("fixtures"), "b");
    desk
}

/// Rewrites the checksums, as someone would who wanted an edit to pass.
fn reseal(desk: &Desk) {
    let line = |line: &str| {
        format!(
            "{}  {}\n",
            &sha256(fs::read(desk.path("b").join(&line[66..])).unwrap())[7..],
            &line[66..]
        )
    };
    let sums: String = desk.read("b/bundle/SHA256SUMS").lines().map(line).collect();
    desk.write("b/bundle/BUNDLE.sha256", sha256(&sums) + "\n");
    desk.write("b/bundle/SHA256SUMS", sums);
}

fn change_cases(desk: &Desk, name: &str, change: impl FnOnce(World) -> World) {
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(change(World(read_json(desk.path(name)))).0.to_string().as_bytes()).unwrap();
    desk.write(name, gzip.finish().unwrap());
    reseal(desk);
}

/// Each failure, as `name: message`.
fn failures(desk: &Desk, flags: &str) -> Vec<String> {
    let lines = desk.run(&format!("conformance b --format json {flags}")).exits(1).lines();
    lines
        .iter()
        .filter(|line| line["passed"] == false)
        .map(|line| format!("{}: {}", text(&line["name"]), text(&line["message"])))
        .collect()
}

#[test]
fn our_bundle_passes_built_in_and_from_its_folder() {
    let desk = with_bundle();
    let lines = desk.run("conformance --format json").exits(0).lines();
    let manifests =
        ["b/manifest.json", "b/extra/manifest.json"].map(|name| read_json(desk.path(name)));
    let names: Vec<_> = manifests
        .iter()
        .flat_map(|manifest| {
            items(&manifest["vectorNames"]).chain(items(&manifest["sequenceNames"]))
        })
        .collect();
    assert_eq!(lines.iter().map(|line| &line["name"]).collect::<Vec<_>>(), names);
    assert!(lines.contains(&json!({"name": "unknown-kid", "outcome": "reject", "reason": "AUTH_CRED_KID_UNKNOWN", "passed": true})));
    assert!(
        lines.contains(&json!({"name": "model-budget-idempotency-across-turns", "passed": true}))
    );
    assert_eq!(
        desk.run(&format!(
            "conformance b --format json --pin {}",
            desk.read("b/bundle/BUNDLE.sha256")
        ))
        .exits(0)
        .lines(),
        lines
    );

    let steps = (1..=29).filter(|step| *step != 8).map(|step| format!("step-{step:02}/"));
    for rule in steps.chain((1..=15).map(|check| format!("D{check}/"))) {
        assert!(
            lines
                .iter()
                .any(|line| text(&line["name"]).starts_with(&rule) && line["outcome"] != "accept"),
            "{rule}"
        );
    }
}

#[test]
fn one_changed_byte_names_its_file() {
    let sums = with_bundle().read("b/bundle/SHA256SUMS");
    for name in
        sums.lines().map(|line| &line[66..]).chain(["bundle/SHA256SUMS", "bundle/BUNDLE.sha256"])
    {
        let desk = with_bundle();
        let mut bytes = fs::read(desk.path("b").join(name)).unwrap();
        bytes[20] ^= 1;
        desk.write(&format!("b/{name}"), bytes);
        assert!(failures(&desk, "").iter().any(|failure| failure.contains(name)), "{name}");
    }
}

#[test]
fn a_file_added_or_removed_is_named() {
    let desk = with_bundle();
    desk.write("b/schema/.extra", "");
    fs::remove_file(desk.path("b/README.md")).unwrap();
    assert_eq!(
        failures(&desk, ""),
        [
            "schema/.extra: it is not listed in bundle/SHA256SUMS",
            "README.md: it is listed in bundle/SHA256SUMS, but is missing"
        ]
    );
}

#[test]
fn a_dropped_case_is_named_even_when_the_manifest_and_checksums_agree() {
    let desk = with_bundle();
    let pin = desk.read("b/bundle/BUNDLE.sha256");
    change_cases(&desk, "b/cases.json.gz", |cases| cases.without("/vectors/0"));
    assert_eq!(failures(&desk, ""), ["cases.json.gz: the vector `direct-one-shot` is missing"]);
    desk.edit("b/manifest.json", "\"direct-one-shot\",", "");
    reseal(&desk);
    assert_eq!(failures(&desk, ""), ["manifest.json: the vector `direct-one-shot` is missing"]);
    assert!(failures(&desk, &format!("--pin {pin}"))[0].contains(pin.trim_end()));
}

#[test]
fn other_edits_to_the_cases_fail() {
    let first_request = |cases: &World| {
        format!("/decisions/{}/requestCanonical", text(cases.get("/vectors/0/decisionRef")))
    };
    type Edit<'a> = &'a dyn Fn(World) -> World;
    let edits: [(&str, Edit<'_>, &str); 6] = [
        (
            "b/cases.json.gz",
            &|cases| cases.with("/vectors/1/name", "direct-one-shot"),
            "is repeated",
        ),
        ("b/cases.json.gz", &|cases| cases.with("/sequences", json!([])), "sequence `model-budget"),
        (
            "b/extra/cases.json.gz",
            &|cases| cases.without("/vectors/0"),
            "`step-01/credential-empty` is missing",
        ),
        (
            "b/cases.json.gz",
            &|cases| cases.with("/vectors/8/expect/reason", "AUTH_TIME_EXPIRED"),
            "request-content-changed: expected AUTH_TIME_EXPIRED",
        ),
        (
            "b/cases.json.gz",
            &|cases| cases.with("/sequences/0/actions/2/expect", "accept"),
            "action 3: expected accept, but got recover",
        ),
        (
            "b/cases.json.gz",
            &|cases| cases.clone().with(&first_request(&cases), "{}"),
            "`requestCanonical`",
        ),
    ];
    for (name, edit, message) in edits {
        let desk = with_bundle();
        change_cases(&desk, name, edit);
        assert!(failures(&desk, "")[0].contains(message), "{message}");
    }
}

#[test]
fn a_cases_file_runs_alone_and_reports_the_components_answer() {
    let desk = with_bundle();
    let cases = World(read_json(desk.path("b/cases.json.gz"))).with("/sequences", Value::Null);
    let vector = World(cases.get("/vectors/0").clone()).with("/expect/outcome", "reject").0;
    let run = |vectors: Value| {
        desk.pipe(
            cases.clone().with("/vectors", vectors).0.to_string(),
            "conformance --cases - --jwks b/signing/test-jwks.json --format json",
        )
    };
    let line = run(json!([vector])).exits(1).json();
    assert_eq!((&line["outcome"], &line["passed"]), (&json!("accept"), &json!(false)));
    run(json!([])).fails_with(&["no cases"]);
}
