//! Checks that the provider's own count never passes a quota, with three replicas, 500 callers over 50 runs, and kills.

use celln_authz_rig::Signal;

use super::*;

const CALLERS: usize = 500;
const RUNS: usize = 50;

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn no_limit_is_passed_under_load() {
    // Each call that the provider gets uses 100 input tokens and 10 output tokens, which cost 120 millionths.
    let limits = [
        ("requests", json!(400), 400),
        ("inputTokens", json!(200_000), 2000),
        ("outputTokens", json!(4000), 400),
        ("cost", json!("0.2"), 1666),
    ];
    let (provider, mut deployment) = set_up(Store::Postgres).await;
    for round in rounds() {
        let (name, limit, most_calls) = &limits[round as usize % limits.len()];
        // The first round has no kill, so every request that is counted must reach the provider.
        let quota = format!("round-{round}");
        let kills = round > 0;
        let spec = json!({"per": "all", "period": "month", "limits": {*name: limit}});
        deployment.set_quotas(&[(&quota, spec)], json!({"input": "1", "output": "2"}));
        let mut replicas = [(); 3].map(|()| deployment.start());
        let grants = Vec::from_iter((0..RUNS).map(|run| {
            deployment.grant(&format!("{round}-{run}")).with_caps([999, 9990], [999, 9990])
        }));
        for grant in &grants {
            replicas[0].register(grant).await.is("204");
        }

        let before = provider.calls();
        for wave in 0.. {
            let call = |caller: usize| {
                replicas[caller % 3].invoke(
                    &grants[caller % RUNS],
                    &format!("{wave}-{caller}"),
                    using(100, 10),
                )
            };
            let calls = tokio::spawn(race(Vec::from_iter((0..CALLERS).map(call))));
            let victim = &mut replicas[round as usize % 3];
            if kills && wave == 0 {
                seeded_moment(|| provider.calls(), 60, round).await;
                victim.process.signal(Signal::KILL);
                *victim = deployment.start();
            }
            let verdicts = tally(&calls.await.unwrap());
            if wave > 0
                && (verdicts == json!({"429 AUTH_BUDGET_EXHAUSTED": CALLERS})
                    || (wave > 1 && verdicts["200"].as_u64() < Some(50)))
            {
                break;
            }
        }
        let made = provider.calls() - before;
        let state = deployment.ledger_lines("quotas").remove(0);
        let counted = ["spent", "held"]
            .map(|part| state[part]["requests"].as_u64().unwrap() as usize)
            .iter()
            .sum();
        assert!(
            made > 0 && made <= counted && made <= *most_calls,
            "{name}: {made} calls, {state}"
        );
        assert!(*name != "requests" || counted == *most_calls, "{state}");
        assert!(kills || made == *most_calls, "{made}");
    }
}
