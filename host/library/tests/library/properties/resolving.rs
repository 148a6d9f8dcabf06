//! Property tests of the resolver on random clusters.

use celln_authz::{Context, ExpectedRun, Issue, Operation, Resolution, ResolveError};
use celln_authz_testing::{NOW, arguments, items, paths};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use serde_json::Value;

use super::{check, clusters, json};
use crate::*;

#[test]
fn another_policy_never_widens() {
    // One name sorts before the existing policies, and the other after them.
    let added = prop_oneof![clusters::policy("added"), clusters::policy("zone")];
    check(400, (clusters::world(), added), |(world, added)| {
        let Ok(after) = resolve(&world.clone().with("/added", added)) else { return false };
        assert_no_wider(&after, &resolve(&world).expect("a refusal became an accept"));
        true
    });
}

fn assert_no_wider(after: &Resolution, before: &Resolution) {
    let runtime = |resolution: &Resolution| {
        let limits = &resolution.runtime_limits;
        [limits.timeout_millis, limits.memory_bytes, limits.task_bytes, limits.output_bytes]
    };
    assert!(runtime(after).iter().zip(runtime(before)).all(|(after, before)| *after <= before));

    let [after, before]: [Value; 2] =
        [after, before].map(|resolution| resolution.canonical.parse().unwrap());
    assert_eq!(after["tools"].as_array().map(Vec::len), before["tools"].as_array().map(Vec::len));
    for path in paths(&after)
        .iter()
        .filter(|path| !path.starts_with("/policy") && !path.contains("allowHosts/"))
    {
        match (after.pointer(path).unwrap(), before.pointer(path).unwrap()) {
            (Value::Number(after), Value::Number(before)) => {
                assert!(after.as_i64() <= before.as_i64(), "{path}")
            }
            (after, before) if path.ends_with("allowHosts") => {
                assert!(
                    before[0] == "*"
                        || items(after).all(|host| items(before).any(|known| known == host))
                );
            }
            (Value::Object(_) | Value::Array(_), _) => {}
            (after, before) => assert_eq!(after, before, "{path}"),
        }
    }
}

#[test]
fn the_order_of_objects_never_matters() {
    let shuffled = clusters::world()
        .prop_flat_map(|world| (Just(world.objects()).prop_shuffle(), Just(world)));
    check(200, shuffled, |(objects, world)| {
        let (cluster, request) = arguments!(celln_authz, &world);
        let result = COMPONENT.resolve(&celln_authz::Cluster { objects, ..cluster }, &request);
        assert_eq!(format!("{result:?}"), format!("{:?}", resolve(&world)));
        result.is_ok()
    });
}

#[test]
fn every_accepted_decision_can_be_issued_and_then_verifies() {
    let verifier = COMPONENT.verifier(JWKS).unwrap();
    let key = signing_key();
    check(200, clusters::world(), |world| {
        let Ok(Resolution { canonical, decision, tools, .. }) = resolve(&world) else {
            return false;
        };
        let task = text(world.get("/run/spec/task"));
        let request_digest = COMPONENT
            .request_digest(Operation::Start, "run", decision.parent.as_ref(), task)
            .unwrap();
        let run = ExpectedRun { request_digest, ..ExpectedRun::from(&decision) };
        let model = decision.route.model_connection_uid.as_ref().map(|_| Operation::ModelInvoke);
        for operation in [Operation::Start].into_iter().chain(model) {
            let credential =
                COMPONENT.issue(&canonical, Issue::new(KID, operation, NOW), &key).unwrap();
            let permit = verifier
                .verify(credential, &canonical, &Context::new(operation, "c", NOW, run.clone()))
                .unwrap();
            assert_eq!(permit.decision, decision);
        }
        let policy_digest =
            canonical.parse::<Value>().unwrap()["policy"]["digest"].as_str().map(Into::into);
        let policy_limits = tools.iter().map(|tool| tool.limits.clone()).collect();
        COMPONENT
            .recheck(&canonical, &celln_authz::LivePolicy { policy_digest, tools, policy_limits })
            .unwrap();
        true
    });
}

#[test]
#[ignore = "slow"]
fn no_cluster_traps_the_guest() {
    let extremes = select(vec![i64::MIN, -1, 0, 1, 1 << 53, i64::MAX]).prop_map(Value::from);
    let edits = prop::collection::vec(
        (
            any::<Index>(),
            prop_oneof![
                Just(Value::Null),
                extremes,
                "\\PC{0,8}".prop_map(Value::from),
                json::value()
            ],
        ),
        1..4,
    );
    check(3000, (clusters::world(), edits), |(mut world, edits)| {
        for (which, value) in edits {
            // A field of the value's own type is preferred, so that the edit gets past the parser and reaches the
            // rules.
            let all = paths(&world.0);
            let alike: Vec<_> = all
                .iter()
                .filter(|path| {
                    std::mem::discriminant(world.get(path)) == std::mem::discriminant(&value)
                })
                .collect();
            let path = if alike.len() > 3 { which.get(&alike) } else { which.get(&all) };
            *world.0.pointer_mut(path).unwrap() = value;
        }
        match resolve(&world) {
            Err(ResolveError::Fault(fault)) => panic!("{fault}"),
            result => matches!(result, Err(ResolveError::Refused(_))),
        }
    });
}
