//! Tests registering, deadlines and closing.

use celln_authz_rig::{eventually, now};
use celln_authz_testing::World;

use super::*;

on_both_stores!(
    a_follow_up_needs_its_start_and_may_widen_nothing,
    a_registration_is_repeated_exactly_or_not_at_all,
    #[ignore = "waits on the clock"]
    model_work_outlives_the_admission_window_but_not_its_deadline,
    closing_a_turn_spares_the_run_and_closing_the_run_spares_nothing,
    closing_what_was_never_registered_bars_it,
    close_aborts_a_call_in_flight_after_the_policy_is_gone,
);

const FORBIDDEN: &str = "403 MODEL_AUTH_FORBIDDEN";
const CONFLICT: &str = "409 AUTH_BUDGET_REGISTER_CONFLICT";
const CLOSED: &str = "403 AUTH_BUDGET_CLOSED";

async fn a_follow_up_needs_its_start_and_may_widen_nothing(store: Store) {
    let (provider, deployment, gateway, one_shot) = running(store).await;
    let start = deployment.grant("talk").enduring(3).with_caps([50, 5000], [5, 500]);
    gateway.register(&start.turn("early")).await.is(FORBIDDEN);
    gateway.register(&one_shot.enduring(1).turn("of-a-one-shot")).await.is(FORBIDDEN);
    gateway.register(&start).await.is("204");
    let wider = start.turn("wider").with("/budget/turnCap/requests", 6);
    gateway.register(&wider).await.is(FORBIDDEN);
    gateway.invoke(&wider, "1", chat("1")).await.is(FORBIDDEN);
    gateway.close(&wider).await.is("204");

    // The initial task counts, a refused turn does not, and a closed one is not given back.
    gateway.register(&start.turn("2")).await.is("204");
    gateway.close(&start.turn("2")).await.is("204");
    gateway.register(&start.turn("3")).await.is("204");
    gateway.register(&start.turn("4")).await.is("429 AUTH_BUDGET_EXHAUSTED");
    gateway.register(&start.turn("3")).await.is("204");
    assert_eq!(provider.calls(), 0);
}

async fn a_registration_is_repeated_exactly_or_not_at_all(store: Store) {
    let (_provider, deployment, gateway, grant) = running(store).await;
    gateway
        .register(&grant.clone().with("/requestDigest", celln_authz::sha256("another")))
        .await
        .is(CONFLICT);
    let twin = World(deployment.world.get("/connection").clone()).with("/metadata/name", "twin").0;
    deployment.publish(&deployment.world.clone().with("/twin", twin));
    let body = json!({"decision": grant.decision, "connectionName": "twin"});
    gateway
        .control("/internal/register", &grant.permit(), body)
        .await
        .is("409 MODEL_REQUEST_CONFLICT");

    let start = deployment.grant("talk").enduring(3);
    gateway.register(&start).await.is("204");
    gateway.register(&start.turn("2")).await.is("204");
    gateway.register(&start.turn("2").with("/budget/turnCap/requests", 1)).await.is(CONFLICT);
    gateway.register(&start.turn("talk")).await.is(CONFLICT);
    gateway.register(&start.turn("nul\0")).await.is("400 MODEL_REQUEST_MALFORMED");
}

async fn model_work_outlives_the_admission_window_but_not_its_deadline(store: Store) {
    let (provider, deployment, gateway, _) = running(store).await;
    let issued = now() - 58;
    let grant =
        deployment.grant("late").issued_at(issued).with("/budget/turnDeadlineUnix", issued + 75);
    gateway.register(&grant).await.is("204");
    let past =
        deployment.grant("past").issued_at(now() - 9).with("/budget/turnDeadlineUnix", now());
    gateway.register(&past).await.is("403 AUTH_WORK_DEADLINE_EXPIRED");

    eventually("T+70", async || now() >= issued + 70).await;
    gateway.register(&grant).await.is("401 AUTH_TIME_EXPIRED");
    gateway.invoke(&grant, "1", chat("1")).await.is("200");
    // The deadline ends a call in flight. After it, calls are refused with no allowance for skew, although the
    // credential still verifies.
    gateway
        .invoke(&grant, "2", scripted(json!({"hold": true})))
        .await
        .is("502 MODEL_PROVIDER_UNAVAILABLE");
    eventually("the deadline", async || now() >= issued + 75).await;
    gateway.invoke(&grant, "3", chat("3")).await.is("403 AUTH_WORK_DEADLINE_EXPIRED");
    gateway.invoke(&grant, "1", chat("1")).await.is("409 MODEL_REQUEST_CONFLICT");
    gateway.close(&grant).await.is("204");
    assert_eq!(provider.calls(), 2);
}

async fn closing_a_turn_spares_the_run_and_closing_the_run_spares_nothing(store: Store) {
    let (provider, deployment, gateway, _) = running(store).await;
    let start = deployment.grant("talk").enduring(9);
    let second = start.turn("2");
    let third = start.turn("3");
    for grant in [&start, &second, &third] {
        gateway.register(grant).await.is("204");
    }
    let other_hash = |family: &str| json!(format!("{family}:{}", "0".repeat(64)));
    for (path, value) in [
        ("/run/name", json!("other")),
        ("/run/uid", json!("other")),
        ("/budget/budgetId", other_hash("sha256")),
        ("/parent/incarnation", other_hash("blake3")),
    ] {
        gateway.close(&start.clone().with(path, value)).await.is(FORBIDDEN);
    }
    gateway.invoke(&second, "1", chat("1")).await.is("200");
    gateway.close(&second).await.is("204");
    gateway.invoke(&second, "1", chat("1")).await.is("409 MODEL_REQUEST_CONFLICT");
    gateway.invoke(&second, "2", chat("2")).await.is(CLOSED);
    gateway.register(&second).await.is(CONFLICT);
    gateway.invoke(&third, "1", chat("1")).await.is("200");

    for _ in 0..2 {
        gateway.close(&start).await.is("204");
    }
    gateway.invoke(&third, "2", chat("2")).await.is(CLOSED);
    gateway.register(&start.turn("4")).await.is(CONFLICT);
    assert_eq!(provider.calls(), 2);
}

async fn closing_what_was_never_registered_bars_it(store: Store) {
    let (provider, deployment, gateway, _) = running(store).await;
    let one_shot = deployment.grant("never");
    let start = deployment.grant("talk").enduring(2);
    gateway.close(&one_shot).await.is("204");
    gateway.register(&one_shot).await.is(CONFLICT);
    gateway
        .register(&one_shot.clone().with("/budget/budgetId", celln_authz::sha256("another")))
        .await
        .is(CONFLICT);
    gateway.invoke(&one_shot, "1", chat("1")).await.is(FORBIDDEN);

    gateway.close(&start.turn("2")).await.is("204");
    gateway.register(&start).await.is("204");
    gateway.register(&start.turn("2")).await.is(CONFLICT);
    gateway.register(&start.turn("3")).await.is("204");
    assert_eq!(provider.calls(), 0);
}

async fn close_aborts_a_call_in_flight_after_the_policy_is_gone(store: Store) {
    let (provider, deployment, gateway, grant) = running(store).await;
    let other = deployment.grant("other");
    gateway.register(&other).await.is("204");
    let [closed, spared] = [&grant, &other]
        .map(|grant| tokio::spawn(gateway.invoke(grant, "held", scripted(json!({"hold": true})))));
    eventually("both calls are out", async || provider.calls() == 2).await;

    std::fs::remove_dir_all(deployment.path("objects")).unwrap();
    std::fs::create_dir(deployment.path("objects")).unwrap();
    let replica = (store == Store::Postgres).then(|| deployment.start());
    replica.as_ref().unwrap_or(&gateway).close(&grant).await.is("204");
    closed.await.unwrap().is("502 MODEL_PROVIDER_UNAVAILABLE");
    let ledger = deployment.ledger("run");
    assert_eq!(
        json!([
            ledger["calls"][0]["state"],
            ledger["calls"][0]["outcome"],
            ledger["reserved"]["outputTokens"]
        ]),
        json!(["uncertain", "fenced", 10])
    );
    provider.release();
    spared.await.unwrap().is("200");
}
