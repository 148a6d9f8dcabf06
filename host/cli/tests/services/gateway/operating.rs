//! Tests the gateway's logs, metrics, signals and limits.

use celln_authz::Operation;
use celln_authz_rig::{Signal, eventually};

use super::*;

on_both_stores!(no_key_credential_or_prompt_is_logged_counted_or_stored);

const UNAVAILABLE: &str = "503 MODEL_GATEWAY_UNAVAILABLE";

async fn no_key_credential_or_prompt_is_logged_counted_or_stored(store: Store) {
    let (provider, deployment, gateway, grant) = running(store).await;
    let credential = grant.credential(Operation::ModelInvoke);
    let requests = [
        chat(""),
        scripted(json!({"status": 401, "body": "KEY"})),
        scripted(json!({"body": "KEY"})),
        chat_with("n", json!("prompt-marker")),
    ];
    for (id, request) in requests.iter().enumerate() {
        Reply::of(gateway.post(
            "/v1/invoke",
            &credential,
            grant.envelope(&format!("stored-id-{id}"), request),
        ))
        .await;
    }
    Reply::of(gateway.post("/internal/close", &credential, "prompt-marker"))
        .await
        .is("401 MODEL_AUTH_UNAUTHORIZED");
    assert_eq!(provider.calls(), 3);

    let stored = String::from_utf8_lossy(&deployment.stored_bytes()).into_owned();
    let shown =
        String::from_utf8(deployment.command("ledger show --run run").output().unwrap().stdout)
            .unwrap();
    assert!(
        stored.contains("stored-id-0")
            && shown.contains("call stored-id-0: accepted; 10 tokens reserved, 1 observed"),
        "{shown}"
    );
    for text in [stored, shown, gateway.log(), gateway.get("/metrics").await.text] {
        assert!(
            !text.contains("-marker")
                && credential.split('.').all(|segment| !text.contains(segment))
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn each_verdict_has_one_audit_line_and_is_counted() {
    let (_provider, _deployment, gateway, grant) = running(Store::Sqlite).await;
    gateway.invoke(&grant, "1", chat("")).await.is("200");
    gateway
        .invoke(&grant, "2", scripted(json!({"status": 529})))
        .await
        .is("502 MODEL_PROVIDER_UNAVAILABLE");
    gateway
        .invoke(&grant, "3", chat_with("model", json!("another")))
        .await
        .is("403 MODEL_AUTH_FORBIDDEN");
    gateway
        .invoke(
            &Grant { key: 9, ..grant.clone().with("/run/name", "forged\n\u{9b}") },
            "4",
            chat(""),
        )
        .await
        .is("401 AUTH_CRED_KID_UNKNOWN");

    let component = gateway.get("/v1/component").await.json()["sha256"].take();
    let digest = celln_authz::sha256(grant.decision.to_string());
    let members = [
        "event",
        "operation",
        "status",
        "reason",
        "run",
        "decisionDigest",
        "unverifiedRun",
        "providerStatus",
    ];
    let lines = gateway.log_lines();
    assert!(lines.iter().all(|line| line["component"] == component));
    assert_eq!(
        Value::from_iter(
            lines.iter().map(|line| Value::from_iter(members.map(|member| line[member].clone())))
        ),
        json!([
            ["accepted", "register", 204, "OK", "team/run", digest, null, null],
            ["accepted", "invoke", 200, "OK", "team/run", digest, null, null],
            [
                "provider-failed",
                "invoke",
                502,
                "MODEL_PROVIDER_UNAVAILABLE",
                "team/run",
                digest,
                null,
                529
            ],
            ["refused", "invoke", 403, "MODEL_AUTH_FORBIDDEN", "team/run", digest, null, null],
            [
                "refused",
                "invoke",
                401,
                "AUTH_CRED_KID_UNKNOWN",
                null,
                null,
                r"team/forged\n\u{9b}",
                null
            ],
        ])
    );
    let metrics = gateway.get("/metrics").await.is("200").text;
    for line in [
        r#"celln_authz_requests_total{operation="invoke",status="403",reason="MODEL_AUTH_FORBIDDEN"} 1"#,
        r#"celln_authz_provider_calls_total{outcome="status"} 1"#,
        "celln_authz_reserved_tokens_total 20",
        "celln_authz_observed_tokens_total 1",
        "celln_authz_calls_in_flight 0",
    ] {
        assert!(metrics.lines().any(|other| other == line), "{line}\n{metrics}");
    }
    assert!(!metrics.contains("-marker") && gateway.get("/healthz").await.status / 100 == 2);
}

#[tokio::test(flavor = "multi_thread")]
async fn sighup_reloads_the_keys_unless_they_are_bad() {
    let (_provider, deployment, gateway, grant) = running(Store::Sqlite).await;
    let reload = async |event: &str, count| {
        gateway.process.signal(Signal::HUP);
        eventually(event, async || gateway.log().matches(event).count() == count).await;
    };
    for (count, bad) in [
        (1, b"{".to_vec()),
        (
            2,
            std::fs::read(celln_authz_testing::repository("fixtures/signing/test-jwks.json"))
                .unwrap(),
        ),
    ] {
        deployment.write("jwks.json", bad);
        reload("keys-kept", count).await;
        gateway.invoke(&grant, "1", chat("")).await.is("200");
    }
    deployment.trust(&[2]);
    reload("keys-reloaded", 1).await;
    gateway.invoke(&grant, "1", chat("")).await.is("401 AUTH_CRED_KID_UNKNOWN");
    let grant = Grant { key: 2, ..grant };
    gateway.invoke(&grant, "2", chat("")).await.is("200");

    gateway.register(&grant).await.is("204");
    deployment.write("token", "another token");
    reload("keys-reloaded", 2).await;
    gateway.register(&grant).await.is("401 MODEL_AUTH_UNAUTHORIZED");
}

#[tokio::test]
async fn a_withdrawn_key_or_token_stops_working_with_no_signal() {
    let (_provider, mut deployment, gateway, grant) = running(Store::Sqlite).await;
    deployment.resolver["gatewayUrl"] = json!(gateway.url);
    deployment.resolver["gatewayTokenFile"] = json!("token");
    let resolver = deployment.serve("resolver");
    deployment.trust(&[2]);
    deployment.write("token", "another token");
    eventually("the key and both tokens are refused", async || {
        gateway.invoke(&grant, "1", chat("")).await.verdict() == "401 AUTH_CRED_KID_UNKNOWN"
            && gateway.pin(&grant, json!({})).await.status == 401
            && resolver.access(json!({})).await.status == 401
    })
    .await;
    let run = json!({"namespace": "team", "run": "run"});
    Reply::of(resolver.post("/v1/resolve", "another token", run)).await.is("200");

    deployment.write("jwks.json", r#"{"keys":[]}"#);
    eventually("the old keys are reported", async || {
        gateway.get("/metrics").await.text.contains("celln_authz_trust_stale 1")
    })
    .await;
    assert!(gateway.log().contains("cannot-reread"));
}

#[tokio::test(flavor = "multi_thread")]
async fn sigterm_lets_a_call_in_flight_finish() {
    let (provider, deployment, mut gateway, grant) = running(Store::Sqlite).await;
    let call = tokio::spawn(gateway.invoke(&grant, "1", scripted(json!({"hold": true}))));
    eventually("the call is out", async || provider.calls() == 1).await;
    gateway.process.signal(Signal::TERM);
    eventually("it stops listening", async || gateway.get("/healthz").await.status == 0).await;
    provider.release();
    call.await.unwrap().is("200");
    assert!(gateway.process.child.wait().unwrap().success());
    assert_eq!(deployment.ledger("run")["calls"][0]["state"], "terminal");
}

#[tokio::test(flavor = "multi_thread")]
async fn one_namespace_cannot_take_every_slot() {
    let (provider, mut deployment) = set_up(Store::Sqlite).await;
    deployment.config["maxConcurrentCalls"] = 4.into();
    let other = deployment.world.clone().in_namespace("other");
    deployment.publish(&other);
    let gateway = deployment.start();
    let grants = [deployment.grant("run"), Grant::resolve(&other)];
    let mut held = Vec::new();
    for (grant, share) in grants.iter().zip([3, 1]) {
        gateway.register(grant).await.is("204");
        held.extend((0..share).map(|call| {
            tokio::spawn(gateway.invoke(grant, &call.to_string(), scripted(json!({"hold": true}))))
        }));
        eventually("the calls are out", async || provider.calls() == held.len()).await;
        gateway.invoke(grant, "one more", chat("")).await.is(UNAVAILABLE);
    }
    provider.release();
    for call in held {
        call.await.unwrap().is("200");
    }
    gateway.invoke(&grants[0], "one more", chat("")).await.is("200");
}

#[tokio::test(flavor = "multi_thread")]
async fn buffered_bytes_have_one_limit() {
    let (provider, mut deployment) = set_up(Store::Sqlite).await;
    deployment.config["maxBufferedBytes"] = 40_000.into();
    let gateway = deployment.start();
    let grant = deployment.grant("run");
    gateway.register(&grant).await.is("204");
    let large = || chat_with("system", json!("a".repeat(20_000)));
    let mut holding = large();
    holding["metadata"] = json!({"hold": true});
    let held = tokio::spawn(gateway.invoke(&grant, "1", holding));
    eventually("the call is out", async || provider.calls() == 1).await;
    gateway.invoke(&grant, "2", large()).await.is(UNAVAILABLE);
    // Callers cannot take the last quarter, which is left for answers and the controller.
    gateway
        .invoke(&grant, "3", chat_with("system", json!("a".repeat(10_000))))
        .await
        .is(UNAVAILABLE);
    gateway.register(&grant).await.is("204");
    provider.release();
    held.await.unwrap().is("200");
    gateway.invoke(&grant, "2", large()).await.is("200");
}

/// Sympozium's chart gives the pod 512 MiB.
#[tokio::test(flavor = "multi_thread")]
#[ignore = "slow"]
async fn the_default_limits_keep_a_full_load_within_512_mib() {
    let (provider, mut deployment) = set_up(Store::Sqlite).await;
    deployment.config["tlsCertificateFile"] = "cert.pem".into();
    deployment.config["tlsKeyFile"] = "key.pem".into();
    let worlds = ["a", "b", "c", "d"].map(|name| deployment.world.clone().in_namespace(name));
    worlds.iter().for_each(|world| deployment.publish(world));
    let gateway = deployment.start();
    // These prompts fill nearly every slot and most of the callers' bytes, and the answers fill the rest.
    let mut request = scripted(json!({"hold": true, "padding": 300_000}));
    request["messages"][0]["content"] = "a".repeat(180_000).into();
    let mut calls = Vec::new();
    for world in &worlds {
        let grant = Grant::resolve(world).with_caps([256, 2560], [256, 2560]);
        gateway.register(&grant).await.is("204");
        for call in 0..250 {
            calls.push(tokio::spawn(gateway.invoke(&grant, &call.to_string(), request.clone())));
            if call % 25 == 24 {
                eventually("the calls are out", async || provider.calls() == calls.len()).await;
            }
        }
    }
    provider.release();
    for call in calls {
        call.await.unwrap().is("200");
    }
    let peak = gateway.memory("VmHWM");
    println!("peak: {} MiB", peak >> 10);
    assert!(peak < 512 << 10, "{peak} KiB");
}
