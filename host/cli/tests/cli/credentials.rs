use std::fs;

use serde_json::json;

use crate::*;

pub const VERIFY: &str = "verify --jwks jwks.json --credential credential.jws --decision decision.json --context context.json";
const ISSUE: &str = "issue --key key.pem --kid k1 --decision decision.json";

/// Returns a folder with a key, a decision, and a credential and context for `operation`.
pub fn issued(operation: &str) -> Workdir {
    let workdir = Workdir::new();
    workdir.triage("policies --decision-out decision.json").exits(0);
    workdir.write("jwks.json", workdir.run("keygen --kid k1 --out key.pem").exits(0).stdout);
    workdir.write(
        "credential.jws",
        workdir.run(&format!("{ISSUE} --operation {operation} --now {NOW}")).exits(0).stdout,
    );
    workdir.write(
        "context.json",
        workdir
            .run(&format!("context --decision decision.json --operation {operation} --now {NOW}"))
            .exits(0)
            .stdout,
    );
    workdir
}

#[test]
fn a_decision_is_issued_and_verifies() {
    for operation in ["execution.start", "model.invoke"] {
        let workdir = issued(operation);
        let component = workdir.run("component info --format json").json()["sha256"].take();
        assert_eq!(
            workdir.run(&format!("{VERIFY} --format json")).exits(0).json(),
            json!({"outcome": "accept", "component": component})
        );
        assert!(
            workdir
                .run(VERIFY)
                .stdout
                .starts_with(&format!("accept {operation} for support/triage"))
        );
    }
}

#[test]
fn a_refusal_names_the_check_and_both_values() {
    let workdir = issued("model.invoke");
    workdir.edit("context.json", "acme-small", "acme-large");
    let line = workdir.run(&format!("{VERIFY} --format json")).exits(1).json();
    assert_eq!(
        (&line["outcome"], &line["reason"]),
        (&json!("reject"), &json!("AUTH_ROUTE_MISMATCH"))
    );
    assert_eq!(
        line["message"],
        "the live route is not the signed one: the decision's `route.model` is `acme-small`, but must be `acme-large`"
    );
}

#[test]
fn a_recovery_is_no_permission_and_a_misspelt_context_is_no_answer() {
    let workdir = issued("execution.start");
    workdir.edit("context.json", "\"seenAdmissionJti\": false", "\"seenAdmissionJti\": true");
    let line = workdir.run(&format!("{VERIFY} --format json")).exits(1).json();
    assert_eq!(
        (&line["outcome"], &line["reason"]),
        (&json!("recover"), &json!("AUTH_ADMISSION_REPLAY"))
    );
    workdir.edit("context.json", "seenAdmissionJti", "seenAdmissionJTI");
    workdir.run(VERIFY).fails_with(&["context.json", "seenAdmissionJTI"]);
    workdir.edit("context.json", ",\n  \"seenAdmissionJTI\": true", "");
    workdir.run(VERIFY).fails_with(&["seenAdmissionJti"]);
}

#[test]
fn signed_documents_are_read_byte_for_byte_and_others_as_people_save_them() {
    let workdir = issued("execution.start");
    let credential = workdir.read("credential.jws").trim_end().to_owned();
    for name in ["context.json", "key.pem"] {
        workdir.write(name, format!("\u{feff}{}\n", workdir.read(name)).replace('\n', "\r\n"));
    }
    workdir.run(&format!("{ISSUE} --operation execution.start --now {NOW}")).exits(0);
    for (ending, status) in [("", 0), ("\r\n", 0), ("\n\n", 0), (" ", 0), ("\n.", 1)] {
        workdir.write("credential.jws", format!("\n\t{credential}{ending}"));
        workdir.run(VERIFY).exits(status);
    }
    workdir.write("credential.jws", credential);
    workdir.write("decision.json", format!("\u{feff}{}", workdir.read("decision.json")));
    assert!(workdir.run(VERIFY).exits(1).stdout.contains("byte order mark"));
}

#[test]
fn a_key_of_another_type_is_told_what_is_accepted() {
    let workdir = issued("execution.start");
    workdir
        .write("jwks.json", r#"{"keys": [{"kty": "RSA", "kid": "k1", "n": "AQAB", "e": "AQAB"}]}"#);
    workdir.run(VERIFY).fails_with(&["keys[0]", "only Ed25519 is accepted"]);
}

#[test]
fn a_key_is_private_and_never_replaced_or_shown() {
    let workdir = issued("execution.start");
    let key = workdir.read("key.pem");
    #[cfg(unix)]
    assert_eq!(
        std::os::unix::fs::MetadataExt::mode(&fs::metadata(workdir.path("key.pem")).unwrap())
            & 0o777,
        0o600
    );
    workdir.run("keygen --kid k2 --out key.pem").fails_with(&["key.pem", "exists"]);
    assert_eq!(workdir.read("key.pem"), key);
    workdir.run("keygen --kid a/b --out other.pem").fails_with(&["--kid"]);
    assert!(!workdir.path("other.pem").exists());

    let secret = key.lines().nth(1).unwrap();
    for misuse in [
        VERIFY.replace("jwks.json", "key.pem"),
        VERIFY.replace("context.json", "key.pem"),
        "inspect key.pem".into(),
    ] {
        let run = workdir.run(&misuse);
        assert!(run.status != 0 && !(run.stdout + &run.stderr).contains(secret));
    }
    workdir.run(&VERIFY.replace("jwks.json", "key.pem")).fails_with(&["AUTH_CRED_KEY_UNAVAILABLE"]);
}

#[test]
fn a_refusal_to_issue_writes_no_credential() {
    let workdir = issued("execution.start");
    let late = format!("{ISSUE} --operation execution.start --now 1790000061");
    let run = workdir.run(&late).exits(1);
    assert!(run.stdout.is_empty() && run.stderr.contains("AUTH_ADMISSION_WINDOW_EXPIRED"));
    assert_eq!(
        workdir.run(&format!("{late} --format json")).exits(1).json()["reason"],
        "AUTH_ADMISSION_WINDOW_EXPIRED"
    );
    workdir
        .run(&format!("{ISSUE} --operation execution.start --now {NOW} --jti short"))
        .fails_with(&["jti", "16 to 128"]);
    assert!(
        workdir
            .run("context --decision decision.json --operation execution.read")
            .exits(0)
            .stderr
            .contains("AUTH_OPERATION_MISMATCH")
    );
}

#[test]
fn inspect_shows_what_was_issued_as_unverified() {
    let workdir = issued("execution.start");
    let line = workdir.run(&format!("{ISSUE} --operation execution.start --now {NOW} --expires 1790000030 --jti 0123456789abcdef --format json")).json();
    let credential = line["credential"].as_str().unwrap();
    let shown = workdir.pipe(credential, "inspect - --format json").exits(0).json();
    assert_eq!(
        json!([
            shown["unverified"],
            shown["header"]["kid"],
            shown["claims"]["jti"],
            shown["claims"]["exp"]
        ]),
        json!([true, "k1", "0123456789abcdef", 1_790_000_030])
    );
    assert!(workdir.pipe(credential, "inspect -").stdout.starts_with("unverified"));
    assert!(!workdir.run(&format!("inspect {credential}")).exits(2).stderr.contains(credential));
}
