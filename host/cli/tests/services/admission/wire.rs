//! Tests the requests that admission refuses before they reach the journal.

use celln_authz::Operation;
use celln_authz_rig::TOKEN;

use super::*;

#[tokio::test(flavor = "multi_thread")]
async fn each_call_takes_only_its_own_credentials() {
    let (executor, deployment, admission) = running(Store::Sqlite).await;
    let operation = admission.enrol(deployment.grant("run")).await;
    let direct =
        Grant::resolve(&deployment.world.clone().direct().with("/run/metadata/uid", "direct"));
    let grant = &operation.grant;
    let other = deployment.grant("other");
    let permit = grant.permit();
    let model = grant.credential(Operation::ModelInvoke);
    for path in ["prepare", "start", "read", "cleanup"] {
        Reply::of(admission.post(&format!("/v1/scoped/{path}"), &permit, grant.prepare_body()))
            .await
            .is("401");
    }
    admission.get("/v1/capabilities").await.is("401");
    for (permits, verdict) in [
        (vec![("model", &*model)], "401"),
        (vec![("execution", &permit), ("execution", &permit), ("model", &model)], "400"),
        (vec![("execution", &permit), ("model", &model), ("model", &model)], "400"),
        (vec![("execution", &permit)], "401 AUTH_CRED_MALFORMED"),
        (vec![("execution", &model), ("model", &model)], "401 AUTH_AUD_MISMATCH"),
        (vec![("execution", &permit), ("model", &permit)], "401 AUTH_AUD_MISMATCH"),
        (
            vec![("execution", &permit), ("model", &other.credential(Operation::ModelInvoke))],
            "401 AUTH_DECISION_DIGEST_MISMATCH",
        ),
    ] {
        admission.start_with(&operation, &permits).await.is(verdict);
    }
    admission
        .start_with(
            &admission.enrol(direct.clone()).await,
            &[("execution", &direct.permit()), ("model", &model)],
        )
        .await
        .is("401 AUTH_ROUTE_MISMATCH");
    admission
        .begin(&Enrolled { owner: celln_authz::sha256("another"), ..operation.clone() })
        .await
        .is(LOST);
    for id in [celln_authz::sha256("another"), "\0".into()] {
        admission.begin(&Enrolled { id, ..operation.clone() }).await.is("404");
    }

    for (access, verdict) in [
        (grant.clone(), "401 AUTH_OPERATION_MISMATCH"),
        (grant.access("execution.read"), "401 AUTH_OPERATION_MISMATCH"),
        (other.cleanup(), "401 AUTH_BUDGET_MISMATCH"),
        (grant.cleanup().with("/run/namespaceUid", "another"), "401 AUTH_NAMESPACE_UID_MISMATCH"),
        (grant.cleanup().with("/agent/uid", "another"), MISMATCH),
    ] {
        admission
            .scoped("cleanup", &operation.id, &access.decision, &access.permit())
            .await
            .is(verdict);
    }
    admission.read(&operation).await.is("202 Prepared");
    assert!(executor.script().arrived.is_empty());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_malformed_body_has_no_reason() {
    let (_executor, deployment, admission) = running(Store::Sqlite).await;
    let body = deployment.grant("run").prepare_body().to_string();
    for (path, body, verdict) in [
        ("prepare", body.replacen('{', r#"{"extra":"a-marker","#, 1), "400"),
        ("prepare", body.replacen('{', r#"{"decision":{},"#, 1), "400"),
        ("prepare", format!("{body} 1"), "400"),
        ("prepare", format!("{body}{}", " ".repeat(262_145 - body.len())), "413"),
        ("start", json!({"id": "a", "owner": "b", "extra": 1}).to_string(), "400"),
        ("read", json!(["a", {}]).to_string(), "400"),
        ("other", body.clone(), "404"),
    ] {
        Reply::of(admission.post(&format!("/v1/scoped/{path}"), TOKEN, body)).await.is(verdict);
    }
    admission
        .prepare(
            &deployment
                .grant("run")
                .with("/clusterId", "another")
                .with_material("/source/clusterId", "another"),
        )
        .await
        .is("422 AUTH_REQUEST_BINDING_MISMATCH");
    admission
        .prepare(&deployment.grant("run").with_material("/token", "a-marker"))
        .await
        .is("422 AUTH_PROTOCOL_UNSUPPORTED");
}

#[tokio::test(flavor = "multi_thread")]
async fn capabilities_are_the_executors_and_the_token_and_keys_are_read_for_each_request() {
    let (executor, mut deployment) = set_up(Store::Sqlite).await;
    deployment.write("executor-token", TOKEN);
    deployment.admission["executorTokenFile"] = "executor-token".into();
    let admission = deployment.serve("admission");
    let capabilities = async |token| {
        Reply::of(
            admission.client.get(format!("{}/v1/capabilities", admission.url)).bearer_auth(token),
        )
        .await
    };
    let expected = |artifacts: Value, https: Value| json!({"apiVersion": "celln.dev/capabilities-v1alpha1", "preflightOnly": true, "scopedArtifactContracts": artifacts, "scopedHttpsContracts": https});
    assert_eq!(
        capabilities(TOKEN).await.json(),
        expected(
            json!(["celln.scoped-artifacts/v1", "celln.scoped-artifacts/v2"]),
            json!(["celln.scoped-https/v1"])
        )
    );

    let operation = admission.enrol(deployment.grant("run")).await;
    executor.script().contracts.clear();
    deployment.trust(&[2]);
    admission.read(&operation).await.is("401 AUTH_CRED_KID_UNKNOWN");
    deployment.write(
        "jwks.json",
        std::fs::read(celln_authz_testing::repository("fixtures/signing/test-jwks.json")).unwrap(),
    );
    admission.read(&operation).await.is("503");
    deployment.write("token", "another");
    capabilities(TOKEN).await.is("401");
    assert_eq!(capabilities("another").await.json(), expected(json!([]), json!([])));
    deployment.write("token", "");
    capabilities("").await.is("401");
    capabilities("another").await.is("200");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_configuration_error_names_its_key() {
    let (_executor, mut deployment) = set_up(Store::Sqlite).await;
    for (key, value) in [
        ("executorUrl", json!(null)),
        ("executorUrl", json!("http://executor.example")),
        ("executorTokenFile", json!(null)),
        ("transportTokenFile", json!("absent")),
        ("closurePolicyFile", json!("jwks.json")),
        ("hostCeilings", json!({"tool": {"timeout": 1}})),
        ("hostCeilings", json!({"tool": {"timeoutMillis": 0}})),
        ("hostCeiling", json!({})),
    ] {
        let original = std::mem::replace(&mut deployment.admission[key], value);
        assert!(
            failure(deployment.command("serve admission")).contains(&format!("`{key}`")),
            "{key}"
        );
        deployment.admission[key] = original;
    }
    assert!(!deployment.path("state").exists());
}
