//! Tests the requests that the gateway refuses before they reach the ledger.

use celln_authz::Operation;
use celln_authz_rig::TOKEN;

use super::*;

const MALFORMED: &str = "400 MODEL_REQUEST_MALFORMED";
const UNAUTHORIZED: &str = "401 MODEL_AUTH_UNAUTHORIZED";

#[tokio::test(flavor = "multi_thread")]
async fn each_endpoint_takes_only_its_own_credentials() {
    let (provider, deployment, gateway, grant) = running(Store::Sqlite).await;
    let model = grant.credential(Operation::ModelInvoke);
    let envelope = grant.envelope("1", &chat(""));
    let registration = json!({"decision": grant.decision, "connectionName": "connection"});
    for path in ["/internal/pin", "/internal/register", "/internal/close"] {
        Reply::of(gateway.post(path, &model, &registration)).await.is(UNAUTHORIZED);
        Reply::of(gateway.post(path, TOKEN, &registration).bearer_auth(TOKEN))
            .await
            .is(UNAUTHORIZED);
    }
    Reply::of(gateway.post("/internal/register", TOKEN, &registration)).await.is(UNAUTHORIZED);
    gateway.control("/internal/register", &model, registration).await.is("401 AUTH_AUD_MISMATCH");
    gateway.register(&grant.cleanup()).await.is("401 AUTH_OPERATION_MISMATCH");
    gateway
        .control("/internal/close", &grant.permit(), json!({"decision": grant.decision}))
        .await
        .is("401 AUTH_OPERATION_MISMATCH");

    Reply::of(gateway.client.post(format!("{}/v1/invoke", gateway.url)).body(envelope.clone()))
        .await
        .is(UNAUTHORIZED);
    Reply::of(gateway.post("/v1/invoke", TOKEN, &envelope)).await.is("401 AUTH_CRED_MALFORMED");
    Reply::of(gateway.post("/v1/invoke", &grant.permit(), &envelope))
        .await
        .is("401 AUTH_AUD_MISMATCH");
    Reply::of(gateway.post("/v1/invoke", &model, envelope.replace("120000", "120001")))
        .await
        .is("401 AUTH_DECISION_DIGEST_MISMATCH");
    gateway
        .invoke(&grant.clone().with("/clusterId", "another"), "1", chat(""))
        .await
        .is("401 AUTH_SUBJECT_MISMATCH");
    gateway
        .invoke(&deployment.grant("unregistered"), "1", chat(""))
        .await
        .is("403 MODEL_AUTH_FORBIDDEN");
    gateway
        .register(&Grant::resolve(&deployment.world.clone().direct()))
        .await
        .is("403 MODEL_ROUTE_CHANGED");
    assert_eq!(provider.calls(), 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_bad_request_costs_nothing() {
    let (provider, deployment, gateway, grant) = running(Store::Sqlite).await;
    let model = grant.credential(Operation::ModelInvoke);
    let envelope = grant.envelope("1", &chat(""));
    for body in [
        format!("{envelope} {{}}"),
        envelope.replacen('{', r#"{"requestId":"prompt-marker","#, 1),
        envelope.replacen('{', r#"{"prompt-marker":1,"#, 1),
        envelope.replace(r#""role""#, r#""role":"prompt-marker","role""#),
        json!([grant.decision, "1", chat("")]).to_string(),
        json!("prompt-marker").to_string(),
        grant.envelope("", &chat("")),
        grant.envelope("a\nb", &chat("")),
        grant.envelope(&"a".repeat(257), &chat("")),
        grant.envelope("1", &chat_with("stream", json!("prompt-marker"))),
        grant.envelope("1", &chat_with("store", json!(true))),
    ] {
        Reply::of(gateway.post("/v1/invoke", &model, body)).await.is(MALFORMED);
    }
    Reply::of(gateway.post("/v1/invoke?a=b", &model, &envelope)).await.is(MALFORMED);
    for length in [262_144, 1 << 20] {
        let reply = gateway.invoke(&grant, "1", chat(&"a".repeat(length))).await;
        // A server that will not read a body may close before the client has sent it all.
        assert!(
            reply.verdict() == "413 MODEL_REQUEST_MALFORMED"
                || (reply.status == 0 && length == 1 << 20)
        );
    }
    assert_eq!(gateway.log_lines().pop().unwrap()["status"], 413);
    gateway
        .invoke(&grant, "1", chat_with("stream", json!(true)))
        .await
        .is("400 MODEL_STREAMING_UNSUPPORTED");
    gateway
        .invoke(&grant, "1", chat_with("max_tokens", json!(513)))
        .await
        .is("403 MODEL_AUTH_FORBIDDEN");
    gateway.get("/v1/invoke").await.is("405 MODEL_REQUEST_MALFORMED");
    gateway.get("/v1/models").await.is("404 MODEL_REQUEST_MALFORMED");
    assert_eq!(
        (provider.calls(), &deployment.ledger("run")["reserved"]["requests"]),
        (0, &json!(0))
    );
    gateway.invoke(&grant, &"é".repeat(128), chat("")).await.is("200");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "waits for the server's timeouts"]
async fn a_request_that_stalls_or_has_no_end_is_cut_off() {
    use std::io::{Read, Write};
    let (provider, _deployment, gateway, grant) = running(Store::Sqlite).await;
    let credential = grant.credential(celln_authz::Operation::ModelInvoke);
    let head =
        format!("POST /v1/invoke HTTP/1.1\r\nhost: a\r\nauthorization: Bearer {credential}\r\n");
    let sent = [
        (head.to_owned(), ""),
        (format!("{head}content-length: 9\r\n\r\n{{"), "HTTP/1.1 400"),
        (format!("{head}content-length: 8589934592\r\n\r\n"), "HTTP/1.1 413"),
        (format!("{head}a: {}", "a".repeat((64 << 10) - head.len() - 3)), "HTTP/1.1 431"),
    ]
    .map(|(request, answer)| {
        let mut stream =
            std::net::TcpStream::connect(gateway.url.trim_start_matches("http://")).unwrap();
        stream.set_read_timeout(Some(std::time::Duration::from_secs(120))).unwrap();
        stream.write_all(request.as_bytes()).unwrap();
        (stream, answer)
    });
    gateway.invoke(&grant, "1", chat("")).await.is("200");
    for (mut stream, expected) in sent {
        let mut answer = String::new();
        stream.read_to_string(&mut answer).unwrap();
        assert!(answer.starts_with(expected), "{answer}");
    }
    assert_eq!(provider.calls(), 1);
}
