//! Times a first resolve against a real API server, beside one bare list of the policies.

use std::time::Instant;

use anyhow::Result;
use celln_authz::Component;
use celln_authz_rig::{ApiServer, Deployment, Service, Store};
use celln_authz_testing::World;
use serde_json::json;
use tokio::runtime::Runtime;
use tokio::task::JoinSet;

use crate::commands::build;
use crate::peer::store::add_a_million;
use crate::timing::race;
use crate::workload::policies;

const ROUNDS: usize = 11;
const CALLERS: usize = 200;
/// The number of runs that each caller resolves, one after another.
const RUNS_EACH: usize = 3;
const POLICIES: &str = "/apis/sympozium.ai/v1alpha1/cellnexecutionpolicies";

pub fn against_a_bare_list(_: &Component) -> Result<()> {
    let runtime = Runtime::new()?;
    println!("a first resolve against kube-apiserver, stored in PostgreSQL, beside one bare list");
    println!(
        "policies  selecting  list ms  ours ms  of list  with a million records | {CALLERS} callers /s  of one caller"
    );
    let mut deployments = [build()?, build()?].map(|binary| {
        runtime.block_on(Deployment::new(binary, Store::Postgres, "https://a.example"))
    });
    drop(deployments[1].serve("resolver"));
    add_a_million(
        &deployments[1],
        &runtime,
        "decisions",
        "decisions",
        "'c', ID, '', '{}', '[]', '{}', NULL, NULL",
    );
    for (count, selecting) in [(10, 10), (1000, 2), (1000, 1000)] {
        let api = runtime.block_on(ApiServer::start());
        let world = policies(count, selecting);
        runtime.block_on(api.install(&world, &deployments[0].key_pins()));
        for run in 0..=ROUNDS + CALLERS * RUNS_EACH {
            let run = World(world.get("/run").clone()).with("/metadata/name", format!("run-{run}"));
            runtime.block_on(api.create(&run.0));
        }
        deployments
            .iter_mut()
            .for_each(|deployment| deployment.use_cluster(&api.kubeconfig("admin-token")));
        let gateway = deployments[0].start();
        let [resolver, crowded] =
            deployments.each_mut().map(|deployment| deployment.serve_resolver_with(&gateway));
        let resolve = |resolver: &Service, run| {
            resolver.resolve(json!({"namespace": "team", "run": format!("run-{run}")}))
        };
        let [bare, ours, with_records] = race(
            ROUNDS,
            1,
            [
                &mut |_| runtime.block_on(list(&api)),
                &mut |run| drop(runtime.block_on(resolve(&resolver, run)).is("200")),
                &mut |run| drop(runtime.block_on(resolve(&crowded, run)).is("200")),
            ],
        );

        let callers = Vec::from_iter((0..CALLERS).map(|caller| {
            let first = ROUNDS + 1 + caller * RUNS_EACH;
            let calls =
                Vec::from_iter((first..first + RUNS_EACH).map(|run| resolve(&resolver, run)));
            async move {
                for call in calls {
                    call.await.is("200");
                }
            }
        }));
        let started = Instant::now();
        runtime.block_on(async { JoinSet::from_iter(callers).join_all().await });
        let rate = (CALLERS * RUNS_EACH) as f64 / started.elapsed().as_secs_f64();
        println!(
            "{count:8}  {selecting:9}  {:7.1}  {:7.1}  {:7.2}  {:22.2} | {rate:14.0}  {:13.1}",
            bare.micros() / 1e3,
            ours.micros() / 1e3,
            ours.over(&bare),
            with_records.over(&ours),
            rate * ours.micros() / 1e6,
        );
    }
    Ok(())
}

pub async fn list(api: &ApiServer) {
    let mut next = Some(String::new());
    while let Some(token) = next {
        let page = api.get(&format!("{POLICIES}?limit=500&continue={token}")).await;
        next = page
            .rsplit_once(r#""continue":""#)
            .and_then(|(_, rest)| rest.split('"').next())
            .filter(|token| !token.is_empty())
            .map(Into::into);
    }
}
