//! Edits a credential's parts and signs them again, so that the checks behind the signature are reached.
#![no_main]

use std::cell::RefCell;

use celln_authz_rules::api::{Binding, Context};
use celln_authz_rules::{Verifier, canonicalize, inspect};
use celln_authz_testing::NOW;
use celln_authz_testing::mutation::{Draft, JWKS, Splice};
use serde_json::Value;

thread_local!(static WARM: RefCell<Verifier> = RefCell::default());

libfuzzer_sys::fuzz_target!(|edits: Vec<(u8, u16, u8, &[u8])>| {
    let splices = Vec::from_iter(edits.iter().map(|&(part, at, removed, inserted)| {
        (part, Splice { at: at.into(), removed: removed.into(), inserted: inserted.into() })
    }));
    let Draft { credential, decision } = Draft::edited(&splices);
    let context = Context {
        now: NOW,
        expected_audience: "celln-execution".into(),
        expected_operation: "execution.start".into(),
        cluster_id: "example-cluster".into(),
        binding: Binding::AsSigned,
        admitted_before: false,
    };
    let verify = |verifier: &mut Verifier| {
        verifier.verify(JWKS, credential.clone(), decision.clone(), &context)
    };
    let verdict = WARM.with_borrow_mut(verify);
    let shown = inspect(&credential);
    // The warm verifier is compared with a fresh one, on refusals too, because a cache must change no verdict.
    assert_eq!(verdict, verify(&mut Verifier::default()));
    let Ok(permit) = &verdict else { return };
    let claims: Value = shown.unwrap().claims.parse().unwrap();
    assert_eq!(claims["decisionDigest"], canonicalize(&decision).unwrap().digest);
    assert!(
        claims["aud"] == "celln-execution"
            && claims["operation"] == "execution.start"
            && claims["iss"] == "sympozium-control-plane"
    );
    assert!(
        claims["nbf"].as_i64().unwrap() <= NOW + 5 && claims["exp"].as_i64().unwrap() > NOW - 5
    );
    assert_eq!(claims["subject"]["runUid"], permit.decision.run.uid);
});
