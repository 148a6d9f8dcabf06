//! Checks that work is handed off at most once, whatever races or is signed afresh.

use celln_authz_rig::now;

use super::*;

on_both_stores!(
    racing_starts_hand_off_once,
    nothing_fresh_buys_a_second_execution,
    a_cleanup_that_overtakes_its_start_bars_it,
    cleanup_is_confirmed_only_by_the_executor,
    a_permit_counts_only_inside_its_window
);

async fn racing_starts_hand_off_once(store: Store) {
    let (executor, deployment) = set_up(store).await;
    let both = [deployment.serve("admission"), deployment.serve("admission")];
    let grant = deployment.grant("run");
    let prepared = race((0..20).map(|call| both[call % 2].prepare(&grant))).await;
    assert!(prepared.iter().all(|reply| reply.status == 200 && reply.text == prepared[0].text));
    let operation = both[0].enrol(grant).await;
    let replies = race((0..200).map(|call| both[call % 2].begin(&operation))).await;
    let (replays, first): (Vec<_>, Vec<_>) =
        replies.iter().partition(|reply| reply.headers.contains_key("x-celln-disposition"));
    assert_eq!(Vec::from_iter(first.iter().map(|reply| reply.verdict())), ["202 Admitted"]);
    assert!(replays.iter().all(|reply| reply.status / 100 == 2
        && reply.headers["x-celln-disposition"] == "AUTH_ADMISSION_REPLAY"));
    assert_eq!(executor.script().arrived.len(), 1);

    let status = reaches(&both[1], &operation, "200 Succeeded").await;
    assert!(
        status["receiptDigest"].is_string()
            && status["output"].is_string()
            && status.get("parentIncarnation").is_none()
    );
    assert_eq!(both[0].begin(&operation).await.json(), status);
    assert_eq!(
        (both[0].clean_up(&operation).await.json(), executor.script().arrived.len()),
        (status, 1)
    );
}

async fn nothing_fresh_buys_a_second_execution(store: Store) {
    let (executor, deployment, admission) = running(store).await;
    let world = deployment.world.clone().enduring();
    let operation = admission.enrol(Grant::resolve(&world)).await;
    admission.begin(&operation).await.is("202 Admitted");
    let later =
        operation.grant.clone().issued_at(now() - 1).with("/windows/admissionDeadline", now() + 30);
    admission.prepare(&later).await.is(MISMATCH);
    admission
        .begin(&Enrolled { grant: later, ..operation.clone() })
        .await
        .is("401 AUTH_DECISION_DIGEST_MISMATCH");

    drop(admission);
    let admission = deployment.serve("admission");
    for other in [
        world.with("/request/incarnation", format!("blake3:{}", "a".repeat(64))),
        deployment.world.clone(),
    ] {
        let other = admission.enrol(Grant::resolve(&other)).await;
        assert_ne!(other.id, operation.id);
        admission.begin(&other).await.is(MISMATCH);
        // The refused operation can still be cleaned up, and that leaves the real one alone.
        admission.clean_up(&other).await.is("200 Refused AUTH_REQUEST_BINDING_MISMATCH");
    }
    assert!(admission.begin(&operation).await.headers.contains_key("x-celln-disposition"));
    reaches(&admission, &operation, "202 Running").await;
    let script = executor.script();
    assert_eq!((script.arrived.len(), script.stops), (1, 0));
}

async fn a_cleanup_that_overtakes_its_start_bars_it(store: Store) {
    let (executor, deployment, admission) = running(store).await;
    let unsent = admission.enrol(deployment.grant("unsent")).await;
    admission.clean_up(&unsent).await.is("200 Cancelled");
    admission.begin(&unsent).await.is("200 Cancelled");

    executor.script().delays_hand_offs = true;
    let delayed = admission.enrol(deployment.grant("delayed")).await;
    let start = tokio::spawn(admission.begin(&delayed));
    eventually("the hand-off is on its way", async || executor.script().arrived.len() == 1).await;
    admission.read(&delayed).await.is("202 Admitted");
    admission.clean_up(&delayed).await.is("200 Cancelled");
    executor.script().delays_hand_offs = false;
    start.await.unwrap().is("200 Cancelled");
    assert!(executor.script().taken.is_empty());
}

async fn cleanup_is_confirmed_only_by_the_executor(store: Store) {
    let (executor, deployment, admission) = running(store).await;
    executor.script().stops_needed = usize::MAX;
    let operation = admission.enrol(deployment.grant("run")).await;
    admission.read(&operation).await.is("202 Prepared");
    admission.begin(&operation).await.is("202 Admitted");
    admission.read(&operation).await.is("202 Running");
    executor.script().is_down = true;
    admission.read(&operation).await.is("503");
    admission.get("/readyz").await.is("204");
    admission.clean_up(&operation).await.is(PENDING);
    executor.script().is_down = false;
    admission.clean_up(&operation).await.is(PENDING);

    // A restarted executor cannot say how the work ended, only that it has.
    executor.restart();
    admission.clean_up(&operation).await.is(PENDING);
    executor.script().lingering.clear();
    let status = admission.clean_up(&operation).await.is("200 Cancelled").text;
    executor.script().is_down = true;
    assert_eq!(admission.read(&operation).await.text, status);
}

async fn a_permit_counts_only_inside_its_window(store: Store) {
    let (executor, deployment, admission) = running(store).await;
    let late = admission.enrol(deployment.grant("late").issued_at(now() - 66)).await;
    admission.begin(&late).await.is("401 AUTH_TIME_EXPIRED");
    admission.read(&late).await.is("200 Refused AUTH_ADMISSION_WINDOW_EXPIRED");

    // The model permit has 5 seconds' grace, and the host gives none.
    let overdue = admission
        .enrol(
            deployment
                .grant("overdue")
                .issued_at(now() - 30)
                .with("/budget/turnDeadlineUnix", now()),
        )
        .await;
    admission.begin(&overdue).await.is("422 AUTH_WORK_DEADLINE_EXPIRED");
    admission.read(&overdue).await.is("200 Refused AUTH_WORK_DEADLINE_EXPIRED");
    assert!(executor.script().arrived.is_empty());
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn a_crowd_prepares_with_the_database_far_away() {
    let (_executor, mut deployment) = set_up(Store::Postgres).await;
    let _link = deployment.link_database(Duration::from_millis(20)).await;
    let admission = deployment.serve("admission");
    let earlier = admission.enrol(deployment.grant("earlier")).await;
    let prepares =
        Vec::from_iter((0..300).map(|run| admission.prepare(&deployment.grant(&run.to_string()))));
    let (replies, cleanup) = tokio::join!(race(prepares), admission.clean_up(&earlier));
    assert_eq!((tally(&replies), cleanup.status), (json!({"200": 300}), 200));
}
