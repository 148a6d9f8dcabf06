use celln_authz_rig::Signal;
use celln_authz_testing::{items, read_json, repository, text};

use super::*;

on_both_stores!(
    racing_calls_stop_exactly_at_each_cap,
    racing_copies_make_one_call,
    nothing_refills_a_budget,
    the_contracts_sequence
);

const SPENT: &str = "429 AUTH_BUDGET_EXHAUSTED";
const AMPLE: [u64; 2] = [6000, 60_000];

async fn racing_calls_stop_exactly_at_each_cap(store: Store) {
    race_through(1, store).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn three_gateways_share_each_cap() {
    race_through(3, Store::Postgres).await;
}

async fn race_through(gateways: usize, store: Store) {
    let (provider, deployment) = set_up(store).await;
    let gateways: Vec<_> = (0..gateways).map(|_| deployment.start()).collect();
    // Two turns share a run cap, so that no turn cap could account for the result.
    for (run, run_cap, turn_cap, turns) in [
        ("run-requests", [60, AMPLE[1]], [60, AMPLE[1]], 2),
        ("run-tokens", [AMPLE[0], 609], [AMPLE[0], 609], 2),
        ("turn-requests", AMPLE, [60, AMPLE[1]], 1),
        ("turn-tokens", AMPLE, [AMPLE[0], 600], 1),
    ] {
        let start = deployment.grant(run).enduring(2).with_caps(run_cap, turn_cap);
        let grants = [start.clone(), start.turn("second")];
        for grant in &grants {
            let (first, last) =
                tokio::join!(gateways[0].register(grant), gateways.last().unwrap().register(grant));
            assert_eq!(tally(&[first, last]), json!({"204": 2}));
        }
        let before = provider.calls();
        let replies = race((0..500).map(|call| {
            gateways[call % gateways.len()].invoke(
                &grants[call % turns],
                &call.to_string(),
                chat(run),
            )
        }))
        .await;
        assert_eq!(
            (tally(&replies), provider.calls() - before),
            (json!({"200": 60, SPENT: 440}), 60),
            "{run}"
        );
        let ledger = deployment.ledger(run);
        assert_eq!(
            json!([ledger["reserved"], ledger["observed"]]),
            json!([{"requests": 60, "outputTokens": 600}, {"requests": 60, "outputTokens": 60}])
        );
    }
}

async fn racing_copies_make_one_call(store: Store) {
    let (provider, deployment, gateway, grant) = running(store).await;
    let others: Vec<_> =
        (0..2).filter(|_| store == Store::Postgres).map(|_| deployment.start()).collect();
    let gateways: Vec<_> = others.iter().chain([&gateway]).collect();
    let replies = race(
        (0..100).map(|call| gateways[call % gateways.len()].invoke(&grant, "same", chat("once"))),
    )
    .await;
    assert!(
        replies
            .iter()
            .all(|reply| ["200", "409 MODEL_REQUEST_CONFLICT"].contains(&&*reply.verdict())),
        "{}",
        tally(&replies)
    );
    let original = replies.iter().find(|reply| reply.status == 200).unwrap();

    // Only the process that made the call still holds its answer.
    let again =
        race(gateways.iter().map(|gateway| gateway.invoke(&grant, "same", chat("once")))).await;
    assert_eq!(again.iter().filter(|reply| reply.text == original.text).count(), 1);
    gateway.invoke(&grant, "same", chat("changed")).await.is("409 AUTH_REQUEST_ID_CONFLICT");
    assert_eq!(
        (provider.calls(), &deployment.ledger("run")["reserved"]["requests"]),
        (1, &json!(1))
    );
}

async fn nothing_refills_a_budget(store: Store) {
    let (provider, deployment) = set_up(store).await;
    let gateway = deployment.start();
    let grant = deployment.grant("run").with_caps([2, 100], [2, 100]);
    gateway.register(&grant).await.is("204");
    gateway.invoke(&grant, "1", chat("1")).await.is("200");
    gateway
        .invoke(&grant, "2", scripted(json!({"status": 500})))
        .await
        .is("502 MODEL_PROVIDER_UNAVAILABLE");
    gateway.process.signal(Signal::KILL);

    let gateway = deployment.start();
    gateway.register(&grant).await.is("204");
    // Each of these calls has a new credential.
    let error = gateway.invoke(&grant, "3", chat("3")).await.is(SPENT).json()["error"].take();
    assert!(text(&error).ends_with("cap is 2 requests and 100 output tokens; reserved 2 requests and 20 tokens; observed 1 tokens"), "{error}");
    assert!(
        gateway
            .invoke(&grant, "1", chat("1"))
            .await
            .is("409 MODEL_REQUEST_CONFLICT")
            .text
            .contains("terminal and its outcome accepted")
    );
    for other in [
        grant.clone().with_caps([9, 100], [9, 100]),
        grant.clone().with("/budget/budgetId", celln_authz::sha256("another")),
    ] {
        gateway.register(&other).await.is("409 AUTH_BUDGET_REGISTER_CONFLICT");
        gateway.invoke(&other, "4", chat("4")).await.is("403 MODEL_AUTH_FORBIDDEN");
    }
    assert_eq!(provider.calls(), 2);
}

async fn the_contracts_sequence(store: Store) {
    run_sequence(store, repository("fixtures/cases.json.gz")).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL and outside data"]
async fn upstreams_sequence() {
    for store in [Store::Sqlite, Store::Postgres] {
        run_sequence(
            store,
            celln_authz_testing::outside("upstream/celln-authorisation/v1/cases.json.gz"),
        )
        .await;
    }
}

async fn run_sequence(store: Store, cases: std::path::PathBuf) {
    let sequence = read_json(cases)["sequences"][0].take();
    let (provider, mut deployment) = set_up(store).await;
    deployment.world = deployment.world.clone().with("/connection/spec/maxOutputTokens", 1024);
    deployment.publish(&deployment.world);
    let gateway = deployment.start();
    let start = deployment
        .grant("run")
        .enduring(3)
        .with("/budget/runCap", sequence["runCap"].clone())
        .with("/budget/turnCap", sequence["turnCap"].clone());
    gateway.register(&start).await.is("204");
    let mut accepted = 0;
    for action in items(&sequence["actions"]) {
        let turn = start.turn(text(&action["turnId"]));
        let mut request = chat(text(&action["digest"]));
        request["max_tokens"] = action["reserveOutput"].clone();
        gateway.register(&turn).await.is("204");
        let reply = gateway.invoke(&turn, text(&action["id"]), request).await;
        accepted += usize::from(action["expect"] == "accept");
        let expected = if ["accept", "recover"].contains(&text(&action["expect"])) {
            "200"
        } else {
            text(&action["expect"])
        };
        assert!(
            reply.verdict().ends_with(expected) && provider.calls() == accepted,
            "{action}: {}",
            reply.text
        );
    }
    assert_eq!(accepted, 3);
}
