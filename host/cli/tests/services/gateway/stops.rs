//! The operator's stop button.

use celln_authz_rig::eventually;

use super::*;

on_both_stores!(a_stop_halts_its_target_everywhere_until_it_is_resumed);

const CLOSED: &str = "403 AUTH_BUDGET_CLOSED";

async fn a_stop_halts_its_target_everywhere_until_it_is_resumed(store: Store) {
    let (provider, site) = set_up(store).await;
    let other = site.world.clone().in_namespace("other");
    site.publish(&other);
    let (gateway, grants) = (
        site.start(),
        [
            site.grant("run"),
            site.grant("sibling"),
            Grant::resolve(&other.with("/run/metadata/uid", "stranger")),
        ],
    );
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
        site.ledger_lines(&format!("stop {target} --why a-leak"));
        assert!(held.await.unwrap().is("502 MODEL_PROVIDER_UNAVAILABLE").text.contains("stopped"));

        let restarted = site.start();
        for (index, grant) in grants.iter().enumerate() {
            for (replica, gateway) in [&gateway, &restarted].into_iter().enumerate() {
                let reply = gateway.invoke(grant, &format!("{target} {replica}"), chat("")).await;
                assert!(
                    reply.is(if index < halted { CLOSED } else { "200" }).text.contains("a-leak")
                        == (index < halted)
                );
            }
        }
        let registration = gateway.register(&site.grant(&format!("new {halted}"))).await;
        registration.is(if halted > 1 { "429 AUTH_BUDGET_EXHAUSTED" } else { "204" });
        assert_eq!(site.ledger_lines("stops")[0]["why"], "a-leak");
        if halted == 3 {
            gateway.close(&grants[1]).await.is("204");
        }
        site.ledger_lines(&format!("resume {target}"));
        gateway.invoke(&grants[0], &format!("after {target}"), chat("")).await.is("200");
    }
    site.ledger_lines("resume --run sibling");
    gateway.invoke(&grants[1], "closed", chat("")).await.is(CLOSED);
    let logged = gateway.log_lines().into_iter().filter(|line| line["why"] == "a-leak");
    assert_eq!(
        Vec::from_iter(logged.map(|line| line["event"].clone())),
        ["stopped", "resumed"].repeat(3)
    );
}
