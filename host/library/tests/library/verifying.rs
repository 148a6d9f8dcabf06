//! Tests issuing, verifying and reloading keys.

use std::thread;

use celln_authz::{Context, Error, Fault, Issue, Operation, Reason, Signature, Signer};
use celln_authz_testing::{NOW, World};

use crate::*;

fn without_first_key() -> String {
    World(serde_json::from_slice(JWKS).unwrap()).without("/keys/0").0.to_string()
}

#[test]
fn a_permit_carries_the_signed_values() {
    let permit =
        COMPONENT.verifier(JWKS).unwrap().verify(CREDENTIAL, DECISION, &context()).unwrap();
    assert_eq!(
        (permit.operation, &*permit.kid, permit.expires_at),
        (Operation::Start, KID, NOW + 60)
    );
    assert_eq!(permit.decision.digest, celln_authz::sha256(DECISION));
    let budget = permit.decision.budget;
    let route = permit.decision.route;
    assert_eq!((budget.run_cap.requests, budget.run_cap.output_tokens), (20, 16_000));
    assert_eq!((budget.turn_cap.requests, budget.turn_cap.output_tokens), (5, 4000));
    assert_eq!((budget.max_turns, budget.parent_deadline, budget.turn_deadline), (1, 0, NOW + 120));
    assert_eq!(route.credential_source.unwrap().secret_uid, "key-uid");
}

#[test]
fn a_replay_is_not_ok() {
    let replay = Context { admitted_before: true, ..context() };
    assert!(matches!(
        COMPONENT.verifier(JWKS).unwrap().verify(CREDENTIAL, DECISION, &replay),
        Err(Error::Recovered)
    ));
}

#[test]
fn a_refusal_shows_both_values_and_stays_one_line() {
    let elsewhere = Context { cluster_id: "other\n\u{1b}[2J".into(), ..context() };
    let error =
        COMPONENT.verifier(JWKS).unwrap().verify(CREDENTIAL, DECISION, &elsewhere).unwrap_err();
    assert_eq!(
        error.to_string(),
        r"AUTH_SUBJECT_MISMATCH: for another cluster: the decision's `clusterId` is `example-cluster`, but must be `other\n\u{1b}[2J`"
    );
}

#[test]
fn a_reload_reaches_every_clone_at_once_and_a_bad_one_changes_nothing() {
    let verifier = COMPONENT.verifier(JWKS).unwrap();
    let clone = verifier.clone();
    clone.verify(CREDENTIAL, DECISION, &context()).unwrap();
    assert_eq!(reason(verifier.reload("{\"keys\":[]}")), Reason::CredKeyUnavailable);
    clone.verify(CREDENTIAL, DECISION, &context()).unwrap();
    verifier.reload(without_first_key()).unwrap();
    assert_eq!(reason(clone.verify(CREDENTIAL, DECISION, &context())), Reason::CredKidUnknown);
}

#[test]
fn verifiers_that_share_a_component_across_threads_keep_their_own_keys() {
    let trusting = COMPONENT.verifier(JWKS).unwrap();
    let other = COMPONENT.verifier(without_first_key()).unwrap();
    let context = context();
    thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| {
                for _ in 0..50 {
                    trusting.verify(CREDENTIAL, DECISION, &context).unwrap();
                    assert_eq!(
                        reason(other.verify(CREDENTIAL, DECISION, &context)),
                        Reason::CredKidUnknown
                    );
                }
            });
        }
    });
}

#[test]
fn each_credential_gets_its_own_jti() {
    let verifier = COMPONENT.verifier(JWKS).unwrap();
    let [first, second] = [(); 2].map(|()| {
        let credential = COMPONENT
            .issue(DECISION, Issue::new(KID, Operation::Start, NOW), &signing_key())
            .unwrap();
        verifier.verify(credential, DECISION, &context()).unwrap().jti
    });
    assert!(first != second && first.len() == 32);
}

#[test]
fn a_signer_that_fails_is_a_fault() {
    struct Offline;
    impl Signer<Signature> for Offline {
        fn try_sign(&self, _: &[u8]) -> Result<Signature, ed25519::Error> {
            Err(ed25519::Error::new())
        }
    }
    let result = COMPONENT.issue(DECISION, Issue::new(KID, Operation::Start, NOW), &Offline);
    assert!(matches!(result, Err(Error::Fault(Fault::Signing(_)))));
}
