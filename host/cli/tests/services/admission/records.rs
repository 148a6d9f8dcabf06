//! Tests what the journal keeps, and for how long.

use celln_authz_rig::now;

use super::*;

on_both_stores!(
    a_tombstone_still_answers_and_bars_a_replay,
    a_corrupt_record_is_an_outage,
    prepared_operations_have_a_cap,
    a_restart_catches_up_with_the_executor
);

async fn a_tombstone_still_answers_and_bars_a_replay(store: Store) {
    let (executor, deployment, admission) = running(store).await;
    let done = admission.enrol(deployment.grant("done")).await;
    let live = admission.enrol(Grant::resolve(&deployment.world.clone().enduring())).await;
    for operation in [&done, &live] {
        admission.begin(operation).await.is("202 Admitted");
    }
    let mut status = reaches(&admission, &done, "200 Succeeded").await;
    let permits = executor
        .script()
        .arrived
        .iter()
        .map(|work| work.model_permit.clone().unwrap())
        .collect::<Vec<_>>();
    for text in [String::from_utf8_lossy(&deployment.stored_bytes()).into_owned(), admission.log()]
    {
        assert!(
            permits.iter().all(|permit| !text.contains(permit.rsplit('.').next().unwrap()))
                && !text.contains("token-marker")
        );
    }
    assert!(
        !admission.log().contains("-marker")
            && !admission.get("/metrics").await.text.contains("-marker")
    );

    drop(admission);
    deployment
        .sql("journal", "UPDATE celln_authz_operations SET idle_since = idle_since - 86401")
        .await;
    let admission = deployment.serve("admission");
    status.as_object_mut().unwrap().remove("output").unwrap();
    eventually("the output is erased", async || admission.read(&done).await.json() == status).await;
    // This SQL fails unless exactly one of the two operations has lost its payload and persona.
    deployment.sql("journal", "CREATE TABLE erased (n BIGINT CHECK (n = 1)); INSERT INTO erased SELECT count(*) FROM celln_authz_materials WHERE body IS NULL").await;
    assert_eq!(admission.enrol(done.grant.clone()).await.owner, done.owner);
    admission.prepare(&done.grant.clone().with_material("/systemPrompt", "")).await.is(MISMATCH);
    assert_eq!(
        [admission.begin(&done).await.json(), admission.clean_up(&done).await.json()],
        [status.clone(), status]
    );
    assert_eq!(executor.script().arrived.len(), 2);
}

async fn a_corrupt_record_is_an_outage(store: Store) {
    let (executor, deployment, admission) = running(store).await;
    for (run, damage) in [
        ("a", "UPDATE celln_authz_journal SET progress = 'nonsense'"),
        ("b", "UPDATE celln_authz_materials SET body = replace(body, 'persona', 'another')"),
        ("c", "DELETE FROM celln_authz_materials"),
        ("d", "DELETE FROM celln_authz_journal"),
        (
            "e",
            "DROP TABLE celln_authz_journal; DROP TABLE celln_authz_operations; DROP TABLE celln_authz_materials; DROP TABLE celln_authz_results; DROP TABLE celln_authz_journal_versions",
        ),
    ] {
        let operation = admission.enrol(deployment.grant(run)).await;
        admission.begin(&operation).await.is("202 Admitted");
        deployment.sql("journal", damage).await;
        let replies = [
            admission.begin(&operation).await,
            admission.read(&operation).await,
            admission.clean_up(&operation).await,
        ];
        assert_eq!(tally(&replies), json!({"503": 3}), "{damage}");
    }
    admission.get("/readyz").await.is("503");
    assert_eq!(executor.script().arrived.len(), 5);
}

async fn prepared_operations_have_a_cap(store: Store) {
    let (_executor, mut deployment) = set_up(store).await;
    deployment.admission["maxPrepared"] = 2.into();
    let admission = deployment.serve("admission");
    let first = admission.enrol(deployment.grant("a")).await;
    let second = admission.enrol(deployment.grant("b")).await;
    admission.prepare(&deployment.grant("c")).await.is("503 AUTH_CAPACITY");
    admission.enrol(first.grant.clone()).await;
    admission
        .clean_up(&admission.enrol(deployment.grant("expired").issued_at(now() - 100)).await)
        .await
        .is("200 Cancelled");
    admission.begin(&first).await.is("202 Admitted");
    admission.clean_up(&second).await.is("200 Cancelled");
    let replies =
        race((0..10).map(|run| admission.prepare(&deployment.grant(&run.to_string())))).await;
    assert!(
        (1..=2).contains(&replies.iter().filter(|reply| reply.status == 200).count()),
        "{}",
        tally(&replies)
    );
}

async fn a_restart_catches_up_with_the_executor(store: Store) {
    let (executor, deployment, admission) = running(store).await;
    executor.script().stops_needed = 1;
    let operation = admission.enrol(deployment.grant("run")).await;
    admission.begin(&operation).await.is("202 Admitted");
    executor.script().is_down = true;
    admission.clean_up(&operation).await.is(PENDING);
    drop(admission);
    executor.script().is_down = false;
    let _admission = deployment.serve("admission");
    eventually("the stop is sent with no call", async || executor.script().lingering.is_empty())
        .await;
    assert_eq!(executor.script().arrived.len(), 1);
}
