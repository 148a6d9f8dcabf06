//! Measures what quotas add to a call, and how long `ledger usage` takes.

use std::time::Instant;

use anyhow::Result;
use celln_authz::Component;
use celln_authz_rig::Deployment;
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use crate::commands::build;
use crate::gateway::{CALLERS, register_runs};
use crate::load::send;
use crate::peer::nginx::Nginx;
use crate::peer::store::{STORES, add_rows};
use crate::timing::race;

const CALLS: usize = 5000;

pub fn against_none(_: &Component) -> Result<()> {
    let runtime = Runtime::new()?;
    let provider = Nginx::provider()?;
    println!(
        "{CALLERS} callers. One quota is a pool that they all share, and the others select other tiers"
    );
    println!("store     none /s  one pool, of none  1,000 quotas, of ten");
    for store in STORES {
        let mut deployment = runtime.block_on(Deployment::new(build()?, store, &provider.url));
        let gateways = [0, 1, 10, 1000].map(|count| {
            let names = Vec::from_iter((0..count).map(|index| format!("quota-{index}")));
            let quotas = Vec::from_iter(
                names.iter().enumerate().map(|(index, name)| (name.as_str(), quota(index))),
            );
            deployment.set_quotas(&quotas, json!({"input": "0.15", "output": "0.60"}));
            // The file is renamed so that each gateway keeps its own quotas.
            let file = format!("quotas-{count}.yaml");
            std::fs::rename(deployment.path("quotas.yaml"), deployment.path(&file))
                .expect("it was just written");
            deployment.config["quotasFile"] = if count == 0 { Value::Null } else { file.into() };
            deployment.start()
        });
        let [mut none, mut one, mut ten, mut thousand] = gateways.each_ref().map(|gateway| {
            let posts = runtime.block_on(register_runs(&deployment, gateway, 1000));
            move |_| send(&gateway.url, &posts, CALLERS, CALLS)
        });
        let [none, one, ten, thousand] = race(7, 1, [&mut none, &mut one, &mut ten, &mut thousand]);
        let rate = 1e6 * CALLS as f64 / none.micros();
        println!(
            "{:8}  {rate:7.0}  {:17.2}  {:20.2}",
            format!("{store:?}"),
            none.over(&one),
            ten.over(&thousand)
        );
    }
    Ok(())
}

fn quota(index: usize) -> Value {
    let tier = if index == 0 { "gold".into() } else { format!("tier-{index}") };
    let limits = json!({"requests": 1_000_000_000, "cost": "1000000"});
    json!({"namespaceSelector": {"matchLabels": {"tier": tier}}, "per": "all", "period": "month", "limits": limits})
}

/// Times `ledger usage`. It reads each run's daily totals, so its time grows with the runs and not with the calls.
pub fn usage_report(_: &Component) -> Result<()> {
    let runtime = Runtime::new()?;
    println!("`ledger usage` over a million calls, in 200 namespaces and 30 days, in ms");
    println!("store     calls in a run  by namespace,model  by day, one week  by run");
    for store in STORES {
        for calls in [100, 10, 1] {
            let deployment =
                runtime.block_on(Deployment::new(build()?, store, "https://a.example"));
            drop(deployment.start());
            let day = "20800 + n % 30";
            let time = "(20800 + n % 30) * 86400 + 60";
            let row = format!(
                "ID, CAST({day} AS TEXT), 'team-' || n % 200, 'run-' || n, 'uid-' || n, 'model-' || n % 3, {time}, {time}, 'USD', {calls}, 9000, 100, 900, 2000, 0, 0, 0, 0"
            );
            add_rows(&deployment, &runtime, "ledger", "usage", &row, 1_000_000 / calls);
            let week = format!("--by day --since {} --until {}", 20_800 * 86_400, 20_807 * 86_400);
            let [whole, by_day, by_run] =
                ["--by namespace,model", &week, "--by run"].map(|arguments| {
                    let started = Instant::now();
                    deployment.ledger_text(&format!("usage {arguments} --format json"));
                    started.elapsed().as_millis()
                });
            println!("{:8}  {calls:14}  {whole:18}  {by_day:16}  {by_run:6}", format!("{store:?}"));
        }
    }
    Ok(())
}
