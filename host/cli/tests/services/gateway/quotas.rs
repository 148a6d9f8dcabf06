//! Tests quotas, from the file that declares them to the refusal.

use celln_authz_rig::{Signal, eventually};
use celln_authz_testing::text;

use super::*;

on_both_stores!(
    each_outcome_is_charged_as_it_should_be,
    a_pool_outlives_runs_edits_and_its_namespace
);

const SPENT: &str = "429 AUTH_BUDGET_EXHAUSTED";
const FORBIDDEN: &str = "403 MODEL_AUTH_FORBIDDEN";

/// Returns a price at which each input token costs a millionth, and each output token two millionths.
fn price() -> Value {
    json!({"input": "1", "output": "2"})
}

async fn each_outcome_is_charged_as_it_should_be(store: Store) {
    let (provider, mut deployment) = set_up(store).await;
    deployment.set_quotas(&[("money", monthly(json!({"cost": "1"})))], price());
    let gateway = deployment.start();
    let grant = deployment.grant("run");
    gateway.register(&grant).await.is("204");
    let state = || deployment.ledger_lines("quotas").remove(0);
    let amounts = |requests: u64, input: u64, output: u64| {
        let cost = celln_authz::Measure::Cost.show(input + 2 * output);
        json!({"requests": requests, "inputTokens": input, "outputTokens": output, "cost": cost})
    };
    let worst_input = || provider.last().text.len() as u64 + 1024;

    let usage = json!({"prompt_tokens": 30, "completion_tokens": 4});
    let held = tokio::spawn(gateway.invoke(
        &grant,
        "held",
        scripted(json!({"hold": true, "fullUsage": usage})),
    ));
    eventually("the call is out", async || provider.calls() == 1).await;
    assert_eq!(
        [&state()["spent"], &state()["held"]],
        [&amounts(0, 0, 0), &amounts(1, worst_input(), 10)]
    );
    provider.release();
    held.await.unwrap().is("200");

    let mut input = 30;
    let mut output = 4;
    for (requests, (script, used)) in (2..).zip([
        (json!({"status": 400}), Some([0, 0])),
        (
            json!({"status": 429, "times": 2, "headers": {"retry-after": "0"}, "fullUsage": usage}),
            Some([30, 4]),
        ),
        (json!({"fullUsage": {"prompt_tokens": 5000, "completion_tokens": 50}}), Some([5000, 50])),
        (json!({"fullUsage": null}), None),
        (json!({"status": 500}), None),
        (json!({"reset": true}), None),
    ]) {
        gateway.invoke(&grant, &requests.to_string(), scripted(script.clone())).await;
        let [more_input, more_output] = used.unwrap_or([worst_input(), 10]);
        input += more_input;
        output += more_output;
        let state = state();
        assert_eq!(
            [&state["spent"], &state["held"]],
            [&amounts(requests, input, output), &amounts(0, 0, 0)],
            "{script}"
        );
    }
    assert_eq!(deployment.ledger_lines("usage")[0]["cost"], state()["spent"]["cost"]);

    // A call that a crash left in flight spends its whole hold when it is swept.
    let _left = tokio::spawn(gateway.invoke(
        &grant,
        "left",
        scripted(json!({"status": 429, "headers": {"retry-after": "60"}})),
    ));
    eventually("it is held", async || {
        state()["held"]["requests"] == 1 && provider.last().text.contains(r#""60""#)
    })
    .await;
    drop(gateway);
    deployment.sql("ledger", "UPDATE celln_authz_reservations SET deadline = 1").await;
    let _gateway = deployment.start();
    eventually("the sweep", async || state()["held"]["requests"] == 0).await;
    assert_eq!(state()["spent"], amounts(8, input + worst_input(), output + 10));
}

async fn a_pool_outlives_runs_edits_and_its_namespace(store: Store) {
    let (provider, mut deployment) = set_up(store).await;
    deployment.set_quotas(&[("first", monthly(json!({"requests": 2})))], Value::Null);
    let gateway = deployment.start();
    let grants = ["a", "b"].map(|run| deployment.grant(run));
    for grant in &grants {
        gateway.register(grant).await.is("204");
        gateway.invoke(grant, "1", chat("")).await.is("200");
    }
    let resets_at = deployment.ledger_lines("quotas")[0]["resetsAt"].clone();
    assert_eq!(
        text(&gateway.invoke(&grants[0], "2", chat("")).await.is(SPENT).json()["error"]),
        format!(
            "the budget is spent: quota `first` limits requests to 2: 2 spent and 0 held, and this needs 1; it resets at {}",
            text(&resets_at)
        )
    );
    gateway.invoke(&grants[0], "1", chat("")).await.is("200");
    gateway.register(&grants[0]).await.is("204");
    assert_eq!(gateway.metric(r#"quota_used_ratio{quota="first",namespace="team"}"#).await, 1);

    deployment.adopt(deployment.world.clone().with("/namespace/metadata/uid", "recreated"));
    let grant = deployment.grant("c");
    assert!(gateway.register(&grant).await.is(SPENT).text.contains("`first`"));
    deployment.set_quotas(
        &[("renamed", json!({"per": "namespace", "period": "week", "limits": {"requests": 3}}))],
        Value::Null,
    );
    eventually("the edit counts", async || gateway.register(&grant).await.status == 204).await;
    gateway.invoke(&grant, "1", chat("")).await.is("200");

    for bad in ["", "kind: ConfigMap", "kind: ModelQuota", "quotas: []"] {
        deployment.write("quotas.yaml", bad);
        gateway.process.signal(Signal::HUP);
        eventually("it is stale", async || gateway.metric("trust_stale").await == 1).await;
        assert!(gateway.invoke(&grant, "2", chat("")).await.is(SPENT).text.contains("`renamed`"));
        assert!(failure(deployment.command("serve gateway")).contains("`quotasFile`"), "{bad}");
    }
    assert_eq!(provider.calls(), 3);
}

#[tokio::test(flavor = "multi_thread")]
async fn every_quota_that_selects_a_namespace_applies() {
    let (_provider, mut deployment) = set_up(Store::Sqlite).await;
    let other = deployment.world.clone().in_namespace("other");
    deployment.publish(&other);
    let elsewhere = json!({"matchLabels": {"tier": "tin"}});
    deployment.set_quotas(
        &[
            ("each-run", json!({"per": "run", "limits": {"outputTokens": 15}})),
            ("together", json!({"per": "all", "period": "day", "limits": {"requests": 3}})),
            (
                "unselected",
                json!({"namespaceSelector": elsewhere, "per": "run", "limits": {"requests": 0}}),
            ),
        ],
        Value::Null,
    );
    let gateway = deployment.start();
    let grants = [deployment.grant("run"), Grant::resolve(&other)];
    for (grant, calls, quota) in [(&grants[0], 2, "`each-run`"), (&grants[1], 1, "`together`")] {
        gateway.register(grant).await.is("204");
        for call in 0..calls {
            gateway.invoke(grant, &call.to_string(), using(1, 5)).await.is("200");
        }
        assert!(gateway.invoke(grant, "more", chat("")).await.is(SPENT).text.contains(quota));
    }
    let lines = deployment
        .ledger_lines("quotas")
        .into_iter()
        .map(|line| json!([line["quota"], line["namespace"], line["spent"]["requests"]]));
    let expected = json!([
        ["each-run", "other", 1],
        ["each-run", "team", 2],
        ["together", null, 3],
        ["unselected", null, 0]
    ]);
    assert_eq!(Value::from_iter(lines), expected);
}

#[tokio::test(flavor = "multi_thread")]
async fn what_has_no_worst_case_is_refused_under_a_limit_on_it() {
    let (provider, mut deployment, _, grant) = running(Store::Sqlite).await;
    let image = json!({"type": "image_url", "image_url": {"url": "data:image/png;base64,AA=="}});
    let media = chat_with("messages", json!([{"role": "user", "content": [image]}]));
    let bounded = json!({"input": "1", "output": "2", "maxInputTokens": 100_000});
    for (index, (limits, price, request, verdict)) in [
        (json!({"cost": "1"}), Value::Null, chat(""), FORBIDDEN),
        (json!({"cost": "1"}), price(), media.clone(), FORBIDDEN),
        (json!({"inputTokens": 1_000_000}), Value::Null, media.clone(), FORBIDDEN),
        (json!({"inputTokens": 99_999}), bounded.clone(), media.clone(), SPENT),
        (json!({"inputTokens": 100_000}), bounded, media.clone(), "200"),
        (json!({"outputTokens": 100}), Value::Null, media, "200"),
    ]
    .into_iter()
    .enumerate()
    {
        deployment.set_quotas(&[("limit", monthly(limits))], price);
        let reply =
            deployment.start().invoke(&grant, &index.to_string(), request).await.is(verdict);
        assert!(verdict == "200" || reply.text.contains("quota `limit`"), "{}", reply.text);
    }
    assert_eq!(provider.calls(), 2);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_quota_with_no_room_for_any_call_refuses_registration() {
    let (_provider, mut deployment, gateway, grant) = running(Store::Sqlite).await;
    drop(gateway);
    deployment.set_quotas(&[], price());
    deployment.start().invoke(&grant, "1", using(1000, 0)).await.is("200");
    for (index, (limits, verdict)) in [
        (json!({"inputTokens": 2023}), SPENT),
        (json!({"inputTokens": 2024}), "204"),
        (json!({"cost": "0.002025"}), SPENT),
        (json!({"cost": "0.002026"}), "204"),
    ]
    .into_iter()
    .enumerate()
    {
        deployment.set_quotas(&[("limit", monthly(limits))], price());
        deployment.start().register(&deployment.grant(&index.to_string())).await.is(verdict);
    }
}
