//! Times the gateway as a process, beside nginx and bare commits.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use anyhow::Result;
use celln_authz::{Component, Operation};
use celln_authz_rig::{ApiServer, Deployment, Grant, Provider, Service, Store, eventually, now};
use serde_json::{Value, json};
use tokio::runtime::Runtime;
use tokio::task::JoinSet;

use crate::commands::build;
use crate::load::{Post, SERIAL, send};
use crate::peer::nginx::Nginx;
use crate::peer::store::{STORES, bare_commit};
use crate::timing::race;

pub const CALLERS: usize = 256;
const RUNS: usize = 64;
/// The most requests and output tokens that a decision can allow.
const CAP: [u64; 2] = [6144, 25_165_824];

pub fn against_the_floor(_: &Component) -> Result<()> {
    let runtime = Runtime::new()?;
    let provider = Nginx::provider()?;
    let proxy = Nginx::proxy(&provider)?;
    println!("the gateway beside nginx as a bare proxy, and bare durable commits");
    println!(
        "store     prompt  hop µs  commit µs  added µs  of floor | nginx /s  target /s  ours /s  of target"
    );
    for store in STORES {
        let deployment = runtime.block_on(Deployment::new(build()?, store, &provider.url));
        let gateway = deployment.start();
        let mut commit = bare_commit(&deployment, &runtime);
        for prompt_bytes in [1_000, 50_000] {
            let posts = runtime.block_on(register_runs(&deployment, &gateway, prompt_bytes));
            let load = |url, callers, calls| {
                let posts = &posts;
                move |_| send(url, posts, callers, calls)
            };
            const FEW: usize = 200;
            let [direct, hop, commits, ours] = race(
                15,
                1,
                [
                    &mut load(&provider.url, 1, FEW),
                    &mut load(&proxy.url, 1, FEW),
                    &mut |_| (0..FEW).for_each(|_| commit()),
                    &mut load(&gateway.url, 1, FEW),
                ],
            )
            .map(|times| times.micros() / FEW as f64);
            let hop = hop - direct;
            let added = ours - direct;
            print!(
                "{:8}  {prompt_bytes:6}  {hop:6.0}  {commits:9.0}  {added:8.0}  {:8.2} | ",
                format!("{store:?}"),
                added / (hop + 2.0 * commits)
            );

            const MANY: usize = 10_000;
            let [nginx, ours] = race(
                5,
                1,
                [&mut load(&proxy.url, CALLERS, MANY), &mut load(&gateway.url, CALLERS, MANY)],
            )
            .map(|times| 1e6 * MANY as f64 / times.micros());
            let target = (2e6 / (3.0 * commits)).min(nginx / 5.0);
            println!("{nginx:8.0}  {target:9.0}  {ours:7.0}  {:9.2}", ours / target);
        }
    }
    Ok(())
}

/// Measures how much of its throughput the gateway keeps when PostgreSQL is 20 ms away.
pub fn with_a_distant_database(_: &Component) -> Result<()> {
    const CALLS: usize = 5000;
    let runtime = Runtime::new()?;
    let provider = Nginx::provider()?;
    let mut deployment =
        runtime.block_on(Deployment::new(build()?, Store::Postgres, &provider.url));
    let near = deployment.start();
    let _link = runtime.block_on(deployment.link_database(Duration::from_millis(20)));
    let far = deployment.start();
    let [mut near, mut far] = [&near, &far].map(|gateway| {
        let posts = runtime.block_on(register_runs(&deployment, gateway, 1000));
        move |_| send(&gateway.url, &posts, CALLERS, CALLS)
    });
    let [near, far] = race(5, 1, [&mut near, &mut far]);
    let rate = 1e6 * CALLS as f64 / far.micros();
    println!(
        "{CALLERS} callers, PostgreSQL 20 ms away: {rate:.0} calls a second, {:.2} of loopback",
        near.over(&far)
    );
    Ok(())
}

/// Times the gateway as operators run it, with PostgreSQL, a real API server, and a key to send over TLS.
pub fn on_a_cluster(_: &Component) -> Result<()> {
    const FEW: usize = 100;
    const MANY: usize = 5000;
    let runtime = Runtime::new()?;
    let (provider, api) =
        runtime.block_on(async { (Provider::start(true), ApiServer::start().await) });
    let mut deployment =
        runtime.block_on(Deployment::new(build()?, Store::Postgres, &provider.origin));
    deployment.world = runtime.block_on(api.install(&deployment.world, &deployment.key_pins()));
    deployment.publish(&deployment.world);
    let with_folder = deployment.start();
    deployment.use_cluster(&api.kubeconfig("admin-token"));
    let core = "/api/v1/namespaces/team";
    let ours = "/apis/sympozium.ai/v1alpha1/namespaces/team";
    let paths = [
        core.into(),
        format!("{core}/secrets/key"),
        format!("{ours}/modelconnections/connection"),
        format!("{ours}/agents/agent"),
    ];
    let read = async || JoinSet::from_iter(paths.iter().map(|path| api.get(path))).join_all().await;

    let gateway = deployment.start();
    let posts = runtime.block_on(register_runs(&deployment, &gateway, 1000));
    let load = |url, callers, calls| {
        let posts = &posts;
        move |_| send(url, posts, callers, calls)
    };
    let mut bare = |_| (0..FEW).for_each(|_| drop(runtime.block_on(read())));
    let [reads, folder, cluster] = race(
        9,
        1,
        [&mut bare, &mut load(&with_folder.url, 1, FEW), &mut load(&gateway.url, 1, FEW)],
    )
    .map(|times| times.micros() / FEW as f64);
    println!(
        "one caller: {cluster:.0} µs, {:.2} times its four reads made bare ({reads:.0}) and a call with a folder ({folder:.0})",
        cluster / (reads + folder)
    );
    let [folder, cluster] = race(
        5,
        1,
        [&mut load(&with_folder.url, CALLERS, MANY), &mut load(&gateway.url, CALLERS, MANY)],
    );
    let rate = 1e6 * MANY as f64 / cluster.micros();
    println!(
        "{CALLERS} callers: {rate:.0} calls a second, {:.2} of the rate with a folder",
        folder.over(&cluster)
    );
    Ok(())
}

pub fn slow_calls(_: &Component) -> Result<()> {
    const CALLS: usize = 1000;
    let binary = build()?;
    Runtime::new()?.block_on(async {
        let provider = Provider::start(true);
        let deployment = Deployment::new(binary, Store::Sqlite, &provider.origin).await;
        let other = deployment.world.clone().in_namespace("other");
        deployment.publish(&other);
        let gateway = deployment.start();
        let grants = [deployment.grant("run"), Grant::resolve(&other)].map(generous);
        for grant in &grants {
            gateway.register(grant).await.is("204");
        }
        let mut request = chat(10_000);
        request["metadata"] = json!({"hold": true});
        let calls: Vec<_> = (0..CALLS)
            .map(|call| {
                tokio::spawn(gateway.invoke(&grants[call % 2], &call.to_string(), request.clone()))
            })
            .collect();
        eventually("every call is with the provider", async || provider.calls() == CALLS).await;
        provider.release();
        for call in calls {
            call.await?.is("200");
        }
        println!(
            "{CALLS} calls of 10 kB held at once by a provider over TLS: at most {} MiB",
            gateway.memory("VmHWM") / 1024
        );
        Ok(())
    })
}

pub fn after_a_million_calls(_: &Component) -> Result<()> {
    const STEP: usize = 250_000;
    let runtime = Runtime::new()?;
    let provider = Nginx::provider()?;
    for store in STORES {
        let mut deployments = Vec::new();
        for _ in 0..2 {
            let deployment = runtime.block_on(Deployment::new(build()?, store, &provider.url));
            deployments.push((deployment.start(), deployment));
        }
        let fresh_runs = |(gateway, deployment): &(Service, Deployment)| {
            runtime.block_on(register_runs(deployment, gateway, 1000))
        };
        print!("{store:?}: MiB after each {STEP} calls:");
        for _ in 0..4 {
            send(&deployments[0].0.url, &fresh_runs(&deployments[0]), CALLERS, STEP);
            print!(" {}", deployments[0].0.memory("VmRSS") / 1024);
        }
        for (callers, calls) in [(1, 300), (CALLERS, 5000)] {
            let [mut full, mut empty] = [&deployments[0], &deployments[1]].map(|deployment| {
                let posts = fresh_runs(deployment);
                move |_| send(&deployment.0.url, &posts, callers, calls)
            });
            let [full, empty] = race(11, 1, [&mut full, &mut empty]);
            print!(
                "; {callers} at once then take {:.2} times as long as on a new ledger",
                full.over(&empty)
            );
        }
        println!();
    }
    Ok(())
}

/// Registers some new runs, and returns a model call for each.
pub async fn register_runs(
    deployment: &Deployment,
    gateway: &Service,
    prompt_bytes: usize,
) -> Arc<[Post]> {
    static NEXT_RUN: AtomicUsize = AtomicUsize::new(0);
    let mut posts = Vec::new();
    for _ in 0..RUNS {
        let grant = generous(
            deployment.grant(&format!("run-{}", NEXT_RUN.fetch_add(1, Ordering::Relaxed))),
        );
        gateway.register(&grant).await.is("204");
        let bearer = format!("authorization: Bearer {}", grant.credential(Operation::ModelInvoke));
        posts.push(Post::new("/v1/invoke", &bearer, &grant.envelope(SERIAL, &chat(prompt_bytes))));
    }
    posts.into()
}

fn generous(grant: Grant) -> Grant {
    grant.with_caps(CAP, CAP).with("/budget/turnDeadlineUnix", now() + 3600)
}

fn chat(prompt_bytes: usize) -> Value {
    let content = "Say whether this is a question.\n".repeat(prompt_bytes / 32);
    json!({"model": "m", "messages": [{"role": "user", "content": content}], "max_tokens": 10, "stream": false})
}
