//! Tests admission in front of Celln, with our own admission in Celln's place.

use celln_authz_rig::{Signal, TOKEN};
use celln_authz_testing::World;

use super::*;

on_both_stores!(
    a_conversation_goes_through_the_front,
    a_run_that_is_refused_at_its_start_can_be_deleted
);

async fn a_conversation_goes_through_the_front(store: Store) {
    let (executor, deployment) = set_up(store).await;
    let back_end = deployment.serve_back_end();
    let front = deployment.serve_front(&back_end.url);
    let capabilities =
        front.client.get(format!("{}/v1/capabilities", front.url)).bearer_auth(TOKEN);
    assert_eq!(
        Reply::of(capabilities).await.json()["scopedHttpsContracts"],
        json!(["celln.scoped-https/v1"])
    );

    let world = deployment.world.clone().enduring().with("/run/spec/enduring/maxTurns", 2);
    let parent = front.enrol(Grant::resolve(&world)).await;
    let turn = async |name: &str| front.enrol(parent.grant.resolve_turn(&world, name)).await;
    executor.script().stops_needed = 1;
    front.begin(&parent).await.is("202 Admitted");
    let early = turn("early").await;
    front.begin(&early).await.is("409 AUTH_BUSY");
    front.read(&early).await.is("200 Refused AUTH_BUSY");

    // The turn that Celln refused does not count against the run's two turns.
    executor.script().stops_needed = 0;
    executor.script().lingering.clear();
    let second = turn("second").await;
    front.begin(&second).await.is("202 Admitted");
    let answer = reaches(&front, &second, "200 Succeeded").await;
    assert!(
        ["output", "childId", "receiptDigest", "turnId"]
            .iter()
            .all(|name| answer[name].is_string())
    );
    front.begin(&turn("third").await).await.is("429 AUTH_BUDGET_EXHAUSTED");
    assert!(front.read(&parent).await.is("202 Running").json()["output"].is_string());

    for operation in [&early, &second, &parent] {
        cleaned_up(&front, operation).await;
    }
    front.begin(&turn("late").await).await.is(LOST);
    assert_eq!(executor.script().taken, [&*parent.id, &second.id]);

    // With the back end down, a final status is still answered, and the outage is never taken for a lost context.
    let open = front.enrol(deployment.grant("open")).await;
    front.begin(&open).await.is("202 Admitted");
    back_end.process.signal(Signal::KILL);
    assert_eq!(front.read(&second).await.json(), answer);
    front.clean_up(&parent).await.is("200 Cancelled");
    let replies = [
        front.read(&open).await,
        front.clean_up(&open).await,
        front.prepare(&deployment.grant("new")).await,
    ];
    assert_eq!(tally(&replies), json!({"503": 3}));
    assert!(!front.log().contains("-marker"));
}

async fn a_run_that_is_refused_at_its_start_can_be_deleted(store: Store) {
    let (executor, mut deployment) = set_up(store).await;
    deployment.adopt(deployment.world.clone().with("/fetch/spec/entryPoint", "/https-post-json"));
    let direct = deployment.serve("admission");
    let operation = direct.enrol(deployment.grant("direct")).await;
    let refusal = direct.begin(&operation).await.is("422 AUTH_PROTOCOL_UNSUPPORTED");
    assert!(refusal.text.contains("sympozium-0.12"), "{}", refusal.text);
    direct.clean_up(&operation).await.is("200 Refused AUTH_PROTOCOL_UNSUPPORTED");
    drop(direct);

    // The back end would run this tool, so any refusal comes from the front.
    deployment.admission["dialect"] = "sympozium-0.12".into();
    let back_end = deployment.serve_back_end();
    for (dialect, verdict) in
        [("contract-v1", "422 AUTH_PROTOCOL_UNSUPPORTED"), ("sympozium-0.12", "202 Admitted")]
    {
        deployment.admission["dialect"] = dialect.into();
        let front = deployment.serve_front(&back_end.url);
        let operation = front.enrol(deployment.grant(dialect)).await;
        front.begin(&operation).await.is(verdict);
        cleaned_up(&front, &operation).await;
    }
    let limits = Vec::from_iter(executor.script().arrived.iter().map(|work| json!(work.limits)));
    assert_eq!(
        (limits.len(), &limits[0]["https"], &limits[0]["httpsPost"]["maxBodyBytes"]),
        (1, &Value::Null, &json!(4096))
    );
}

/// Sympozium issues a one-shot on a native profile as a conversation of one turn.
#[tokio::test(flavor = "multi_thread")]
async fn a_conversation_of_one_turn_is_started() {
    let (_executor, deployment) = set_up(Store::Sqlite).await;
    let back_end = deployment.serve_back_end();
    let front = deployment.serve_front(&back_end.url);
    let world: World = deployment.world.clone().enduring().with("/run/spec/enduring/maxTurns", 1);
    let operation = front.enrol(Grant::resolve(&world).with_caps([6, 3072], [6, 3072])).await;
    front.begin(&operation).await.is("202 Admitted");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_setting_that_the_front_would_not_enforce_is_an_error() {
    let (_executor, deployment) = set_up(Store::Sqlite).await;
    for (key, value) in [
        ("closurePolicyFile", json!("closure-policy.json")),
        ("executorUrl", json!("https://executor.example")),
        ("cellnUrl", json!("http://celln.example")),
        ("cellnTokenFile", json!("absent")),
        ("dialect", json!("sympozium")),
    ] {
        let mut config = deployment.front_config("https://celln.example");
        config[key] = value;
        deployment.write("front.json", config.to_string());
        let message = failure(deployment.command_with("serve admission", "front.json"));
        assert!(message.contains(&format!("`{key}`")), "{message}");
    }
}
