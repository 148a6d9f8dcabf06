//! A first resolve against a real API server, beside the same reads made bare.

use std::collections::BTreeMap;

use anyhow::Result;
use celln_authz::{Component, Kind};
use celln_authz_rig::{ApiServer, Grant, Service, Site, Store};
use celln_authz_testing::World;
use serde_json::{Value, json};
use tokio::runtime::Runtime;
use tokio::task::JoinSet;

use crate::commands::build;
use crate::peer::store::add_a_million;
use crate::timing::race;
use crate::workload::policies;

const ROUNDS: usize = 21;
const POLICIES: &str = "/apis/sympozium.ai/v1alpha1/cellnexecutionpolicies";

pub fn against_bare_reads(_: &Component) -> Result<()> {
    let runtime = Runtime::new()?;
    println!(
        "a first resolve against kube-apiserver, stored in PostgreSQL, beside its reads made bare"
    );
    println!("policies  selecting  bare ms  ours ms  of bare  with a million records");
    let mut sites = [build()?, build()?]
        .map(|binary| runtime.block_on(Site::new(binary, Store::Postgres, "https://a.example")));
    drop(sites[1].serve("resolver"));
    add_a_million(&sites[1], &runtime, "decisions", "decisions", "'c', ID, '', '{}', '[]', '{}'");
    for (count, selecting) in [(10, 10), (1000, 2), (1000, 1000)] {
        let (api, world) = (runtime.block_on(ApiServer::start()), policies(count, selecting));
        let rounds = runtime.block_on(create(&api, &world));
        let kubeconfig = json!(api.kubeconfig("admin-token"));
        (sites[0].config["objectsDir"], sites[0].config["kubeconfig"]) =
            (Value::Null, kubeconfig.clone());
        let (gateway, grant) = (sites[0].start(), Grant::resolve(&world));
        let [resolver, crowded] = sites.each_mut().map(|site| {
            for (key, value) in [
                ("objectsDir", Value::Null),
                ("kubeconfig", kubeconfig.clone()),
                ("gatewayUrl", json!(gateway.url)),
                ("gatewayTokenFile", json!("token")),
            ] {
                site.resolver[key] = value;
            }
            site.serve("resolver")
        });
        let resolve = |resolver: &Service, run| {
            drop(
                runtime
                    .block_on(
                        resolver.resolve(json!({"namespace": "team", "run": format!("run-{run}")})),
                    )
                    .is("200"),
            )
        };
        let bare = async || {
            for paths in &rounds {
                read(&api, paths).await;
            }
            gateway.pin(&grant, json!({})).await.is("200");
            read(&api, &rounds.concat()).await;
        };
        let [bare, ours, with_records] = race(
            ROUNDS,
            1,
            [&mut |_| runtime.block_on(bare()), &mut |run| resolve(&resolver, run), &mut |run| {
                resolve(&crowded, run)
            }],
        );
        println!(
            "{count:8}  {selecting:9}  {:7.1}  {:7.1}  {:7.2}  {:22.2}",
            bare.micros() / 1e3,
            ours.micros() / 1e3,
            ours.over(&bare),
            with_records.over(&ours)
        );
    }
    Ok(())
}

/// Returns the paths that a resolve reads, in rounds of those that do not depend on each other.
async fn create(api: &ApiServer, world: &World) -> Vec<Vec<String>> {
    for kind in Kind::ALL.into_iter().filter(|kind| kind.api_version() != "v1") {
        api.define(kind).await;
    }
    let mut rounds =
        BTreeMap::from([(0, vec![api.create(world.get("/namespace")).await.0, POLICIES.into()])]);
    api.create(&json!({"kind": "Secret", "metadata": {"name": "key", "namespace": "team"}, "stringData": {"OPENAI_API_KEY": "key"}})).await;
    for run in 0..=ROUNDS {
        api.create(
            &World(world.get("/run").clone()).with("/metadata/name", format!("run-{run}")).0,
        )
        .await;
    }
    for (_, object) in world.named_objects().filter(|(name, _)| *name != "namespace") {
        let round = match object["kind"].as_str() {
            Some("CellnExecutionPolicy") => None,
            Some("AgentRun") => Some(0),
            Some("AgentRuntime") => Some(2),
            Some("CellnRuntimeProfile") => Some(3),
            _ => Some(1),
        };
        let (path, _) = api.create(object).await;
        round.into_iter().for_each(|round| rounds.entry(round).or_default().push(path.clone()));
    }
    rounds.into_values().collect()
}

async fn read(api: &ApiServer, paths: &[String]) {
    let objects =
        JoinSet::from_iter(paths.iter().filter(|path| *path != POLICIES).map(|path| api.get(path)));
    let mut next = paths.iter().any(|path| path == POLICIES).then(String::new);
    while let Some(token) = next {
        let page = api.get(&format!("{POLICIES}?limit=500&continue={token}")).await;
        next = page
            .rsplit_once(r#""continue":""#)
            .and_then(|(_, rest)| rest.split('"').next())
            .filter(|token| !token.is_empty())
            .map(Into::into);
    }
    objects.join_all().await;
}
