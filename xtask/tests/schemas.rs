//! Checks the bundle's two schemas against the rules and against upstream's schemas.

use std::path::{Path, PathBuf};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use celln_authz_testing::{outside, read_json, repository, text, vectors};
use jsonschema::Validator;
use serde_json::Value;

/// Returns validators for a bundle's decision schema and claims schema.
fn schemas(bundle: &Path) -> [Validator; 2] {
    ["decision", "credential"].map(|name| {
        jsonschema::validator_for(&read_json(bundle.join(format!("schema/{name}.schema.json"))))
            .unwrap()
    })
}

/// Returns a vector's decision and claims. Either is `None` if it is not JSON.
fn documents(vector: &Value, decision: &str) -> [Option<Value>; 2] {
    let claims = vector["credential"]
        .as_str()
        .and_then(|credential| URL_SAFE_NO_PAD.decode(credential.split('.').nth(1)?).ok());
    [decision.parse().ok(), claims.and_then(|claims| serde_json::from_slice(&claims).ok())]
}

fn our_cases() -> [PathBuf; 2] {
    ["fixtures/cases.json.gz", "fixtures/extra/cases.json.gz"].map(repository)
}

#[test]
fn they_admit_what_is_accepted_and_not_what_the_schema_checks_refuse() {
    let [decisions, claims] = schemas(&repository("fixtures"));
    let mut refused = 0;
    for cases in our_cases().map(read_json) {
        for (vector, decision) in vectors(&cases) {
            let name = text(&vector["name"]);
            let [decision, claim_set] = documents(vector, decision);
            let is_valid = |schema: &Validator, document: &Option<Value>| {
                document.as_ref().is_none_or(|document| schema.is_valid(document))
            };
            if vector["expect"]["outcome"] == "accept" {
                assert!(is_valid(&decisions, &decision) && is_valid(&claims, &claim_set), "{name}");
            } else if ["decision/tool-limits/", "decision/schema/", "verify/claims-shape/"]
                .iter()
                .any(|check| name.starts_with(check))
            {
                assert!(
                    !is_valid(&decisions, &decision) || !is_valid(&claims, &claim_set),
                    "{name}"
                );
                refused += 1;
            }
        }
    }
    assert!(refused > 150);
}

#[test]
#[ignore = "needs outside data"]
fn they_agree_with_upstreams_on_every_vector() {
    let bundle = outside("upstream/celln-authorisation/v1");
    let ours = schemas(&repository("fixtures"));
    let theirs = schemas(&bundle);
    let mut compared = 0;
    for cases in our_cases()
        .into_iter()
        .chain([bundle.join("cases.json.gz"), outside("upstream/extra-vectors.json.gz")])
        .map(read_json)
    {
        for (vector, decision) in vectors(&cases) {
            for ((document, ours), theirs) in
                documents(vector, decision).iter().zip(&ours).zip(&theirs)
            {
                let Some(document) = document else { continue };
                assert_eq!(
                    ours.is_valid(document),
                    theirs.is_valid(document),
                    "{}",
                    vector["name"]
                );
                compared += 1;
            }
        }
    }
    assert!(compared > 1900);
}
