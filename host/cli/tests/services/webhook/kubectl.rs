//! Tests the webhook as `deploy/` registers it, with kubectl and a real API server.

use std::process::Output;

use celln_authz_rig::ApiServer;

use super::*;

#[track_caller]
fn expect(output: Output, succeeds: bool, says: &str) {
    let said = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() == succeeds && said.contains(says), "{output:?}");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs etcd, kube-apiserver and kubectl"]
async fn kubectl_shows_denials_and_warnings_and_an_outage_locks_nothing() {
    let api = ApiServer::start().await;
    let deployment =
        Deployment::new(env!("CARGO_BIN_EXE_celln-authz"), Store::Sqlite, "https://a.example")
            .await;
    let world = api.install(&deployment.world.clone().enduring(), &deployment.key_pins()).await;
    let webhook = deployment.serve_webhook(&api).await;
    let apply = |path: &str, value: Value| {
        let object = format!("/{}", path.split('/').nth(1).unwrap());
        deployment.apply(&api, world.clone().with(path, value).get(&object), &[])
    };
    let kubectl = |line: &str| api.kubectl("admin-token").args(line.split(' ')).output().unwrap();

    expect(
        apply("/tier/spec/namespaceSelector", invalid_selector()),
        false,
        "matchExpressions[0].operator",
    );
    expect(apply("/run/spec/enduring/maxTurns", json!(17)), false, "policy `tier`");
    let later =
        world.clone().with("/run/metadata/name", "later").with("/run/spec/agentRef", "later");
    expect(deployment.apply(&api, later.get("/run"), &[]), true, "Warning: [agent-missing]");
    expect(
        kubectl("label namespace team tier=none --overwrite --dry-run=server"),
        true,
        "Warning: [conversations-end]",
    );
    expect(apply("/tier/spec/ceilings/maxTurns", json!(17)), true, "Warning: [access-widens]");
    expect(apply("/run/status", json!({"phase": "Succeeded"})), true, "");
    assert_eq!(apply("/tier/spec/ceilings/maxTurns", json!(16)).stderr, b"");
    expect(kubectl("delete cellnexecutionpolicy tier"), true, "Warning: [access-widens]");
    // The watch has followed those edits, and only a denial has listed the policies again.
    let lists = api.requests("LIST", "cellnexecutionpolicies").await;
    expect(apply("/run/spec/enduring/maxTurns", json!(40)), true, "");
    assert_eq!(api.requests("LIST", "cellnexecutionpolicies").await, lists);
    assert!(!webhook.log().contains("cannot-check"), "{}", webhook.log());

    let budgets: Value = api
        .get("/apis/policy/v1/namespaces/celln-authz/poddisruptionbudgets")
        .await
        .parse()
        .unwrap();
    let selected = items(&budgets["items"])
        .map(|budget| text(&budget["spec"]["selector"]["matchLabels"]["app.kubernetes.io/name"]));
    assert_eq!(
        Vec::from_iter(selected),
        ["admission", "gateway", "resolver", "webhook"].map(|name| format!("celln-authz-{name}"))
    );

    drop(webhook);
    expect(apply("/tier/spec/namespaceSelector", invalid_selector()), true, "");
}
