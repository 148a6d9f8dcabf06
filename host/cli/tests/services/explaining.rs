//! Checks that a refusal can be explained later, from the log and the metrics alone.

use celln_authz_rig::{Deployment, ScriptedExecutor, Store, eventually};
use celln_authz_testing::{is_subset, text};

use crate::*;

#[tokio::test(flavor = "multi_thread")]
async fn the_log_has_the_message_the_codes_and_the_policy_under_the_replys_id() {
    let deployment =
        Deployment::new(env!("CARGO_BIN_EXE_celln-authz"), Store::Sqlite, "https://a.example")
            .await;
    let resolver = deployment.serve("resolver");
    let world = deployment.world.clone().with("/run/spec/task", "task-marker");
    let selector = json!({"matchExpressions": [{"key": "a", "operator": "in", "values": ["b"]}]});
    let mut ids = std::collections::BTreeSet::new();
    for (world, expected, unreadable) in [
        (
            world.clone().with("/tier/spec/tools", json!([])),
            json!({"reason": "AUTH_TOOL_UNKNOWN", "findings": "tool-not-in-policy", "policies": "tier"}),
            0,
        ),
        (
            world.clone().with("/other/spec/namespaceSelector", selector),
            json!({"findings": "selector-invalid", "policies": "other"}),
            1,
        ),
        (world.with("/other/spec/tools", 7), json!({"message": "policy `other` is malformed"}), 1),
    ] {
        deployment.publish(&world);
        let reply = resolver.resolve(json!({"namespace": "team", "run": "run"})).await;
        let id = reply.headers["x-request-id"].to_str().unwrap().to_owned();
        let line = resolver.log_lines().into_iter().find(|line| line["requestId"] == id).unwrap();
        assert!(is_subset(&expected, &line), "{line}");
        assert_eq!(text(&line["message"]), reply.json()["error"]);
        eventually("it is counted", async || {
            resolver.metric("unreadable_policies").await == unreadable
        })
        .await;
        ids.insert(id);
    }
    assert_eq!(ids.len(), 3);
    assert!(resolver.log().contains("unreadable-policies") && !resolver.log().contains("-marker"));
}

#[tokio::test(flavor = "multi_thread")]
async fn admission_says_whose_token_is_wrong() {
    let mut deployment =
        Deployment::new(env!("CARGO_BIN_EXE_celln-authz"), Store::Sqlite, "https://a.example")
            .await;
    let _executor = ScriptedExecutor::start(&mut deployment).await;
    deployment.admission["executorTokenFile"] = "celln-token".into();
    let back_end = deployment.serve("admission");
    let front = deployment.serve_front(&back_end.url);
    for (service, setting) in [(&back_end, "`executorTokenFile`"), (&front, "`cellnTokenFile`")] {
        let reply = service.prepare(&deployment.grant("run")).await.is("503");
        assert!(reply.text.contains(setting), "{}", reply.text);
    }
}
