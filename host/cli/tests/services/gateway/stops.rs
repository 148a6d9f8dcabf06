//! Tests `ledger stop` and `ledger resume`.

use celln_authz_rig::eventually;

use super::*;

on_both_stores!(a_stop_halts_its_target_everywhere_until_it_is_resumed);

const CLOSED: &str = "403 AUTH_BUDGET_CLOSED";

async fn a_stop_halts_its_target_everywhere_until_it_is_resumed(store: Store) {
    let (provider, deployment) = set_up(store).await;
    let other = deployment.world.clone().in_namespace("other");
    deployment.publish(&other);
    let gateway = deployment.start();
    let grants = [
        deployment.grant("run"),
        deployment.grant("sibling"),
        Grant::resolve(&other.with("/run/metadata/uid", "stranger")),
    ];
    for grant in &grants {
        gateway.register(grant).await.is("204");
    }
    for (target, halted) in [("--run run", 1), ("-n team", 2), ("--all", 3)] {
        let before = provider.calls();
        let held = tokio::spawn(gateway.invoke(
            &grants[0],
            &format!("held {target}"),
            scripted(json!({"hold": true})),
        ));
        eventually("the call is out", async || provider.calls() > before).await;
        deployment.ledger_lines(&format!("stop {target} --why a-leak"));
        assert!(held.await.unwrap().is("502 MODEL_PROVIDER_UNAVAILABLE").text.contains("stopped"));

        let restarted = deployment.start();
        for (index, grant) in grants.iter().enumerate() {
            for (replica, gateway) in [&gateway, &restarted].into_iter().enumerate() {
                let reply = gateway.invoke(grant, &format!("{target} {replica}"), chat("")).await;
                assert!(
                    reply.is(if index < halted { CLOSED } else { "200" }).text.contains("a-leak")
                        == (index < halted)
                );
            }
        }
        let registration = gateway.register(&deployment.grant(&format!("new {halted}"))).await;
        registration.is(if halted > 1 { "429 AUTH_BUDGET_EXHAUSTED" } else { "204" });
        assert_eq!(deployment.ledger_lines("stops")[0]["why"], "a-leak");
        if halted == 3 {
            gateway.close(&grants[1]).await.is("204");
        }
        deployment.ledger_lines(&format!("resume {target}"));
        gateway.invoke(&grants[0], &format!("after {target}"), chat("")).await.is("200");
    }
    deployment.ledger_lines("resume --run sibling");
    gateway.invoke(&grants[1], "closed", chat("")).await.is(CLOSED);
    let logged = gateway.log_lines().into_iter().filter(|line| line["why"] == "a-leak");
    assert_eq!(
        Vec::from_iter(logged.map(|line| line["event"].clone())),
        ["stopped", "resumed"].repeat(3)
    );
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn a_call_that_was_waiting_for_the_ledger_is_not_sent_after_a_stop() {
    let (provider, deployment, gateway, grant) = running(Store::Postgres).await;
    let holder = deployment.postgres.as_ref().unwrap().client().await;
    holder.batch_execute("BEGIN; SELECT * FROM celln_authz_runs FOR UPDATE").await.unwrap();
    let waiting = tokio::spawn(gateway.invoke(&grant, "1", chat("")));
    eventually("it is waiting", async || gateway.metric("calls_in_flight").await == 1).await;
    deployment.ledger_lines("stop --all");
    holder.batch_execute("COMMIT").await.unwrap();

    assert!(waiting.await.unwrap().text.contains("stopped"));
    assert_eq!(provider.calls(), 0);
    assert!(deployment.ledger_lines("usage").iter().all(|line| line["outputTokens"] == 0));
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "slow"]
async fn a_stop_outwaits_a_busy_ledger() {
    let (_provider, deployment, _gateway, _) = running(Store::Sqlite).await;
    let writer = deployment.sqlite("ledger");
    writer.execute_batch("BEGIN IMMEDIATE").unwrap();
    let mut stop = deployment.command("ledger stop --all").spawn().unwrap();
    tokio::time::sleep(std::time::Duration::from_secs(3)).await;
    drop(writer);
    assert!(stop.wait().unwrap().success());
    assert_eq!(deployment.ledger_lines("stops")[0]["scope"], "all");
}
