//! Tests that an instance's caches change no verdict.

use std::path::PathBuf;

use celln_authz::{Cluster, Context, Issue, Operation, Request, Verifier};
use celln_authz_conformance::WireContext;
use celln_authz_testing::{NOW, items, outside, vectors};

use crate::*;

/// Asserts that each vector gets the same whole answer from a new instance and from one that has a table for every
/// key, also when it is repeated or comes right after a slightly different request.
fn assert_same_cold_and_warm(bundle: PathBuf, files: &[PathBuf]) {
    let jwks = std::fs::read(bundle.join("signing/test-jwks.json")).unwrap();
    let warm = builder().build().unwrap().verifier(&jwks).unwrap();
    for private in items(&read_json(bundle.join("signing/test-private-keys.json"))["keys"]) {
        // The guest's own tests show that exactly this many accepts build a key's table.
        for _ in 0..celln_authz_rules::SIGNATURES_FOR_A_TABLE {
            let credential = COMPONENT.issue(
                DECISION,
                Issue::new(text(&private["kid"]), Operation::Start, NOW),
                &key_from(private),
            );
            warm.verify(credential.unwrap(), DECISION, &context()).unwrap();
        }
    }
    let trapping = builder().max_memory(16 << 20).build().unwrap();
    let cold = trapping.verifier(&jwks).unwrap();
    let too_much = Cluster::complete(vec![vec![0; 17 << 20]], Vec::new());

    for cases in files.iter().map(read_json) {
        for (vector, decision) in
            vectors(&cases).filter(|(vector, _)| vector["evaluator"] == "verify")
        {
            let context: Context =
                serde_json::from_value::<WireContext>(vector["verify"].clone()).unwrap().into();
            let credential = text(&vector["credential"]);
            let answer = |verifier: &Verifier, credential: &str, decision: &str, now| {
                format!(
                    "{:?}",
                    verifier.verify(credential, decision, &Context { now, ..context.clone() })
                )
            };
            let answer_cold = |credential: &str, decision: &str, now| {
                // A trap makes the pool drop its only instance, so the next call gets a new one.
                let trapped = trapping.resolve(&too_much, &Request::start("a", "b", "c", NOW));
                assert!(matches!(trapped, Err(ResolveError::Fault(_))));
                answer(&cold, credential, decision, now)
            };
            let expected = answer_cold(credential, decision, context.now);
            for (twin_credential, twin_decision, now) in [
                (credential, decision, context.now),
                (credential, decision, context.now + 4000),
                (credential, &decision.replacen('1', "2", 1), context.now),
                (credential, &format!(" {decision}"), context.now),
                (&credential.replacen("Ijo", "Ijp", 3), decision, context.now),
            ] {
                let twin = answer(&warm, twin_credential, twin_decision, now);
                assert_eq!(
                    twin,
                    answer_cold(twin_credential, twin_decision, now),
                    "a twin of {}",
                    vector["name"]
                );
                assert_eq!(
                    answer(&warm, credential, decision, context.now),
                    expected,
                    "{}",
                    vector["name"]
                );
            }
        }
    }
}

#[test]
fn our_vectors() {
    let files = ["fixtures/cases.json.gz", "fixtures/extra/cases.json.gz"].map(repository);
    assert_same_cold_and_warm(repository("fixtures"), &files);
}

#[test]
#[ignore = "needs outside data"]
fn upstreams_vectors() {
    let bundle = outside("upstream/celln-authorisation/v1");
    assert_same_cold_and_warm(
        bundle.clone(),
        &[bundle.join("cases.json.gz"), outside("upstream/extra-vectors.json.gz")],
    );
}
