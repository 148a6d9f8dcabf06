use std::time::Duration;

use celln_authz::Operation;
use celln_authz_rig::{PROVIDER_KEY, eventually};
use celln_authz_testing::{items, read_json, repository, text};

use super::*;

on_both_stores!(
    each_way_for_a_provider_to_fail_gets_its_answer_and_one_attempt,
    a_caller_that_leaves_is_still_charged,
    the_official_sdks_bodies_pass
);

const FAILED: &str = "502 MODEL_PROVIDER_UNAVAILABLE";

fn use_anthropic(deployment: &mut Deployment) {
    let paths = [
        "/connection/spec/protocol",
        "/base/spec/routes/0/protocol",
        "/tier/spec/routes/0/protocol",
    ];
    deployment.world = paths
        .into_iter()
        .fold(deployment.world.clone(), |world, path| world.with(path, "anthropic-messages"));
    deployment.publish(&deployment.world);
}

async fn each_way_for_a_provider_to_fail_gets_its_answer_and_one_attempt(store: Store) {
    let (provider, mut deployment) = set_up(store).await;
    deployment.config["providerTimeoutSeconds"] = 4.into();
    let gateway = deployment.start();
    let grant = deployment.grant("run");
    gateway.register(&grant).await.is("204");
    let with = |rest: &str| json!({"body": format!(r#"{{"choices":[{{"message":{{"role":"assistant"}}}}],{rest}}}"#)});
    let escaped_key = PROVIDER_KEY.replace('-', "\\u002d");
    let cases = [
        (json!({"hold": true}), FAILED, "uncertain timeout null"),
        (json!({"reset": true}), FAILED, "uncertain connection-lost null"),
        (json!({"status": 307}), FAILED, "terminal status null"),
        (json!({"status": 500}), FAILED, "terminal status null"),
        (
            json!({"status": 429, "body": "KEY", "headers": {"retry-after": "5"}}),
            FAILED,
            "terminal status null",
        ),
        (json!({"padding": 1 << 20}), "502 MODEL_RESPONSE_TOO_LARGE", "terminal too-large null"),
        (
            json!({"usage": 11}),
            "502 AUTH_PROVIDER_USAGE_EXCEEDS_RESERVATION",
            "terminal usage-exceeded 11",
        ),
        (
            with(r#""note":"it is KEY!","usage":{"completion_tokens":3}"#),
            FAILED,
            "terminal echoed-secret 3",
        ),
        (
            with(&format!(r#""deep":[{{"{escaped_key}":1}}]"#)),
            FAILED,
            "terminal echoed-secret null",
        ),
        (with(r#""note":"KEY","note":"hidden""#), FAILED, "terminal invalid null"),
        (with(r#""error":{}"#), FAILED, "terminal invalid null"),
        (with(r#""usage":3"#), FAILED, "terminal invalid null"),
        (with(r#""a":1} {"b":2"#), FAILED, "terminal invalid null"),
        (json!({"body": r#"{"choices":[]}"#}), FAILED, "terminal invalid null"),
        (
            json!({"body": r#"{"choices":[{"message":{"role":"user"}}]}"#}),
            FAILED,
            "terminal invalid null",
        ),
        (json!({"body": "[]"}), FAILED, "terminal invalid null"),
        (json!({"usage": -1}), FAILED, "terminal invalid null"),
        (json!({"usage": 1.5}), FAILED, "terminal invalid null"),
        (json!({"usage": null}), "200", "terminal accepted null"),
        (json!({"usage": 10, "status": 201}), "200", "terminal accepted 10"),
        (with(r#""error":null, "cost":0.50"#), "200", "terminal accepted null"),
    ];
    for (index, (script, verdict, _)) in cases.iter().enumerate() {
        let id = format!("{index:02}");
        let request = scripted(script.clone());
        let reply = gateway.invoke(&grant, &id, request.clone()).await.is(verdict);
        assert_eq!(gateway.invoke(&grant, &id, request).await.is(verdict).text, reply.text);
        assert_eq!(
            (provider.calls(), reply.headers["content-type"].to_str().unwrap()),
            (index + 1, "application/json"),
            "{script}"
        );
        assert!(script["status"] != 429 || reply.text.contains("429"));
        assert!(
            reply.status != 200 || script["body"].as_str().is_none_or(|body| body == reply.text)
        );
    }
    let ledger = deployment.ledger("run");
    let rows: BTreeMap<_, _> = items(&ledger["calls"])
        .map(|call| {
            (
                text(&call["requestId"]),
                format!(
                    "{} {} {}",
                    text(&call["state"]),
                    text(&call["outcome"]),
                    call["observedTokens"]
                ),
            )
        })
        .collect();
    assert_eq!(Vec::from_iter(rows.into_values()), cases.each_ref().map(|(.., row)| *row));
    // Nothing is refunded, and the one token too many is charged as well.
    assert_eq!(
        json!([ledger["reserved"]["outputTokens"], ledger["observed"]]),
        json!([cases.len() * 10 + 1, {"requests": 3, "outputTokens": 24}])
    );

    let credential = grant.credential(Operation::ModelInvoke);
    Reply::of(gateway.post("/v1/invoke", &credential, grant.envelope("echo", &chat(&credential))))
        .await
        .is(FAILED);
    gateway
        .invoke(
            &grant,
            "huge",
            scripted(json!({"body": r#"{"usage":{"completion_tokens":18446744073709551615}}"#})),
        )
        .await
        .is("502 AUTH_PROVIDER_USAGE_EXCEEDS_RESERVATION");
    gateway.invoke(&grant, "after", chat("")).await.is("429 AUTH_BUDGET_EXHAUSTED");
}

async fn a_caller_that_leaves_is_still_charged(store: Store) {
    let (provider, deployment, gateway, grant) = running(store).await;
    let call = tokio::spawn(gateway.invoke(&grant, "1", scripted(json!({"hold": true}))));
    eventually("the call is out", async || provider.calls() == 1).await;
    call.abort();
    eventually("it is recorded", async || {
        deployment.ledger("run")["calls"][0]["outcome"] == "caller-left"
    })
    .await;
    assert_eq!(deployment.ledger("run")["calls"][0]["state"], "uncertain");
}

async fn the_official_sdks_bodies_pass(store: Store) {
    let (provider, mut deployment) = set_up(store).await;
    let gateway = deployment.start();
    let mut sent = 0;
    for protocol in ["openai-chat", "anthropic-messages"] {
        if protocol == "anthropic-messages" {
            use_anthropic(&mut deployment);
        }
        let grant = deployment.grant(protocol);
        gateway.register(&grant).await.is("204");
        let captured = read_json(repository("testing/data/sdk-bodies.json"));
        for body in items(&captured[protocol]["bodies"]).map(text).chain([&*chat_with(
            "temperature",
            json!(0.7),
        )
        .to_string()])
        {
            let envelope = format!(
                r#"{{"decision": {:#}, "requestId": "{sent}", "request": {body}}}"#,
                grant.decision
            );
            Reply::of(gateway.post(
                "/v1/invoke",
                &grant.credential(Operation::ModelInvoke),
                envelope,
            ))
            .await
            .is("200");
            let mut forwarded: Value = body.parse().unwrap();
            let members = forwarded.as_object_mut().unwrap();
            members.remove("n");
            let bound = members.remove("max_completion_tokens");
            members.extend(bound.map(|bound| ("max_tokens".to_owned(), bound)));
            assert_eq!(provider.received()[sent].body, forwarded);
            sent += 1;
        }
    }
    assert!(sent >= 6);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_provider_gets_its_own_headers_and_the_callers_body_with_the_parameters() {
    let (provider, mut deployment) = set_up(Store::Sqlite).await;
    deployment.config["maxCompletionTokensOrigins"] = json!([provider.origin]);
    deployment.world =
        deployment.world.clone().with("/connection/spec/parameters", json!({"top_p": 0.9}));
    deployment.publish(&deployment.world);
    let gateway = deployment.start();
    let call = async |grant: Grant| {
        gateway.register(&grant).await.is("204");
        let request = gateway.post(
            "/v1/invoke",
            &grant.credential(Operation::ModelInvoke),
            grant.envelope("1", &chat_with("n", json!(1))),
        );
        Reply::of(request.header("x-api-key", "the-callers").header("cookie", "a=b"))
            .await
            .is("200");
        let received = provider.received().pop().unwrap();
        let headers = received
            .headers
            .iter()
            .filter(|(name, _)| !["host", "content-length"].contains(&name.as_str()));
        (
            received.path,
            received.text,
            json!(
                headers
                    .map(|(name, value)| (name.as_str(), value.to_str().unwrap()))
                    .collect::<BTreeMap<_, _>>()
            ),
        )
    };
    let body = |bound| {
        format!(
            r#"{{"{bound}":10,"messages":[{{"content":"prompt-marker","role":"user"}}],"model":"m","stream":false,"user":"","top_p":0.9}}"#
        )
    };
    let headers = json!({"authorization": format!("Bearer {PROVIDER_KEY}"), "content-type": "application/json", "accept-encoding": "identity"});
    assert_eq!(
        call(deployment.grant("first")).await,
        ("/v1/chat".into(), body("max_completion_tokens"), headers)
    );
    use_anthropic(&mut deployment);
    let grant = deployment.grant("second");
    let headers = json!({"x-api-key": PROVIDER_KEY, "anthropic-version": "2023-06-01", "content-type": "application/json", "accept-encoding": "identity"});
    assert_eq!(call(grant.clone()).await, ("/v1/chat".into(), body("max_tokens"), headers));
    for (id, answer) in [
        r#"{"role":"assistant","content":[]}"#,
        r#"{"type":"message","content":[]}"#,
        r#"{"type":"message","role":"assistant"}"#,
    ]
    .into_iter()
    .enumerate()
    {
        gateway
            .invoke(&grant, &format!("bad-{id}"), scripted(json!({"body": answer})))
            .await
            .is(FAILED);
    }
}

/// Makes one call. Returns its verdict, the log's event and cause, and how many requests were reserved.
async fn call_once(origin: &str, change: impl FnOnce(&mut Value)) -> Value {
    let mut deployment =
        Deployment::new(env!("CARGO_BIN_EXE_celln-authz"), Store::Sqlite, origin).await;
    change(&mut deployment.config);
    let gateway = deployment.start();
    let grant = deployment.grant("run");
    gateway.register(&grant).await.is("204");
    let reply =
        tokio::time::timeout(Duration::from_secs(60), gateway.invoke(&grant, "1", chat("")))
            .await
            .unwrap();
    let line = gateway.log_lines().pop().unwrap();
    let cause = line["cause"].as_str().map(|cause| cause.split(':').next());
    json!([reply.verdict(), line["event"], cause, deployment.ledger("run")["reserved"]["requests"]])
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "waits on the clock"]
async fn a_destination_is_judged_before_any_charge_and_an_outage_is_logged_with_its_cause() {
    let secure = Provider::start(true);
    let plain = Provider::start(false);
    let forbidden = json!(["403 MODEL_DESTINATION_FORBIDDEN", "refused", null, 0]);
    // Each of these is the loopback provider, however it is spelt.
    for origin in [
        &secure.origin,
        &plain.origin,
        &secure.origin.replace("127.0.0.1", "localhost"),
        &secure.origin.replace("127.0.0.1", "0x7f.1"),
    ] {
        assert_eq!(
            call_once(origin, |config| config["privateOrigins"] = json!([])).await,
            forbidden,
            "{origin}"
        );
    }
    assert_eq!(
        call_once(&secure.origin, |config| config["providerCaFile"] = Value::Null).await,
        json!([FAILED, "provider-failed", "tls", 1])
    );
    let not_listening = tokio::net::TcpSocket::new_v4().unwrap();
    not_listening.bind(([127, 0, 0, 1], 0).into()).unwrap();
    assert_eq!(
        call_once(&format!("https://{}", not_listening.local_addr().unwrap()), |_| {}).await,
        json!([FAILED, "provider-failed", "connect", 1])
    );
    // No DNS resolver sends a query for a label this long.
    assert_eq!(
        call_once(&format!("https://{}.invalid", "a".repeat(64)), |_| {}).await,
        json!([FAILED, "provider-failed", "dns", 0])
    );
    assert_eq!((secure.calls(), plain.calls()), (0, 0));

    for origin in [&plain.origin, &secure.origin.replace("127.0.0.1", "localhost")] {
        assert_eq!(
            call_once(origin, |_| {}).await,
            json!(["200", "accepted", null, 1]),
            "{origin}"
        );
    }
    assert!(!plain.received()[0].headers.contains_key("authorization"));
}
