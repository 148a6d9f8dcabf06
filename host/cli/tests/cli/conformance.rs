use std::fs;
use std::io::Write;

use celln_authz::sha256;
use celln_authz_testing::{World, items, read_json, text};
use serde_json::{Value, json};

use crate::*;

fn with_bundle() -> Workdir {
    let workdir = Workdir::new();
    workdir.copy(&repository("fixtures"), "b");
    workdir
}

/// Rewrites the checksums, as someone would who wanted an edit to pass unnoticed.
fn reseal(workdir: &Workdir) {
    let line = |line: &str| {
        format!(
            "{}  {}\n",
            &sha256(fs::read(workdir.path("b").join(&line[66..])).unwrap())[7..],
            &line[66..]
        )
    };
    let sums: String = workdir.read("b/bundle/SHA256SUMS").lines().map(line).collect();
    workdir.write("b/bundle/BUNDLE.sha256", sha256(&sums) + "\n");
    workdir.write("b/bundle/SHA256SUMS", sums);
}

fn change_cases(workdir: &Workdir, name: &str, change: impl FnOnce(World) -> World) {
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(change(World(read_json(workdir.path(name)))).0.to_string().as_bytes()).unwrap();
    workdir.write(name, gzip.finish().unwrap());
    reseal(workdir);
}

/// Runs the bundle, and returns each failure as `name: message`.
fn failures(workdir: &Workdir, flags: &str) -> Vec<String> {
    let lines = workdir.run(&format!("conformance b --format json {flags}")).exits(1).lines();
    lines
        .iter()
        .filter(|line| line["passed"] == false)
        .map(|line| format!("{}: {}", text(&line["name"]), text(&line["message"])))
        .collect()
}

#[test]
fn our_bundle_passes_built_in_and_from_its_folder() {
    let workdir = with_bundle();
    let lines = workdir.run("conformance --format json").exits(0).lines();
    let manifests =
        ["b/manifest.json", "b/extra/manifest.json"].map(|name| read_json(workdir.path(name)));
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
        workdir
            .run(&format!(
                "conformance b --format json --pin {}",
                workdir.read("b/bundle/BUNDLE.sha256")
            ))
            .exits(0)
            .lines(),
        lines
    );

    // The contract has 28 groups of checks on a credential and 15 on a decision, and each must refuse some vector.
    let refused = lines.iter().filter(|line| line["outcome"] != "accept");
    let groups = std::collections::BTreeSet::from_iter(refused.filter_map(|line| {
        let mut parts = text(&line["name"]).split('/');
        parts.next().zip(parts.next())
    }));
    let count = |subject| groups.iter().filter(|(own, _)| *own == subject).count();
    assert_eq!([count("verify"), count("decision")], [28, 15]);
}

#[test]
fn one_changed_byte_names_its_file() {
    let sums = with_bundle().read("b/bundle/SHA256SUMS");
    for name in
        sums.lines().map(|line| &line[66..]).chain(["bundle/SHA256SUMS", "bundle/BUNDLE.sha256"])
    {
        let workdir = with_bundle();
        let mut bytes = fs::read(workdir.path("b").join(name)).unwrap();
        bytes[20] ^= 1;
        workdir.write(&format!("b/{name}"), bytes);
        assert!(failures(&workdir, "").iter().any(|failure| failure.contains(name)), "{name}");
    }
}

#[test]
fn a_file_added_or_removed_is_named() {
    let workdir = with_bundle();
    workdir.write("b/schema/.extra", "");
    fs::remove_file(workdir.path("b/README.md")).unwrap();
    assert_eq!(
        failures(&workdir, ""),
        [
            "schema/.extra: it is not listed in bundle/SHA256SUMS",
            "README.md: it is listed in bundle/SHA256SUMS, but is missing"
        ]
    );
}

#[test]
fn a_dropped_case_is_named_even_when_the_manifest_and_checksums_agree() {
    let workdir = with_bundle();
    let pin = workdir.read("b/bundle/BUNDLE.sha256");
    change_cases(&workdir, "b/cases.json.gz", |cases| cases.without("/vectors/0"));
    assert_eq!(failures(&workdir, ""), ["cases.json.gz: the vector `direct-one-shot` is missing"]);
    workdir.edit("b/manifest.json", "\"direct-one-shot\",", "");
    reseal(&workdir);
    assert_eq!(failures(&workdir, ""), ["manifest.json: the vector `direct-one-shot` is missing"]);
    assert!(failures(&workdir, &format!("--pin {pin}"))[0].contains(pin.trim_end()));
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
            "`verify/sizes/credential-empty` is missing",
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
        let workdir = with_bundle();
        change_cases(&workdir, name, edit);
        assert!(failures(&workdir, "")[0].contains(message), "{message}");
    }
}

#[test]
fn a_cases_file_runs_alone_and_reports_the_components_answer() {
    let workdir = with_bundle();
    let cases = World(read_json(workdir.path("b/cases.json.gz"))).with("/sequences", Value::Null);
    let vector = World(cases.get("/vectors/0").clone()).with("/expect/outcome", "reject").0;
    let run = |vectors: Value| {
        workdir.pipe(
            cases.clone().with("/vectors", vectors).0.to_string(),
            "conformance --cases - --jwks b/signing/test-jwks.json --format json",
        )
    };
    let line = run(json!([vector])).exits(1).json();
    assert_eq!((&line["outcome"], &line["passed"]), (&json!("accept"), &json!(false)));
    run(json!([])).fails_with(&["no cases"]);
}
