//! Checks that calls that are paid for outlast a short failure of PostgreSQL.

use celln_authz_rig::{Signal, eventually};
use tokio::task::JoinHandle;
use tokio::time::sleep;

use super::*;

/// Starts calls that the provider holds.
async fn hold(
    provider: &Provider,
    gateway: &Service,
    grant: &Grant,
    count: usize,
) -> Vec<JoinHandle<Reply>> {
    let before = provider.calls();
    let held = || scripted(json!({"hold": true}));
    let calls =
        (0..count).map(|call| tokio::spawn(gateway.invoke(grant, &format!("held-{call}"), held())));
    let calls = calls.collect();
    eventually("the calls are out", async || provider.calls() == before + count).await;
    calls
}

async fn all_succeed(calls: Vec<JoinHandle<Reply>>) {
    for call in calls {
        call.await.unwrap().is("200");
    }
}

async fn register(deployment: &Deployment, gateway: &Service, run: &str) -> Grant {
    let grant = deployment.grant(run).with_caps([1000, 100_000], [1000, 100_000]);
    gateway.register(&grant).await.is("204");
    grant
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn a_locked_run_holds_up_no_other_and_aborts_no_call() {
    let (provider, deployment) = set_up(Store::Postgres).await;
    let gateway = deployment.start();
    let locked = register(&deployment, &gateway, "locked").await;
    let other = register(&deployment, &gateway, "other").await;
    let own = hold(&provider, &gateway, &locked, 5).await;
    let others = hold(&provider, &gateway, &other, 50).await;

    let outsider = deployment.postgres.as_ref().unwrap().client().await;
    outsider
        .batch_execute("BEGIN; SELECT FROM celln_authz_runs WHERE run_uid = 'locked' FOR UPDATE")
        .await
        .unwrap();
    let twelve_seconds = sleep(Duration::from_secs(12));
    let mut calls = 0..;
    let waiting = tokio::spawn(gateway.invoke(&locked, "new", chat("")));
    while !waiting.is_finished() {
        gateway.invoke(&other, &calls.next().unwrap().to_string(), chat("")).await.is("200");
        sleep(Duration::from_millis(50)).await;
    }
    waiting.await.unwrap().is("503 MODEL_GATEWAY_UNAVAILABLE");
    provider.release();
    all_succeed(others).await;
    gateway.get("/readyz").await.is("204");

    twelve_seconds.await;
    assert!(!own.iter().any(JoinHandle::is_finished));
    outsider.batch_execute("COMMIT").await.unwrap();
    all_succeed(own).await;
    assert_eq!(deployment.ledger("locked")["reserved"]["requests"], 5);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn a_frozen_replica_loses_its_locks_before_others_give_up() {
    let (provider, mut deployment) = set_up(Store::Postgres).await;
    let healthy = deployment.start();
    // Over a long link a transaction stays open long enough to be caught.
    let _link = deployment.link_database(Duration::from_millis(600)).await;
    let frozen = deployment.start();
    let grant = register(&deployment, &healthy, "run").await;
    let held = hold(&provider, &healthy, &grant, 10).await;

    let _call = tokio::spawn(frozen.invoke(&grant, "frozen", chat("")));
    let observer = deployment.postgres.as_ref().unwrap().client().await;
    let holders = "SELECT FROM pg_locks WHERE locktype = 'advisory'";
    eventually("it holds the lock", async || {
        !observer.query(holders, &[]).await.unwrap().is_empty()
    })
    .await;
    frozen.process.signal(Signal::STOP);

    healthy.invoke(&grant, "after", chat("")).await.is("200");
    provider.release();
    all_succeed(held).await;
    assert_eq!(deployment.ledger("run")["reserved"]["requests"], 11);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn paid_answers_outlast_a_restart_and_a_stall() {
    for restarts in [true, false] {
        let (provider, mut deployment) = set_up(Store::Postgres).await;
        let link = deployment.link_database(Duration::ZERO).await;
        let gateway = deployment.start();
        let grant = register(&deployment, &gateway, "run").await;
        let calls = hold(&provider, &gateway, &grant, 100).await;

        let postgres = deployment.postgres.as_mut().unwrap();
        if restarts {
            postgres.stop()
        } else {
            link.stall(true)
        }
        provider.release();
        sleep(Duration::from_secs(if restarts { 1 } else { 6 })).await;
        assert!(
            !calls.iter().any(JoinHandle::is_finished),
            "an answer came before it was recorded"
        );
        if restarts {
            postgres.restart().await
        } else {
            link.stall(false)
        }
        all_succeed(calls).await;
        assert_eq!(
            deployment.ledger("run")["observed"],
            json!({"requests": 100, "outputTokens": 100})
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn a_read_only_database_is_not_ready() {
    let (_provider, deployment, gateway, _) = running(Store::Postgres).await;
    let administrator = deployment.postgres.as_ref().unwrap().client().await;
    for (setting, status) in [("on", 503), ("off", 204)] {
        administrator
            .batch_execute(&format!("ALTER SYSTEM SET default_transaction_read_only = {setting}"))
            .await
            .unwrap();
        administrator.batch_execute("SELECT pg_reload_conf()").await.unwrap();
        eventually(setting, async || gateway.get("/readyz").await.status == status).await;
    }
}
