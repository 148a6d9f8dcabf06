//! Tests attempts to get around the budget, and provider keys in the forms that people save them in.

use celln_authz::Operation;
use celln_authz_testing::text;

use super::*;

#[tokio::test(flavor = "multi_thread")]
async fn a_parameter_needs_the_operators_permission_for_its_own_origin() {
    let (provider, mut deployment) = set_up(Store::Sqlite).await;
    deployment.world =
        deployment.world.clone().with("/connection/spec/parameters", json!({"n_cmpl": 3}));
    deployment.publish(&deployment.world);
    deployment.config["allowedParameters"] = json!({"https://other.example": ["n_cmpl"]});
    let gateway = deployment.start();
    let grant = deployment.grant("run");
    gateway.register(&grant).await.is("204");
    let refusal = gateway.invoke(&grant, "1", chat("")).await.is("403 MODEL_AUTH_FORBIDDEN");
    assert_eq!(
        text(&refusal.json()["error"]),
        "the operator has not listed it under `allowedParameters`: the ModelConnection's parameter `n_cmpl` is not a member that is known to be harmless"
    );
    assert_eq!(
        (provider.calls(), &deployment.ledger("run")["reserved"]["requests"]),
        (0, &json!(0))
    );

    drop(gateway);
    deployment.config["allowedParameters"] = json!({&provider.origin: ["n_cmpl"]});
    let choices = vec![json!({"message": {"role": "assistant"}}); 3];
    let answer = json!({"choices": choices, "usage": {"completion_tokens": 10}}).to_string();
    let reply = deployment.start().invoke(&grant, "1", scripted(json!({"body": answer}))).await;
    reply.is("502 AUTH_PROVIDER_USAGE_EXCEEDS_RESERVATION");
    assert_eq!(provider.received()[0].body["n_cmpl"], 3);
    assert_eq!(deployment.ledger("run")["reserved"]["outputTokens"], 30);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_refusal_names_the_member_and_the_cause() {
    let (provider, _deployment, gateway, grant) = running(Store::Sqlite).await;
    let function = json!({"name": "f", "parameters": {"maximum": i64::MAX}});
    let image = json!({"type": "image_url", "image_url": {"url": "https://value-marker.example"}});
    for (request, expected) in [
        (
            chat_with("tools", json!([{"type": "function", "function": function}])),
            "malformed: the request's `tools[0].function.parameters.maximum` must be a number within 2^53 - 1 of zero, since hashing would alter a larger one",
        ),
        (
            chat_with("messages", json!([{"role": "user", "content": [image]}])),
            "more than the route allows: the request's `messages[0].content[0].image_url.url` must be inline media in base64, and nothing for the provider to fetch",
        ),
    ] {
        assert_eq!(text(&gateway.invoke(&grant, "1", request).await.json()["error"]), expected);
    }
    assert_eq!(provider.calls(), 0);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_schema_reaches_the_provider_in_the_callers_order() {
    let (provider, _deployment, gateway, grant) = running(Store::Sqlite).await;
    let request = r#"{"model":"m","max_tokens":10,"messages":[],"response_format":{"type":"json_object","schema":{"properties":{"working":{},"answer":{}}}}}"#;
    let call = async |request: &str| {
        let envelope =
            format!(r#"{{"decision":{},"requestId":"1","request":{request}}}"#, grant.decision);
        Reply::of(gateway.post("/v1/invoke", &grant.credential(Operation::ModelInvoke), envelope))
            .await
            .is("200");
    };
    call(request).await;
    // The same request in another order has the same digest, so it is a repeat and not a conflict.
    call(&request.parse::<Value>().unwrap().to_string()).await;
    assert_eq!(Vec::from_iter(provider.received().into_iter().map(|sent| sent.text)), [request]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_key_is_trimmed_and_only_a_documented_placeholder_may_be_echoed() {
    let (provider, deployment, gateway, grant) = running(Store::Sqlite).await;
    let save_key = |key| {
        deployment.publish(
            &deployment
                .world
                .clone()
                .with("/secret/object", json!({"/stringData/OPENAI_API_KEY": key})),
        );
    };
    let answer = r#"{"choices":[{"message":{"role":"assistant"}}],"system_fingerprint":"fp_KEY"}"#;
    for (index, (saved, sent, verdict)) in [
        ("ollama\n", "ollama", "200"),
        ("\u{feff} EMPTY\r\n", "EMPTY", "200"),
        ("abc\n", "abc", "502 MODEL_PROVIDER_UNAVAILABLE"),
    ]
    .into_iter()
    .enumerate()
    {
        save_key(saved);
        gateway
            .invoke(&grant, &index.to_string(), scripted(json!({"body": answer})))
            .await
            .is(verdict);
        assert_eq!(provider.received()[index].headers["authorization"], format!("Bearer {sent}"));
    }
    save_key("two\nlines");
    let refusal =
        gateway.invoke(&grant, "bad", chat("")).await.is("403 MODEL_CREDENTIAL_SOURCE_CHANGED");
    assert!(
        refusal.text.contains("HTTP header") && !refusal.text.contains("lines"),
        "{}",
        refusal.text
    );
}
