//! Checks that a call on which the provider did no work is tried again, under its one reservation.

use std::time::{Duration, Instant};

use celln_authz_rig::eventually;

use super::*;

const FAILED: &str = "502 MODEL_PROVIDER_UNAVAILABLE";

#[tokio::test(flavor = "multi_thread")]
async fn only_a_429_or_a_529_is_sent_again() {
    let (provider, deployment, gateway, grant) = running(Store::Sqlite).await;
    let cases = [
        (429, 4, "200", 5),
        (529, 1, "200", 2),
        (429, 5, FAILED, 5),
        (503, 1, FAILED, 1),
        (408, 1, FAILED, 1),
    ];
    for (index, (status, times, verdict, attempts)) in cases.into_iter().enumerate() {
        let before = provider.calls();
        let script = json!({"status": status, "times": times, "headers": {"retry-after-ms": "1"}});
        gateway.invoke(&grant, &index.to_string(), scripted(script)).await.is(verdict);
        assert_eq!(provider.calls() - before, attempts, "{status} {times} times");
    }
    assert_eq!(deployment.ledger("run")["reserved"], json!({"requests": 5, "outputTokens": 50}));
}

#[tokio::test(flavor = "multi_thread")]
async fn the_providers_delay_is_honoured_within_the_deadline() {
    let (provider, _deployment, gateway, grant) = running(Store::Sqlite).await;
    let after =
        |seconds| scripted(json!({"status": 429, "times": 1, "headers": {"retry-after": seconds}}));
    let started = Instant::now();
    gateway.invoke(&grant, "1", after("1")).await.is("200");
    assert!(started.elapsed() >= Duration::from_secs(1));
    gateway.invoke(&grant, "2", after("3600")).await.is(FAILED);
    assert_eq!(provider.calls(), 3);

    let waiting = tokio::spawn(gateway.invoke(&grant, "3", after("60")));
    eventually("it is turned away", async || provider.calls() == 4).await;
    gateway.close(&grant).await.is("204");
    waiting.await.unwrap().is(FAILED);
    assert_eq!(provider.calls(), 4);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_connection_that_was_refused_is_tried_again() {
    // The port stays ours while it is bound, and refuses connections until something listens on it.
    let unopened = tokio::net::TcpSocket::new_v4().unwrap();
    unopened.set_reuseaddr(true).unwrap();
    unopened.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let address = unopened.local_addr().unwrap();
    let origin = format!("http://{address}");
    let deployment =
        Deployment::new(env!("CARGO_BIN_EXE_celln-authz"), Store::Sqlite, &origin).await;
    let gateway = deployment.start();
    let grant = deployment.grant("run");
    gateway.register(&grant).await.is("204");
    let call = tokio::spawn(gateway.invoke(&grant, "1", chat("")));
    eventually("it is reserved", async || deployment.ledger("run")["reserved"]["requests"] == 1)
        .await;
    let provider = Provider::start_on(address.port(), false);
    call.await.unwrap().is("200");
    assert_eq!(
        (provider.calls(), &deployment.ledger("run")["reserved"]["requests"]),
        (1, &json!(1))
    );
}
