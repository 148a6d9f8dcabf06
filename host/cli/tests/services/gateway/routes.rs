//! Tests the live route when it is read from a folder.

use std::fs;

use celln_authz_rig::PROVIDER_KEY;

use super::*;

on_both_stores!(every_edit_counts_from_the_next_request);

const ROUTE: &str = "403 MODEL_ROUTE_CHANGED";
const SOURCE: &str = "403 MODEL_CREDENTIAL_SOURCE_CHANGED";
const UNAVAILABLE: &str = "503 MODEL_GATEWAY_UNAVAILABLE";

async fn every_edit_counts_from_the_next_request(store: Store) {
    let (provider, deployment, gateway, grant) = running(store).await;
    let world = || deployment.world.clone();
    let secret = |path: &str, value: &str| world().with("/secret/object", json!({path: value}));
    let annotated = |name: &str, value| {
        secret(&format!("/metadata/annotations/sympozium.ai~1model-key-{name}"), value)
    };
    for (changed, verdict) in [
        (world().with("/namespace/metadata/uid", "again"), ROUTE),
        (world().without("/namespace"), ROUTE),
        (world().with("/connection/metadata/uid", "again"), ROUTE),
        (world().with("/connection/spec/models/1", "another"), ROUTE),
        (world().without("/connection"), ROUTE),
        (world().with("/secret/uid", "again"), SOURCE),
        (world().without("/secret"), SOURCE),
        (secret("/metadata/deletionTimestamp", "2026-01-01T00:00:00Z"), SOURCE),
        (secret("/stringData/OPENAI_API_KEY", ""), SOURCE),
        (secret("/stringData/OPENAI_API_KEY", "key-marker\nmore"), SOURCE),
        (annotated("origin", "https://annotation-marker.example"), SOURCE),
        (annotated("owner", "Agent/annotation-marker"), SOURCE),
        (world().with("/agent/metadata/uid", "again"), SOURCE),
        (world().without("/agent"), SOURCE),
    ] {
        deployment.publish(&changed);
        gateway.invoke(&grant, "refused", chat("")).await.is(verdict);
        gateway.register(&grant).await.is(verdict);
    }
    assert_eq!(
        (provider.calls(), &deployment.ledger("run")["reserved"]["requests"]),
        (0, &json!(0))
    );

    let in_base64 = world().with(
        "/secret/object",
        json!({"/stringData": null, "/data/OPENAI_API_KEY": "cm90YXRlZA=="}),
    );
    for (call, (changed, key)) in [
        (annotated("origin", &provider.origin.to_uppercase()), PROVIDER_KEY),
        (world().without("/base").without("/tier"), PROVIDER_KEY),
        (in_base64, "rotated"),
    ]
    .into_iter()
    .enumerate()
    {
        deployment.publish(&changed);
        gateway.invoke(&grant, &call.to_string(), chat("")).await.is("200");
        assert_eq!(provider.received()[call].headers["authorization"], format!("Bearer {key}"));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_broken_folder_is_an_outage_and_never_an_empty_cluster() {
    let (provider, deployment, gateway, grant) = running(Store::Sqlite).await;
    let is_down = async || {
        gateway.invoke(&grant, "1", chat("")).await.is(UNAVAILABLE);
        gateway.register(&grant).await.is(UNAVAILABLE);
        gateway.pin(&grant, json!({})).await.is(UNAVAILABLE);
        gateway.get("/readyz").await.is(UNAVAILABLE);
    };
    for content in [
        "",
        "kind: Secret\nstringData: {a: key-marker",
        "{apiVersion: v1, kind: Namespace, metadata: {name: no-uid}}",
    ] {
        deployment.write("objects/more.yaml", content);
        is_down().await;
    }
    fs::remove_dir_all(deployment.path("objects")).unwrap();
    is_down().await;
    fs::create_dir(deployment.path("objects")).unwrap();
    is_down().await;
    assert!(gateway.log().contains("more.yaml") && !gateway.log().contains("-marker"));

    deployment.publish(&deployment.world);
    gateway.get("/readyz").await.is("204");
    gateway.invoke(&grant, "1", chat("")).await.is("200");
    assert_eq!(provider.calls(), 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn pin_confirms_only_the_connections_own_key() {
    let (_provider, _deployment, gateway, grant) = running(Store::Sqlite).await;
    assert_eq!(
        gateway.pin(&grant, json!({})).await.is("200").json(),
        json!({"modelConnectionUid": "connection", "secretUid": "key-uid"})
    );
    for (changes, verdict) in [
        (json!({"connectionName": "absent"}), "409 MODEL_ROUTE_CHANGED"),
        (json!({"modelConnectionSpecSha256": ""}), "409 MODEL_ROUTE_CHANGED"),
        (json!({"credentialSecretName": "another"}), "409 MODEL_CREDENTIAL_SOURCE_CHANGED"),
        (
            json!({"credentialSecretKey": "ANTHROPIC_API_KEY"}),
            "409 MODEL_CREDENTIAL_SOURCE_CHANGED",
        ),
        (json!({"namespace": "a.b"}), "400 MODEL_REQUEST_MALFORMED"),
        (json!({"connectionName": "../secrets/key"}), "400 MODEL_REQUEST_MALFORMED"),
        (json!({"extra": 1}), "400 MODEL_REQUEST_MALFORMED"),
    ] {
        gateway.pin(&grant, changes).await.is(verdict);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_key_needs_both_pins_and_the_refusal_says_how_to_add_them() {
    let (provider, mut deployment, gateway, grant) = running(Store::Sqlite).await;
    let unpinned =
        deployment.world.clone().with("/secret/object", json!({"/metadata/annotations": {}}));
    deployment.publish(&unpinned);
    let command = format!(
        "run: kubectl annotate secret --namespace team key 'sympozium.ai/model-key-origin={}' 'sympozium.ai/model-key-owner=Agent/agent'",
        provider.origin
    );
    for reply in [gateway.register(&grant).await, gateway.invoke(&grant, "1", chat("")).await] {
        let error = reply.is(SOURCE).json()["error"].take();
        assert!(error.as_str().unwrap().ends_with(&command), "{error}");
    }
    drop(gateway);
    deployment.config["requireKeyAnnotations"] = false.into();
    deployment.publish(&unpinned.without("/agent"));
    deployment.start().invoke(&grant, "1", chat("")).await.is("200");
}
