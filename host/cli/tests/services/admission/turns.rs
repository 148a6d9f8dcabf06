use celln_authz_testing::World;

use super::*;

on_both_stores!(
    turns_come_one_at_a_time_up_to_the_cap,
    a_turn_may_not_alter_its_run,
    a_lost_parent_is_never_recreated
);

/// Returns a world with an enduring run of at most three turns.
fn conversation(deployment: &Deployment, run_uid: &str) -> World {
    deployment
        .world
        .clone()
        .enduring()
        .with("/run/spec/enduring/maxTurns", 3)
        .with("/run/metadata/uid", run_uid)
}

async fn answered(admission: &Service, world: &World) -> Enrolled {
    let parent = admission.enrol(Grant::resolve(world)).await;
    admission.begin(&parent).await.is("202 Admitted");
    eventually("the initial task is answered", async || {
        admission.read(&parent).await.is("202 Running").json()["output"].is_string()
    })
    .await;
    parent
}

async fn turns_come_one_at_a_time_up_to_the_cap(store: Store) {
    let (executor, deployment, admission) = running(store).await;
    executor.script().stops_needed = 1;
    let world = conversation(&deployment, "run");
    let parent = admission.enrol(Grant::resolve(&world)).await;
    let turn = async |name: &str| admission.enrol(parent.grant.resolve_turn(&world, name)).await;
    admission.begin(&parent).await.is("202 Admitted");
    let early = turn("early").await;
    admission.begin(&early).await.is("409 AUTH_BUSY");
    let refused = admission.read(&early).await.is("200 Refused AUTH_BUSY").json();
    assert_eq!(
        (&refused["turnId"], &refused["parentIncarnation"]),
        (&json!("early"), &parent.grant.decision["parent"]["incarnation"])
    );

    // The next turn must be admitted although nobody has read the parent's answer. The refused turn has not used up one
    // of the three.
    executor.script().lingering.clear();
    let mut racing = Vec::new();
    for name in ["a", "b", "c", "d", "e", "f"] {
        racing.push(turn(name).await);
    }
    let replies = race(racing.iter().map(|turn| admission.begin(turn))).await;
    assert_eq!(tally(&replies), json!({"202 Admitted": 1, "409 AUTH_BUSY": 5}));
    let second = &racing[replies.iter().position(|reply| reply.status == 202).unwrap()];
    cleaned_up(&admission, second).await;

    executor.script().stops_needed = 0;
    let third = turn("third").await;
    admission.begin(&third).await.is("202 Admitted");
    assert!(reaches(&admission, &third, "200 Succeeded").await["childId"].is_string());
    let fourth = turn("fourth").await;
    admission.begin(&fourth).await.is("429 AUTH_BUDGET_EXHAUSTED");
    admission.read(&fourth).await.is("200 Refused AUTH_BUDGET_EXHAUSTED");

    let answer = admission.read(&parent).await.is("202 Running").json()["output"].take();
    assert_eq!(cleaned_up(&admission, &parent).await.is("200 Cancelled").json()["output"], answer);
    admission.begin(&turn("late").await).await.is(LOST);
    assert_eq!(executor.script().taken, [&*parent.id, &second.id, &third.id]);
}

async fn a_turn_may_not_alter_its_run(store: Store) {
    let (executor, deployment, admission) = running(store).await;
    let world = conversation(&deployment, "run");
    let parent = answered(&admission, &world).await;
    let turn = |name| parent.grant.resolve_turn(&world, name);
    admission
        .prepare(&turn("a").with_material("/payload", "another message"))
        .await
        .is("422 AUTH_REQUEST_BINDING_MISMATCH");
    let deadline = parent.grant.decision["budget"]["parentDeadlineUnix"].as_i64().unwrap();
    for altered in [
        turn("b").with("/budget/maxTurns", 4),
        turn("c").with("/budget/runCap/requests", 51),
        turn("d").with("/budget/parentDeadlineUnix", deadline + 1),
        turn("e").with_material("/systemPrompt", "another-marker"),
    ] {
        admission.begin(&admission.enrol(altered).await).await.is(MISMATCH);
    }
    let good = admission.enrol(turn("f")).await;
    let reworded = Grant::resolve_turn(&parent.grant, &world, "f")
        .with("/requestDigest", celln_authz::sha256("another"));
    admission
        .begin(&Enrolled { grant: reworded, ..good.clone() })
        .await
        .is("401 AUTH_DECISION_DIGEST_MISMATCH");
    admission.begin(&good).await.is("202 Admitted");

    let stray = Grant::resolve(
        &conversation(&deployment, "stray")
            .with("/request/incarnation", format!("blake3:{}", "a".repeat(64))),
    );
    let stray = admission.enrol(stray).await;
    admission.begin(&stray).await.is("409 AUTH_PARENT_TURN_MISMATCH");
    admission.read(&stray).await.is("200 Refused AUTH_PARENT_TURN_MISMATCH");
    assert_eq!(executor.script().arrived.len(), 2);
}

async fn a_lost_parent_is_never_recreated(store: Store) {
    let (executor, deployment, admission) = running(store).await;
    let world = conversation(&deployment, "never-started");
    admission
        .begin(&admission.enrol(Grant::resolve(&world).resolve_turn(&world, "a")).await)
        .await
        .is(LOST);

    // The executor ends this parent on its own, as it does at the deadline.
    let world = conversation(&deployment, "died");
    let parent = answered(&admission, &world).await;
    let name = executor.script().arrived[0].name.clone();
    celln_authz_executor::Executor::stop(&*executor, &name).await.unwrap();
    reaches(&admission, &parent, "202 Uncertain").await;
    admission.begin(&admission.enrol(parent.grant.resolve_turn(&world, "a")).await).await.is(LOST);

    // A restart of admission loses nothing, but a restart of the executor loses the parent.
    let world = conversation(&deployment, "run");
    let parent = answered(&admission, &world).await;
    drop(admission);
    let admission = deployment.serve("admission");
    let first = admission.enrol(parent.grant.resolve_turn(&world, "a")).await;
    admission.begin(&first).await.is("202 Admitted");
    let result = reaches(&admission, &first, "200 Succeeded").await;
    executor.restart();
    let second = admission.enrol(parent.grant.resolve_turn(&world, "b")).await;
    assert_eq!(
        (&second.owner, &admission.enrol(parent.grant.clone()).await.owner),
        (&parent.owner, &parent.owner)
    );
    admission.begin(&second).await.is(LOST);
    admission.begin(&parent).await.is(LOST);
    admission.read(&parent).await.is("202 Uncertain");
    assert_eq!(admission.read(&first).await.json(), result);
    admission.clean_up(&parent).await.is("200 Cancelled");
    assert_eq!(executor.script().arrived.len(), 3);
}
