//! Tests that memory stays flat. The test measures its whole process, so it is a binary of its own.
#![cfg(target_os = "linux")]

use std::fs;

use celln_authz::{Cluster, Component, Context, Error, Issue, Operation, Request, ResolveError};
use celln_authz_testing::{NOW, read_json, repository, text};
use ed25519_dalek::SigningKey;

const DECISION: &str = include_str!("data/decision.json");

fn resident_kib() -> u64 {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    status.split("VmRSS:").nth(1).unwrap().split_whitespace().next().unwrap().parse().unwrap()
}

#[test]
#[ignore = "slow"]
fn memory_is_flat_over_many_calls() {
    // A round is a hundred calls. `scripts/soak` makes a million calls in all.
    let rounds = if std::env::var_os("SOAK_ROUNDS").is_some() { 10_000 } else { 2000 };
    let cache = concat!(env!("CARGO_TARGET_TMPDIR"), "/celln-authz");
    let component = Component::builder().cache_dir(cache).max_memory(16 << 20).build().unwrap();
    let verifier = component.verifier(include_bytes!("data/jwks.json")).unwrap();
    let private = read_json(repository("fixtures/signing/test-private-keys.json"));
    let key = SigningKey::try_from(&hex::decode(text(&private["keys"][0]["seedHex"])).unwrap()[..])
        .unwrap();
    let [on_time, late] =
        [NOW, NOW + 999].map(|now| Context::as_signed(Operation::Start, "example-cluster", now));
    let too_much = Cluster::complete(vec![vec![b' '; 17 << 20]], Vec::new());

    let resident_after = |rounds: usize| {
        for round in 0..rounds {
            // The traps come first, so that one instance then lives through most of the calls.
            if round < rounds / 10 {
                assert!(matches!(
                    component.resolve(&too_much, &Request::start("a", "b", "c", NOW)),
                    Err(ResolveError::Fault(_))
                ));
            }
            let fresh = component
                .issue(DECISION, Issue::new("fixture-key-1", Operation::Start, NOW), &key)
                .unwrap();
            for _ in 0..33 {
                verifier.verify(&fresh, DECISION, &on_time).unwrap();
                assert!(matches!(verifier.verify(&fresh, DECISION, &late), Err(Error::Refused(_))));
                assert!(matches!(
                    verifier.verify(&fresh[..99], DECISION, &on_time),
                    Err(Error::Refused(_))
                ));
            }
        }
        resident_kib()
    };
    let warm = resident_after(2000);
    let after = resident_after(rounds);
    assert!(after < warm + 2048, "from {warm} KiB to {after} KiB");
}
