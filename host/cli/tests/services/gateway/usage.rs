//! Tests `ledger usage`, and the export and pruning of the ledger's history.

use celln_authz_rig::{eventually, now};

use super::*;

on_both_stores!(the_bill_adds_up_and_outlives_pruning);

async fn the_bill_adds_up_and_outlives_pruning(store: Store) {
    let (_provider, mut deployment) = set_up(store).await;
    deployment.set_quotas(&[], json!({"input": "1", "cachedInput": "0.5", "output": "2"}));
    let gateway = deployment.start();
    let grants = ["closed", "open"].map(|run| deployment.grant(run));
    let usage = json!({"prompt_tokens": 100, "prompt_tokens_details": {"cached_tokens": 40}, "completion_tokens": 5});
    for grant in &grants {
        gateway.register(grant).await.is("204");
        gateway.invoke(grant, "1", scripted(json!({"fullUsage": usage}))).await.is("200");
    }
    // The later call has a new price, and is in a later second.
    deployment.set_quotas(&[], json!({"input": "10", "output": "20"}));
    let later = now() + 1;
    let repriced = deployment.start();
    eventually("a second passes", async || now() >= later).await;
    repriced.invoke(&grants[0], "2", using(10, 1)).await.is("200");

    let line = |requests, input, cached, output, cost| json!({"namespace": "team", "model": "m", "requests": requests, "inputTokens": input, "cachedInputTokens": cached, "outputTokens": output, "cost": cost, "currency": "USD"});
    let whole = [line(3, 210, 80, 11, "0.0003")];
    assert_eq!(deployment.ledger_lines("usage"), whole);
    assert_eq!(
        deployment.ledger_lines(&format!("usage --until {later}")),
        [line(2, 200, 80, 10, "0.00018")]
    );
    assert_eq!(
        deployment.ledger_lines(&format!("usage --since {later} -n team")),
        [line(1, 10, 0, 1, "0.00012")]
    );
    assert_eq!(deployment.ledger_lines("usage --since 2020-01-01 -n other").len(), 0);
    let by_run = deployment
        .ledger_lines("usage --by run,day")
        .into_iter()
        .map(|line| json!([line["runUid"], line["requests"]]));
    assert_eq!(Value::from_iter(by_run), json!([["closed", 2], ["open", 1]]));
    assert_eq!(gateway.metric(r#"input_tokens_total{namespace="team",model="m"}"#).await, 200);

    let exported = deployment.ledger_lines("export");
    assert_eq!(exported, grants.each_ref().map(|grant| json!({"decision": grant.decision})));
    assert_eq!(deployment.ledger_lines(&format!("export --since {later}")).len(), 0);
    gateway.close(&grants[0]).await.is("204");
    assert_eq!(
        deployment.ledger_lines("prune --before 2020-01-01"),
        [json!({"runs": 0, "calls": 0})]
    );
    assert_eq!(
        deployment.ledger_lines("prune --before 2200-01-01"),
        [json!({"runs": 1, "calls": 2})]
    );
    assert_eq!(
        (deployment.ledger_lines("usage"), deployment.ledger_lines("export")),
        (whole.into(), exported[1..].into())
    );
    gateway.invoke(&grants[0], "1", chat("")).await.is("403 AUTH_BUDGET_CLOSED");
    gateway.register(&grants[0]).await.is("409 AUTH_BUDGET_REGISTER_CONFLICT");
    gateway.invoke(&grants[1], "1", chat("")).await.is("409 AUTH_REQUEST_ID_CONFLICT");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_models_name_stays_text_in_a_spreadsheet_and_in_metrics() {
    let (_provider, mut deployment) = set_up(Store::Sqlite).await;
    let model = r#"=HYPERLINK("a";=1),\"#;
    let paths = [
        "/run/spec/model/model",
        "/connection/spec/models/0",
        "/base/spec/routes/0/models/0",
        "/tier/spec/routes/0/models/0",
    ];
    deployment.adopt(
        paths.into_iter().fold(deployment.world.clone(), |world, path| world.with(path, model)),
    );
    let gateway = deployment.start();
    let grant = deployment.grant("run");
    gateway.register(&grant).await.is("204");
    gateway.invoke(&grant, "1", chat_with("model", json!(model))).await.is("200");
    let csv = deployment.ledger_text("usage --format csv");
    assert!(
        csv.starts_with(
            "namespace,model,requests,inputTokens,cachedInputTokens,outputTokens,cost,"
        ),
        "{csv}"
    );
    assert_eq!(csv.lines().nth(1), Some(r#"team,"'=HYPERLINK(""a"";'=1),\",1,,,1,,,,1,,"#));
    assert_eq!(
        gateway
            .metric(r#"output_tokens_total{namespace="team",model="=HYPERLINK(\"a\";=1),\\"}"#)
            .await,
        1
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn costs_in_two_currencies_are_never_added() {
    let (_provider, mut deployment, gateway, grant) = running(Store::Sqlite).await;
    drop(gateway);
    deployment.set_quotas(&[], json!({"input": "1", "output": "2"}));
    let in_dollars = std::fs::read_to_string(deployment.path("quotas.yaml")).unwrap();
    for currency in ["USD", "EUR"] {
        deployment.write("quotas.yaml", in_dollars.replace("USD", currency));
        deployment.start().invoke(&grant, currency, chat("")).await.is("200");
    }
    assert!(failure(deployment.command("ledger usage")).contains("both USD and EUR"));
}
