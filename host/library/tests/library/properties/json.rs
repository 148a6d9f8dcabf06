//! Property tests of canonical JSON, and of the parsers on damaged input.

use celln_authz::{Error, Issue, Operation};
use celln_authz_testing::NOW;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use serde_json::Value;

use super::check;
use crate::*;

/// Generates any strict JSON value. Its strings favour the characters that matter to escaping and to key order.
pub fn value() -> impl Strategy<Value = Value> {
    let text = || {
        prop_oneof![
            "[a-c]{0,2}",
            "[\\x00-\\x22\\\\/<\u{7f}\u{2028}\u{d7ff}\u{e000}\u{ffff}\u{10000}\u{10ffff}]{0,3}",
            "\\PC{0,20}"
        ]
    };
    let safe = (1_i64 << 53) - 1;
    let scalar = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        prop_oneof![-1001..1001_i64, -safe..=safe, Just(safe), Just(-safe)].prop_map(Value::from),
        text().prop_map(Value::from),
    ];
    scalar.prop_recursive(4, 40, 6, move |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..6).prop_map(Value::from),
            prop::collection::vec((text(), inner), 0..6).prop_map(Value::from_iter),
        ]
    })
}

#[test]
fn canonical_text_is_a_fixed_point_and_agrees_with_another_implementation() {
    check(1500, (value(), any::<Index>()), |(value, gap)| {
        let expected = serde_json_canonicalizer::to_string(&value).unwrap();
        let compact = value.to_string();
        // One byte of white space is the least by which text can differ from its canonical form.
        let spaced =
            if gap.index(2) == 0 { format!(" {expected}") } else { format!("{expected}\n") };
        for text in [&compact, &format!("{value:#}"), &spaced, &expected] {
            let canonical = COMPONENT.canonicalize(text).unwrap();
            assert_eq!(canonical.text, expected);
            assert_eq!(canonical.digest, celln_authz::sha256(&expected));
        }
        value.is_object()
    });
}

#[test]
fn no_bytes_trap_the_guest_or_pass_for_the_signed_ones() {
    let verifier = COMPONENT.verifier(JWKS).unwrap();
    let context = context();
    let insert = prop_oneof![
        prop::collection::vec(any::<u8>(), 0..4),
        select(vec![
            "[",
            "{\"a\":",
            "\"",
            "\\u",
            "\\ud800",
            "-",
            "9999999999999999999",
            "1e999",
            ".",
            "null"
        ])
        .prop_flat_map(|part| (1..200_usize).prop_map(|count| part.repeat(count).into_bytes())),
    ];
    check(
        2000,
        (0..3_usize, any::<Index>(), 0..6_usize, insert),
        |(which, at, removed, inserted)| {
            let mut inputs = [JWKS, CREDENTIAL.as_bytes(), DECISION.as_bytes()].map(Vec::from);
            let start = at.index(inputs[which].len() - removed);
            inputs[which].splice(start..start + removed, inserted);
            let [_, credential, decision] = &inputs;
            let changed = &inputs[which];
            let verdict = verifier.verify(credential, decision, &context).map(drop);
            if verdict.is_ok() {
                assert_eq!(
                    (&credential[..], &*COMPONENT.canonicalize(decision).unwrap().text),
                    (CREDENTIAL.as_bytes(), DECISION)
                );
            }
            let results = [
                COMPONENT.canonicalize(changed).map(drop),
                COMPONENT.check_keys(changed).map(drop),
                COMPONENT.inspect(changed).map(drop),
                COMPONENT.check_issue(changed, Issue::new(KID, Operation::Start, NOW)),
            ];
            for result in results.iter().chain([&verdict]) {
                assert!(matches!(result, Ok(()) | Err(Error::Refused(_))), "{result:?}");
            }
            verdict.is_err()
        },
    );
}
