//! Checks that nothing that one caller does, or fails to do, stops the others.

use celln_authz::Operation;
use celln_authz_rig::{Signal, eventually};
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpSocket, TcpStream};

use super::*;

/// Starts a gateway, and registers a run with a large budget in each of two namespaces.
async fn two_tenants() -> (Provider, Deployment, Service, [Grant; 2]) {
    let (provider, deployment) = set_up(Store::Sqlite).await;
    let other = deployment.world.clone().in_namespace("other");
    deployment.publish(&other);
    let grants = [deployment.grant("run"), Grant::resolve(&other)]
        .map(|grant| grant.with_caps([2000, 20_000], [2000, 20_000]));
    let gateway = deployment.start();
    for grant in &grants {
        gateway.register(grant).await.is("204");
    }
    (provider, deployment, gateway, grants)
}

fn with_large_prompt(mut request: Value) -> Value {
    request["messages"][0]["content"] = "a".repeat(261_000).into();
    request
}

/// Asserts that the other tenant's largest calls work, as do the probe and closing the first tenant's run.
async fn others_are_served(gateway: &Service, [greedy, other]: &[Grant; 2]) {
    let largest = || with_large_prompt(scripted(json!({"padding": 1_000_000})));
    let replies =
        race((0..10).map(|call| gateway.invoke(other, &call.to_string(), largest()))).await;
    assert_eq!(tally(&replies), json!({"200": 10}));
    gateway.get("/readyz").await.is("204");
    gateway.close(greedy).await.is("204");
}

/// Sends a call that announces `missing` more bytes than it has, and never reads the answer.
async fn send_and_stall(gateway: &Service, bearer: &str, body: &str, missing: usize) -> TcpStream {
    let socket = TcpSocket::new_v4().unwrap();
    socket.set_recv_buffer_size(4096).unwrap();
    let mut stream =
        socket.connect(gateway.url.trim_start_matches("http://").parse().unwrap()).await.unwrap();
    let length = body.len() + missing;
    let request = format!(
        "POST /v1/invoke HTTP/1.1\r\nhost: a\r\nauthorization: Bearer {bearer}\r\ncontent-length: {length}\r\n\r\n{body}"
    );
    // The gateway may refuse the request and close the connection before all of it is sent.
    let _ = stream.write_all(request.as_bytes()).await;
    stream
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "slow"]
async fn one_runs_slow_large_calls_leave_room() {
    let (provider, _deployment, gateway, grants) = two_tenants().await;
    let request = with_large_prompt(scripted(json!({"hold": true})));
    let mut calls = Vec::new();
    for call in 0..768 {
        calls.push(tokio::spawn(gateway.invoke(&grants[0], &call.to_string(), request.clone())));
        if call % 32 == 31 {
            let refused = || calls.iter().filter(|call| call.is_finished()).count();
            eventually("each is out or refused", async || {
                provider.calls() + refused() == calls.len()
            })
            .await;
        }
    }
    assert!((600..768).contains(&provider.calls()), "{}", provider.calls());
    others_are_served(&gateway, &grants).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "slow"]
async fn one_runs_unread_answers_leave_room() {
    let (provider, _deployment, gateway, grants) = two_tenants().await;
    let credential = grants[0].credential(Operation::ModelInvoke);
    let request = scripted(json!({"padding": 1_000_000}));
    let mut stalled = Vec::new();
    for call in 0..300 {
        stalled.push(
            send_and_stall(
                &gateway,
                &credential,
                &grants[0].envelope(&call.to_string(), &request),
                0,
            )
            .await,
        );
    }
    let refused = async || {
        gateway.metric("requests_total{operation=\"invoke\",status=\"503\"").await as usize
    };
    eventually("each is out or refused", async || provider.calls() + refused().await >= 300).await;
    others_are_served(&gateway, &grants).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn unfinished_uploads_leave_room_whoever_sends_them() {
    let (_provider, _deployment, gateway, grants) = two_tenants().await;
    let body = " ".repeat((1 << 20) - 1);
    let mut stalled = Vec::new();
    for bearer in ["nonsense".into(), grants[0].credential(Operation::ModelInvoke)] {
        for _ in 0..240 {
            stalled.push(send_and_stall(&gateway, &bearer, &body, 1).await);
        }
    }
    others_are_served(&gateway, &grants).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "slow"]
async fn runs_that_a_replica_has_not_seen_share_their_namespaces_room() {
    let (_provider, deployment, first, grants) = two_tenants().await;
    let runs = Vec::from_iter((0..240).map(|run| deployment.grant(&run.to_string())));
    for run in &runs {
        first.register(run).await.is("204");
    }
    drop(first);
    let gateway = deployment.start();
    let body = " ".repeat((1 << 20) - 1);
    let mut stalled = Vec::new();
    for run in &runs {
        let credential = run.credential(Operation::ModelInvoke);
        stalled.push(send_and_stall(&gateway, &credential, &body, 1).await);
    }
    others_are_served(&gateway, &grants).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_log_that_nobody_reads_stops_nothing() {
    let (_provider, deployment) = set_up(Store::Sqlite).await;
    let mut gateway = Service::start_with_unread_log(deployment.command("serve gateway"));
    let grant = deployment.grant("run");
    eventually("lines are dropped", async || {
        race((0..500).map(|_| Reply::of(gateway.post("/unknown", "", "")))).await;
        gateway.metric("log_lines_dropped_total").await > 0
    })
    .await;
    gateway.register(&grant).await.is("204");
    gateway.invoke(&grant, "1", chat("")).await.is("200");
    gateway.process.signal(Signal::TERM);
    assert!(gateway.process.child.wait().unwrap().success());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_closed_or_spent_run_needs_no_object() {
    let (_provider, deployment) = set_up(Store::Sqlite).await;
    let gateway = deployment.start();
    let grants = [("closed", [9, 90]), ("no-requests", [1, 90]), ("no-tokens", [9, 19])]
        .map(|(run, cap)| deployment.grant(run).with_caps(cap, cap));
    for grant in &grants {
        gateway.register(grant).await.is("204");
        gateway.invoke(grant, "known", chat("")).await.is("200");
    }
    gateway.close(&grants[0]).await.is("204");
    deployment.write("objects/team.json", "this cannot be read");

    let spent = ("429 AUTH_BUDGET_EXHAUSTED", "200");
    for (grant, (new, repeat)) in
        grants.iter().zip([("403 AUTH_BUDGET_CLOSED", "409 MODEL_REQUEST_CONFLICT"), spent, spent])
    {
        gateway.invoke(grant, "new", chat("")).await.is(new);
        gateway.invoke(grant, "known", chat("")).await.is(repeat);
        gateway.invoke(grant, "known", chat("other")).await.is("409 AUTH_REQUEST_ID_CONFLICT");
    }
}
