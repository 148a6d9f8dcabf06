//! Tests what an instance caches, and that a caller without a valid credential cannot disturb the caches.
#![allow(clippy::indexing_slicing, clippy::unwrap_used, reason = "tests")]

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use celln_authz_testing::NOW;
use ed25519_dalek::{Signer, SigningKey, VerifyingKey};
use serde_json::json;

use super::*;
use crate::api::{Binding, CredentialRequest};

const DECISION: &str = include_str!("../../../../host/library/tests/data/decision.json");

fn public(key: u8) -> VerifyingKey {
    SigningKey::from_bytes(&[key; 32]).verifying_key()
}

/// Returns a key set in which key number n has the ID `kn`.
fn jwks(keys: impl IntoIterator<Item = u8>) -> String {
    let jwk = |key| json!({"kty": "OKP", "crv": "Ed25519", "alg": "EdDSA", "use": "sig", "kid": format!("k{key}"), "x": URL_SAFE_NO_PAD.encode(public(key))});
    json!({"keys": Vec::from_iter(keys.into_iter().map(jwk))}).to_string()
}

fn credential(kid: u8, signer: u8, number: usize) -> String {
    credential_for(DECISION, kid, signer, number)
}

fn credential_for(decision: &str, kid: u8, signer: u8, number: usize) -> String {
    let request = CredentialRequest {
        kid: format!("k{kid}"),
        operation: "execution.start".into(),
        audience: "celln-execution".into(),
        now: NOW,
        expires_at: None,
        jti: format!("{number:016}"),
    };
    let text = crate::signing_input(decision.as_bytes(), &request).unwrap();
    let signature = SigningKey::from_bytes(&[signer; 32]).sign(text.as_bytes());
    format!("{text}.{}", URL_SAFE_NO_PAD.encode(signature.to_bytes()))
}

impl Verifier {
    fn accepts_at(&mut self, now: i64, keys: &str, credential: &str, decision: &str) -> bool {
        let context = Context {
            now,
            expected_audience: "celln-execution".into(),
            expected_operation: "execution.start".into(),
            cluster_id: "example-cluster".into(),
            binding: Binding::AsSigned,
            admitted_before: false,
        };
        self.verify(keys.as_bytes(), credential.into(), decision.into(), &context).is_ok()
    }

    fn accepts(&mut self, keys: &str, credential: &str) -> bool {
        self.accepts_at(NOW, keys, credential, DECISION)
    }
}

#[test]
fn a_remembered_credential_still_needs_its_key_its_bytes_and_the_time() {
    let mut verifier = Verifier::default();
    let keys = jwks([1, 2]);
    assert!((0..40).all(|number| verifier.accepts(&keys, &credential(1, 1, number))));
    assert_eq!((verifier.signatures.owners(), verifier.recent.len()), (vec![public(1)], 40));

    let known = credential(1, 1, 0);
    assert!(!verifier.accepts(&jwks([2]), &known));
    assert!(
        !verifier.accepts(&jwks([2]).replace("k2", "k1"), &known),
        "the ID now names another key"
    );
    assert!(
        !verifier.accepts(&jwks([1]).replace("k1", "k2"), &known),
        "the key now has another ID"
    );
    assert!(!verifier.accepts_at(NOW + 65, &keys, &known, DECISION));
    assert!(!verifier.accepts_at(NOW, &keys, &known, &DECISION.replace("16000", "16001")));
    assert!(!verifier.accepts_at(NOW, &keys, &known, &format!("{DECISION}x")));
    assert!(!verifier.accepts_at(
        NOW,
        &keys,
        &credential(1, 1, 99),
        &DECISION.replace("16000", "16001")
    ));
    let other = credential(1, 1, 1);
    let spliced =
        format!("{}.{}", other.rsplit_once('.').unwrap().0, known.rsplit_once('.').unwrap().1);
    assert!(!verifier.accepts(&keys, &spliced));
    assert!(verifier.accepts(&keys, &known));
}

#[test]
fn a_key_gets_its_table_with_exactly_the_stated_accept() {
    let mut verifier = Verifier::default();
    let keys = jwks([1]);
    for number in 0..crate::SIGNATURES_FOR_A_TABLE as usize {
        assert_eq!(verifier.signatures.owners(), []);
        assert!(verifier.accepts(&keys, &credential(1, 1, number)));
    }
    assert_eq!(verifier.signatures.owners(), [public(1)]);
}

#[test]
fn a_stranger_builds_nothing_and_displaces_nothing() {
    let mut verifier = Verifier::default();
    let keys = jwks(1..=6);
    let known = credential(1, 1, 0);
    assert!(verifier.accepts(&keys, &known));
    for number in 1..300 {
        assert!(!verifier.accepts(&keys, &credential(number as u8 % 8, 99, number)));
        assert!(verifier.accepts(&keys, &known));
    }
    assert_eq!((verifier.signatures.owners().len(), verifier.recent.len()), (0, 1));

    for number in 1..50 {
        assert!(verifier.accepts_at(
            NOW,
            &keys,
            &known,
            &format!("{DECISION}{}", " ".repeat(number))
        ));
        assert!(!verifier.accepts_at(NOW + 999, &keys, &credential(1, 1, number), DECISION));
    }
    let keys = verifier.key_sets.parsed(keys.as_bytes()).unwrap();
    assert!(
        verifier.recent.len() == 1
            && verifier.recent.find(keys, known.as_bytes(), DECISION.as_bytes()).is_some()
    );
}

#[test]
fn four_keys_have_tables_and_only_a_retired_one_gives_way() {
    let mut verifier = Verifier::default();
    let keys = jwks(1..=6);
    for number in 0..200 {
        assert!((1..=6).all(|key| verifier.accepts(&keys, &credential(key, key, number))));
    }
    assert_eq!(verifier.signatures.owners(), [1, 2, 3, 4].map(public));
    assert_eq!(verifier.recent.len(), 1024);

    let rotated = jwks([1, 3, 4, 6]);
    assert!((200..240).all(|number| verifier.accepts(&rotated, &credential(6, 6, number))));
    assert_eq!(verifier.signatures.owners(), [1, 3, 4, 6].map(public));
}

#[test]
fn a_decision_is_remembered_while_the_last_credential_that_brought_it_is() {
    let mut verifier = Verifier::default();
    let keys = jwks([1]);
    let knows = |verifier: &Verifier, text: &str| {
        verifier.recent.decision(&crate::digest::sha256(text), text.as_bytes()).is_some()
    };
    let other = DECISION.replace("16000", "16001");
    assert!((0..2).all(|number| verifier.accepts(&keys, &credential(1, 1, number))));
    for number in 0..1023 {
        assert!(verifier.accepts_at(NOW, &keys, &credential_for(&other, 1, 1, number), &other));
    }
    assert!(
        knows(&verifier, DECISION) && knows(&verifier, &other),
        "only its first credential has gone"
    );
    assert!(verifier.accepts_at(NOW, &keys, &credential_for(&other, 1, 1, 1023), &other));
    assert!(!knows(&verifier, DECISION));
}

#[test]
fn an_entry_may_be_32_kibibytes() {
    let mut verifier = Verifier::default();
    let keys = jwks([1]);
    let credential = credential(1, 1, 0);
    for (more, remembered) in [(2, 0), (1, 0), (0, 1)] {
        let padded = format!(
            "{DECISION}{}",
            " ".repeat((32 << 10) + more - DECISION.len() - credential.len())
        );
        assert!(verifier.accepts_at(NOW, &keys, &credential, &padded));
        assert_eq!(verifier.recent.len(), remembered);
    }
}
