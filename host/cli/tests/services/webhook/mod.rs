//! Tests the webhook over a folder of objects, with reviews as the API server would send them.

mod kubectl;

use celln_authz_rig::{Deployment, Service, Store};
use celln_authz_testing::{World, items, text};

use crate::*;

async fn start(mode: &str) -> (Deployment, Service) {
    let mut deployment =
        Deployment::new(env!("CARGO_BIN_EXE_celln-authz"), Store::Sqlite, "https://a.example")
            .await;
    deployment.adopt(deployment.world.clone().with("/run/spec/task", "task-marker"));
    deployment.write(
        "webhook.json",
        json!({"listen": "127.0.0.1:0", "objectsDir": "objects", "mode": mode}).to_string(),
    );
    let webhook = Service::start(deployment.command_with("serve webhook", "webhook.json"));
    (deployment, webhook)
}

/// Sends a review. Returns the denial's message, if there is one, and the warnings with one on each line.
async fn review(webhook: &Service, old: &Value, new: &Value) -> (Option<String>, String) {
    let object = if new.is_null() { old } else { new };
    let (group, version) = text(&object["apiVersion"]).split_once('/').unwrap_or(("", "v1"));
    let kind = json!({"group": group, "version": version, "kind": object["kind"]});
    let request =
        json!({"uid": "7", "kind": kind, "namespace": "team", "object": new, "oldObject": old});
    let reply = Reply::of(webhook.post("/v1/validate?timeout=5s", "", json!({"request": request})))
        .await
        .is("200");
    assert!(!reply.text.contains("-marker"), "{}", reply.text);
    let response = reply.json()["response"].take();
    assert_eq!(
        (&response["uid"], &response["allowed"]),
        (&json!("7"), &json!(response["status"].is_null()))
    );
    (
        response["status"]["message"].as_str().map(Into::into),
        Vec::from_iter(items(&response["warnings"]).map(text)).join("\n"),
    )
}

/// Reviews the update of one of the deployment's objects.
async fn update(
    deployment: &Deployment,
    webhook: &Service,
    path: &str,
    value: Value,
) -> (Option<String>, String) {
    let object = format!("/{}", path.split('/').nth(1).unwrap());
    review(
        webhook,
        deployment.world.get(&object),
        deployment.world.clone().with(path, value).get(&object),
    )
    .await
}

fn invalid_selector() -> Value {
    json!({"matchExpressions": [{"key": "tier", "operator": "in", "values": ["gold"]}]})
}

#[tokio::test(flavor = "multi_thread")]
async fn it_denies_an_object_with_an_error_unless_it_only_warns() {
    let (deployment, enforcing) = start("enforce").await;
    let (_other, warning) = start("warn").await;
    let mut messages = Vec::new();
    for (path, value) in [
        ("/tier/spec/namespaceSelector", invalid_selector()),
        ("/tier/spec/tools", json!("all")),
        ("/tier/spec/deniedOrigin", json!(["a.example"])),
        ("/tier/spec/runtimeProfiles/0/limits/memoryBytes", json!(1 << 28)),
        ("/profile/spec/limits/timeoutMillis", json!(0)),
        ("/fetch/spec/limits/effects", json!("some")),
        ("/connection/spec/endpoint", json!("https://user:password-marker@a.example/v1")),
        ("/run/spec/model/model", json!("other")),
    ] {
        let (denial, _) = update(&deployment, &enforcing, path, value.clone()).await;
        messages.push(denial.unwrap_or_else(|| panic!("{path} is allowed")));
        let (denial, warnings) = update(&deployment, &warning, path, value).await;
        assert!(
            denial.is_none() && warnings.starts_with("this would be denied"),
            "{path}: {warnings}"
        );
        assert!(!warnings.contains("not-checked"), "{path}: {warnings}");
    }
    insta::assert_snapshot!(messages.join("\n"));
    let line = enforcing.log_lines().into_iter().find(|line| line["event"] == "refused").unwrap();
    assert_eq!(
        [&line["object"], &line["findings"]],
        ["CellnExecutionPolicy/tier", "selector-invalid"]
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn it_never_blocks_a_deletion_or_an_update_that_leaves_the_spec() {
    let (deployment, webhook) = start("enforce").await;
    let broken = deployment.world.clone().with("/tier/spec/namespaceSelector", invalid_selector());
    let finalized = broken.clone().with("/tier/metadata/finalizers", json!([]));
    assert_eq!(
        review(&webhook, broken.get("/tier"), finalized.get("/tier")).await,
        (None, String::new())
    );
    assert_eq!(review(&webhook, broken.get("/tier"), &Value::Null).await.0, None);
    assert_eq!(
        review(&webhook, deployment.world.get("/run"), &Value::Null).await,
        (None, String::new())
    );
    assert_eq!(
        update(&deployment, &webhook, "/namespace/metadata/annotations", json!({"a": "b"})).await,
        (None, String::new())
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_run_that_only_lacks_something_gets_a_warning() {
    let (deployment, webhook) = start("enforce").await;
    let create = async |world: World| review(&webhook, &Value::Null, world.get("/run")).await;
    let world = deployment.world.clone().with(
        "/run/spec/cellnSelection/clusterToolRefs",
        json!([{"name": "count", "revision": "r1"}]),
    );
    assert_eq!(create(world.clone()).await, (None, String::new()));
    assert_eq!(
        create(
            world.clone().with("/run/spec/backend", "job").with("/run/spec/model/model", "other")
        )
        .await,
        (None, String::new())
    );
    for (lacking, code) in [
        (world.clone().with("/run/spec/agentRef", "later"), "agent-missing"),
        (world.clone().with("/run/spec/model/connectionRef", "later"), "connection-missing"),
        (world.clone().without("/run/spec/model/connectionRef"), "route-incomplete"),
        (world.clone().without("/run/spec/cellnSelection"), "not-a-celln-run"),
    ] {
        let (denial, warnings) = create(lacking).await;
        assert!(denial.is_none() && warnings.contains(code), "{code}: {denial:?} {warnings}");
    }

    // A run with no model is forbidden here, unless its Agent has one for the controller to fill in.
    let harness_only = world.clone().with("/tier/spec/lifecycles", json!(["harness-one-shot"]));
    deployment.publish(&harness_only);
    assert!(
        create(world.clone().without("/run/spec/model"))
            .await
            .0
            .unwrap()
            .contains("lifecycle-not-in-policy")
    );
    deployment.publish(
        &harness_only.with("/agent/spec/execution", json!({"modelConnectionRef": "connection"})),
    );
    assert_eq!(create(world.clone().without("/run/spec/model")).await.0, None);

    let foreign = World::object(
        "CellnExecutionPolicy",
        "other-team-marker",
        json!({"namespaceSelector": invalid_selector()}),
    );
    deployment.publish(&world.clone().with("/other", foreign));
    let (denial, warnings) = create(world).await;
    assert!(denial.is_none() && warnings.contains("invalid selector"), "{warnings}");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_malformed_run_neither_hides_a_widening_nor_reaches_the_log() {
    let (mut deployment, webhook) = start("enforce").await;
    let malformed =
        deployment.world.clone().enduring().with("/run/spec/enduring/maxTurns", "task-marker");
    deployment.adopt(malformed);
    let (_, warnings) =
        update(&deployment, &webhook, "/tier/spec/ceilings/maxOutputTokens", json!(130_000)).await;
    assert!(warnings.contains("access-widens") && !warnings.contains("not-checked"), "{warnings}");
    assert!(webhook.log_lines().iter().all(|line| !line.to_string().contains("-marker")));
}

#[tokio::test(flavor = "multi_thread")]
async fn an_edit_that_widens_or_ends_conversations_gets_a_warning() {
    let (mut deployment, webhook) = start("enforce").await;
    let codes = |(denial, warnings): (Option<String>, String)| {
        assert_eq!(denial, None);
        ["access-widens", "conversations-end", "not-checked"].map(|code| warnings.contains(code))
    };
    let tokens = "/tier/spec/ceilings/maxOutputTokens";
    let widened = update(&deployment, &webhook, tokens, json!(130_000)).await;
    assert!(
        widened.1.contains(
            "this widens access for 1 namespace: ceilings: maxOutputTokens from 120000 to 130000"
        ),
        "{widened:?}"
    );
    assert_eq!(codes(update(&deployment, &webhook, tokens, json!(110_000)).await), [false; 3]);
    assert_eq!(
        codes(review(&webhook, deployment.world.get("/tier"), &Value::Null).await),
        [true, false, false]
    );
    assert_eq!(
        codes(
            update(&deployment, &webhook, "/namespace/metadata/labels/tier", json!("none")).await
        ),
        [true, false, false]
    );
    assert!(
        update(&deployment, &webhook, "/tier/spec/tools/0/ref/name", json!("later"))
            .await
            .1
            .contains("reference-unpublished")
    );
    assert!(
        update(&deployment, &webhook, "/connection/spec/maxOutputTokens", json!(4096))
            .await
            .1
            .is_empty()
    );

    deployment.adopt(deployment.world.clone().enduring());
    assert_eq!(
        codes(update(&deployment, &webhook, tokens, json!(119_000)).await),
        [false, true, false]
    );
    assert_eq!(
        codes(
            update(&deployment, &webhook, "/namespace/metadata/labels/tier", json!("none")).await
        ),
        [true, true, false]
    );
    assert_eq!(
        codes(
            update(&deployment, &webhook, "/namespace/metadata/labels/colour", json!("red")).await
        ),
        [false; 3]
    );

    // With the cluster out of reach, an object's own errors still count.
    deployment.write("objects/team.json", "{\"kind\": \"AgentRun\"");
    assert_eq!(
        codes(update(&deployment, &webhook, tokens, json!(130_000)).await),
        [false, false, true]
    );
    assert!(
        update(&deployment, &webhook, "/tier/spec/namespaceSelector", invalid_selector())
            .await
            .0
            .is_some()
    );
}
