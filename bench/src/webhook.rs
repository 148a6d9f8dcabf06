//! Measures what the webhook adds to a write on a real API server, beside one bare list of the policies.

use anyhow::Result;
use celln_authz::Component;
use celln_authz_rig::{ApiServer, Deployment, Method, Store};
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use crate::authoring::cluster;
use crate::commands::build;
use crate::resolver::list;
use crate::timing::{Times, race};
use crate::workload::with_tools;

const EDITS: [&str; 4] = ["a run", "a Namespace's label", "a team's policy", "a tier's policy"];

pub fn against_a_bare_list(_: &Component) -> Result<()> {
    let runtime = Runtime::new()?;
    let deployment =
        runtime.block_on(Deployment::new(build()?, Store::Sqlite, "https://a.example"));
    println!("what the webhook adds to a write, in times as long as one bare list of the policies");
    println!("policies  list ms  {}", EDITS.join("  "));
    for count in [100, 1000] {
        let api = runtime.block_on(ApiServer::start());
        let mut world = with_tools(8, 3)
            .with("/namespace/metadata/labels", json!({"tier": "tier-0", "team": "team-10"}));
        world
            .0
            .as_object_mut()
            .expect("a world is a map")
            .retain(|_, object| object["kind"] != "CellnExecutionPolicy");
        runtime.block_on(api.install(&world, &deployment.key_pins()));
        for object in cluster(count, None) {
            if ["Namespace", "CellnExecutionPolicy"].map(Value::from).contains(&object["kind"]) {
                runtime.block_on(api.create(&object));
            }
        }
        let without = time(&runtime, &api, 0);
        let webhook = runtime.block_on(deployment.serve_webhook(&api));
        let with = time(&runtime, &api, 20);
        assert!(!webhook.log().contains("cannot-check") && webhook.log().contains("access-widens"));
        let list = with[0].micros();
        print!("{count:8}  {:7.1}", list / 1e3);
        for (name, (with, without)) in EDITS.iter().zip(with.iter().zip(&without).skip(1)) {
            print!("  {:width$.2}", (with.micros() - without.micros()) / list, width = name.len());
        }
        println!();
    }
    Ok(())
}

/// Times a list, and then each of the edits. Every edit writes a value that it has not written before.
fn time(runtime: &Runtime, api: &ApiServer, first: usize) -> [Times; 5] {
    let patch =
        |path: &str, patch: Value| drop(runtime.block_on(api.call(Method::PATCH, path, &patch)));
    let group = "/apis/sympozium.ai/v1alpha1";
    let ceiling = |policy: &str, name: &str, call: usize| {
        patch(
            &format!("{group}/cellnexecutionpolicies/{policy}"),
            json!({"spec": {"ceilings": {name: 1 + first + call}}}),
        )
    };
    race(
        11,
        1,
        [
            &mut |_| runtime.block_on(list(api)),
            &mut |call| {
                patch(
                    &format!("{group}/namespaces/team/agentruns/run"),
                    json!({"spec": {"task": format!("task {}", first + call)}}),
                )
            },
            &mut |call| {
                patch(
                    "/api/v1/namespaces/team-11",
                    json!({"metadata": {"labels": {"tier": format!("tier-{}", call % 10)}}}),
                )
            },
            &mut |call| ceiling("team-12", "maxModelRequests", call),
            &mut |call| ceiling("tier-3", "maxTurns", call),
        ],
    )
}
