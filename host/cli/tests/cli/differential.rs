//! Checks that mutated inputs get the same answer from the natively linked guest, from wasmtime and from Go.

use std::cell::RefCell;

use celln_authz_rules::{self as rules, api};
use celln_authz_testing::mutation::{Draft, Edit, JWKS, Splice};
use celln_authz_testing::table::Outcome;
use celln_authz_testing::{World, arguments, check, outcome, text};
use proptest::prelude::*;
use proptest::sample::select;
use serde_json::json;

use crate::go::{Harness, build, component, verify_in_both};
use crate::*;

#[test]
#[ignore = "needs Go"]
fn mutated_credentials() {
    let workdir = Workdir::new();
    let decision = repository("host/library/tests/data/decision.json");
    workdir.copy(&decision, "decision.json");
    let context = workdir
        .run(&format!(
            "context --decision decision.json --operation execution.start --now {NOW} --format json"
        ))
        .exits(0)
        .json();
    let own = |name: &str| text(&context[name]).to_owned();
    let native_context = api::Context {
        now: celln_authz_testing::NOW,
        expected_audience: own("expectedAudience"),
        expected_operation: own("expectedOperation"),
        cluster_id: own("clusterId"),
        admitted_before: false,
        binding: api::Binding::Expected(api::ExpectedRun {
            namespace: own("namespace"),
            namespace_uid: own("namespaceUid"),
            run_uid: own("runUid"),
            run_spec_sha256: own("runSpecSha256"),
            budget_id: own("budgetId"),
            request_digest: own("requestDigest"),
            parent: None,
            route: None,
        }),
    };

    let lines = RefCell::new(Vec::new());
    let native = RefCell::new(Vec::new());
    let inserted = select(vec![
        "0", "1", "9", "a", "f", "", " ", "-", "\"", ".5", "é", "\\u0041", "null", ",\"a\":1",
    ]);
    let splice = (any::<usize>(), 0..=1_usize, inserted).prop_map(|(at, removed, text)| Splice {
        at,
        removed,
        inserted: text.into(),
    });
    check(3000, prop::collection::vec((any::<u8>(), splice), 0..3), |splices| {
        let Draft { credential, decision } = Draft::edited(&splices);
        let (Ok(credential), Ok(decision)) =
            (String::from_utf8(credential), String::from_utf8(decision))
        else {
            return false;
        };
        lines
            .borrow_mut()
            .push(json!({"credential": credential, "decision": decision, "context": context}));
        let verdict = rules::Verifier::default().verify(
            JWKS,
            credential.into(),
            decision.into(),
            &native_context,
        );
        native.borrow_mut().push(match &verdict {
            Ok(_) => String::new(),
            Err(api::Failure::Refused(refusal)) => {
                format!("{:?}", refusal.reason).replace("Reason::", "AUTH").to_uppercase()
            }
            Err(other) => panic!("{other:?}"),
        });
        verdict.is_ok()
    });
    let jwks = repository("host/library/tests/data/jwks.json");
    let hosted =
        verify_in_both(&workdir, &build(&workdir, "examples/verify"), &jwks, &lines.take());
    assert_eq!(
        Vec::from_iter(
            hosted.iter().map(|line| line["reason"].as_str().unwrap_or_default().replace('_', ""))
        ),
        native.take()
    );
}

#[test]
#[ignore = "needs Go"]
fn mutated_clusters() {
    let workdir = Workdir::new();
    let component = component();
    let go = RefCell::new(Harness::start(&workdir));
    let values = select(vec![
        json!(0),
        json!(-1),
        json!(1),
        json!(4096),
        json!(1_i64 << 53),
        json!(0.5),
        json!(""),
        json!("*"),
        json!("é\u{0}"),
        json!(true),
        json!(null),
        json!([]),
        json!({}),
    ]);
    let edit = prop_oneof![
        Just(Edit::Remove),
        values.prop_map(Edit::Set),
        any::<usize>().prop_map(Edit::CopyFrom),
        any::<usize>().prop_map(Edit::Append)
    ];
    check(
        1500,
        (any::<usize>(), prop::collection::vec((any::<usize>(), edit), 1..3)),
        |(sort, edits)| {
            let world = World::edited(sort, edits);
            let (cluster, request) = arguments!(celln_authz, &world);
            let (native_cluster, native_request) = arguments!(api, &world);
            let hosted = go.borrow_mut().resolve(&component, &cluster, &request);
            let native =
                match rules::resolve(&native_cluster, &[native_request], api::Dialect::ContractV1)
                    .map(|mut answers| answers.remove(0))
                {
                    Ok(api::Answer::Accepted(resolution)) => {
                        outcome!(Ok::<_, api::Denial>(resolution))
                    }
                    Ok(api::Answer::Refused(denial)) => outcome!(Err::<api::Resolution, _>(denial)),
                    _ => Outcome::mistake(),
                };
            assert_eq!(format!("{hosted:?}"), format!("{native:?}"));
            hosted.verdict == "accept"
        },
    );
}
