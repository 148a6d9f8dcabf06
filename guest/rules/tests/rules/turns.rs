//! Tests the later uses of a run's stored decision: its turns, the second read, revalidation, and reads and cleanups.

use celln_authz_rules::api::{self, *};
use celln_authz_rules::{access_decision, check_follow_up, request_digest, resolve, revalidate};
use celln_authz_testing::{NOW, World, arguments};
use serde_json::{Value, json};

fn answer(world: &World, change: impl FnOnce(&mut Request)) -> Answer {
    let (cluster, mut request) = arguments!(api, world);
    change(&mut request);
    resolve(&cluster, &[request], Dialect::ContractV1).unwrap().remove(0)
}

fn accepted(answer: Answer) -> Resolution {
    let Answer::Accepted(resolution) = answer else { panic!("{answer:?}") };
    resolution
}

fn saved(world: &World) -> Saved {
    let resolution = accepted(answer(world, |_| {}));
    Saved { decision: resolution.canonical.into(), read_set: resolution.read_set }
}

/// Returns `accept`, or the reason followed by each finding with its object.
fn verdict(answer: Answer) -> String {
    let denial = match answer {
        Answer::Accepted(_) => return "accept".into(),
        Answer::Refused(denial) => denial,
        other => panic!("{other:?}"),
    };
    let findings = denial
        .findings
        .iter()
        .map(|finding| format!(" {:?}@{}", finding.code, finding.at.object.name));
    format!("{:?}{}", denial.reason, findings.collect::<String>())
        .replace("Reason::", "")
        .replace("FindingCode::", "")
}

fn conversation() -> World {
    World::default()
        .enduring()
        .with_turn("next", "and then?")
        .with("/request/operation", "execution.turn")
        .with("/request/now", NOW + 100)
}

fn turn(world: &World, original: &Saved) -> Answer {
    answer(world, |request| {
        request.turn = Some(Turn { name: "next".into(), original: Some(original.clone()) })
    })
}

fn edited(saved: &Saved, path: &str, value: Value) -> Saved {
    Saved {
        decision: World(serde_json::from_slice(&saved.decision).unwrap())
            .with(path, value)
            .0
            .to_string()
            .into(),
        ..saved.clone()
    }
}

#[test]
fn a_turn_has_its_starts_budget_and_its_own_message() {
    let start = saved(&World::default().enduring());
    let resolution = accepted(turn(&conversation(), &start));
    let Decision { budget, parent, lifecycle, .. } = &resolution.decision;
    assert_eq!(
        (*lifecycle, budget.parent_deadline, budget.turn_deadline),
        (Lifecycle::EnduringTurn, NOW + 3600, NOW + 280)
    );
    assert_eq!(parent.as_ref().unwrap().turn_id.as_deref(), Some("next"));
    assert_eq!(
        resolution.decision.request_digest,
        request_digest("execution.turn", "run", parent.as_ref(), "and then?").unwrap()
    );
    check_follow_up(&start.decision, resolution.canonical.as_bytes()).unwrap();

    let budget = |world: &World, start: &Saved| accepted(turn(world, start)).decision.budget;
    assert_eq!(
        budget(&conversation().with("/request/now", NOW + 3599), &start).turn_deadline,
        NOW + 3600
    );
    for (original, expected) in [([3, 9000], (3, 4285)), ([9, 1000], (7, 1000))] {
        let start = edited(
            &start,
            "/budget/turnCap",
            json!({"requests": original[0], "outputTokens": original[1]}),
        );
        let cap = budget(&conversation(), &start).turn_cap;
        assert_eq!((cap.requests, cap.output_tokens), expected);
    }
    for world in
        [conversation().without("/secret"), conversation().with("/secret/uid", "recreated")]
    {
        assert_eq!(
            accepted(turn(&world, &start)).decision.route.credential_source.unwrap().secret_uid,
            "key-uid"
        );
    }
}

#[test]
fn each_rule_for_a_turn() {
    let start = saved(&World::default().enduring());
    let with = |path: &str, value: Value| conversation().with(path, value);
    let changed = |object| format!("PolicyContracted ChangedSinceStart@{object}");
    for (world, expected) in [
        (
            with("/other/spec/ceilings", json!({}))
                .with("/tier/metadata/generation", 2)
                .with("/namespace/metadata/labels/new", "label"),
            "accept".into(),
        ),
        (conversation().without("/next"), "ParentTurnMismatch TurnMissing@run".into()),
        (
            with("/next/metadata/deletionTimestamp", json!("now")),
            "ParentTurnMismatch TurnNotLive@next".into(),
        ),
        (
            with("/next/spec/runName", json!("other")),
            "ParentTurnMismatch TurnOfAnotherRun@next".into(),
        ),
        (
            with("/next/spec/runUID", json!("other")),
            "ParentTurnMismatch TurnOfAnotherRun@next".into(),
        ),
        (with("/next/spec/message", json!(" \n")), "LifecycleInvalid TaskMissing@next".into()),
        (
            with("/next/spec/message", json!("a".repeat(2049))),
            "LimitOutOfRange TextTooLong@next".into(),
        ),
        (with("/next/spec/message", json!("a\0")), "LimitOutOfRange TextHoldsNul@next".into()),
        (
            with("/next/spec/message", json!("a".repeat(21)))
                .with("/tier/spec/runtimeProfiles/0/limits/taskBytes", 20),
            "LimitOutOfRange TextTooLong@tier".into(),
        ),
        (
            with("/request/operation", json!("execution.start")),
            "ParentTurnMismatch EnduringStartInvalid@run".into(),
        ),
        (
            with("/request/incarnation", json!(format!("blake3:{}", "a".repeat(64)))),
            "ParentTurnMismatch OriginalInvalid@run".into(),
        ),
        (with("/request/now", json!(NOW + 3600)), "WorkDeadlineExpired ParentExpired@run".into()),
        (
            conversation().without("/tier").without("/base"),
            "PolicyWithdrawn NoPolicySelects@team".into(),
        ),
        (with("/run/spec/systemPrompt", json!("new")), changed("run")),
        (with("/agent/spec/note", json!("new")), changed("agent")),
        (with("/wrapper/metadata/uid", json!("new")), changed("wrapper")),
        (with("/profile/metadata/uid", json!("new")), changed("profile")),
        (with("/base/spec/ceilings/maxTurns", json!(41)), changed("base")),
        (with("/count/metadata/uid", json!("new")), changed("count")),
        (with("/count/spec/description", json!("new")), changed("count")),
        (with("/connection/spec/models/1", json!("new")), changed("connection")),
    ] {
        assert_eq!(verdict(turn(&world, &start)), expected);
    }

    let earlier_turn = Saved {
        decision: accepted(turn(&conversation(), &start)).canonical.into(),
        ..start.clone()
    };
    for original in [
        saved(&World::default()),
        earlier_turn,
        edited(&start, "/operation", json!("execution.read")),
    ] {
        assert_eq!(
            verdict(turn(&conversation(), &original)),
            "ParentTurnMismatch OriginalInvalid@run"
        );
    }
    assert_eq!(
        verdict(turn(&conversation(), &edited(&start, "/clusterId", json!("other")))),
        changed("run")
    );
    assert_eq!(
        verdict(turn(&conversation(), &edited(&start, "/tools/0/limits/outputBytes", json!(1)))),
        changed("run")
    );
    let unknown = answer(&conversation(), |request| {
        request.turn = Some(Turn { name: "next".into(), original: None })
    });
    assert_eq!(verdict(unknown), "ParentTurnMismatch EnduringStartInvalid@run");
    let one_shot =
        conversation().without("/run/spec/enduring").without("/run/spec/executionLifecycle");
    assert!(
        verdict(turn(&one_shot, &saved(&World::default())))
            .starts_with("LifecycleInvalid OperationInvalid@run")
    );
    assert!(matches!(
        turn(&conversation(), &Saved { decision: "{}".into(), ..start }),
        Answer::Mistake(_)
    ));
}

#[test]
fn a_second_read_must_equal_the_first() {
    let first = saved(&World::default()).read_set;
    let with = |path: &str, value: Value| World::default().with(path, value);
    const CHANGED: &str = "PolicyContracted ChangedBetweenReads@run";
    for (world, expected) in [
        (
            with("/run/status", json!({"phase": "Running"})).with("/other/metadata/generation", 2),
            "accept",
        ),
        (with("/tier/metadata/generation", json!(2)), CHANGED),
        (with("/tier/spec/tools", json!([])), CHANGED),
        (with("/other/spec/namespaceSelector", json!({})), CHANGED),
        (World::default().without("/tier"), CHANGED),
        (with("/agent/metadata/uid", json!("new")), CHANGED),
        (with("/agent/spec/weight", json!(0.5)), CHANGED),
        (with("/namespace/metadata/labels/new", json!("label")), CHANGED),
        (with("/connection/spec/parameters", json!({"top_p": 0.9})), CHANGED),
        (World::default().without("/count"), "ToolUnknown ToolMissing@run"),
    ] {
        assert_eq!(
            verdict(answer(&world, |request| request.first_read = Some(first.clone()))),
            expected
        );
    }
}

#[test]
fn revalidation_names_the_first_difference() {
    let world = World::default().enduring();
    let with = |path: &str, value: Value| world.clone().with(path, value);
    let tools = |names: &[&str]| {
        with(
            "/run/spec/cellnSelection/clusterToolRefs",
            names.iter().map(|name| json!({"name": name, "revision": "r1"})).collect(),
        )
    };
    for (fresh, expected) in [
        (with("/run/status", json!({})), None),
        (
            with("/namespace/metadata/uid", json!("new")).with("/secret/uid", "new"),
            Some(Reason::NamespaceUidMismatch),
        ),
        (
            tools(&["fetch", "count", "notes"]).with("/secret/uid", "new"),
            Some(Reason::ToolOrderMismatch),
        ),
        (
            with("/secret/uid", json!("new")).with("/run/metadata/uid", "new"),
            Some(Reason::RouteMismatch),
        ),
        (with("/run/metadata/uid", json!("new")), Some(Reason::ParentTurnMismatch)),
        (tools(&["count", "notes"]), Some(Reason::PolicyContracted)),
        (with("/request/now", json!(NOW + 1)), Some(Reason::PolicyContracted)),
        (with("/count/metadata/generation", json!(2)), Some(Reason::PolicyContracted)),
    ] {
        let reason =
            revalidate(&saved(&world), &saved(&fresh)).err().map(|failure| match failure {
                Failure::Refused(refusal) => refusal.reason,
                other => panic!("{other:?}"),
            });
        assert_eq!(reason, expected);
    }
}

#[test]
fn an_access_decision_changes_only_the_operation_and_the_window() {
    let start = saved(&World::default());
    let later = NOW + 1_000_000;
    for operation in ["execution.read", "execution.cleanup"] {
        let windows =
            json!({"issuedAt": later, "notBefore": later, "admissionDeadline": later + 60});
        let expected =
            edited(&edited(&start, "/operation", json!(operation)), "/windows", windows).decision;
        assert_eq!(
            access_decision(&start.decision, operation, later).unwrap().as_bytes(),
            expected
        );
    }
    assert!(matches!(
        access_decision(&start.decision, "execution.start", NOW),
        Err(Failure::Mistake(_))
    ));
}
