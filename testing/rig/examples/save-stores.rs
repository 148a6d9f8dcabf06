//! Makes a released binary write all three stores, and saves them with the answers that it gave.
//! `testing/stores/README.md` says how to run this program.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use celln_authz_rig::{Deployment, Grant, Provider, SteadyExecutor, Store, eventually, now};
use celln_authz_testing::World;
use serde_json::{Value, json};

/// The start of the year 2100, in Unix seconds.
const FAR_FUTURE: i64 = 4_102_444_800;

#[tokio::main]
async fn main() {
    let [_, binary, folder] = &Vec::from_iter(std::env::args())[..] else {
        panic!("usage: save-stores BINARY FOLDER")
    };
    assert!(now() >= FAR_FUTURE, "run it under faketime, so that no saved lease ever runs out");
    // The provider's origin is signed into every decision, so its port is saved with them.
    for (store, port) in [(Store::Sqlite, 19_991), (Store::Postgres, 19_992)] {
        save(binary, store, Provider::start_on(port, true), Path::new(folder)).await;
    }
}

async fn save(binary: &str, store: Store, provider: Provider, folder: &Path) {
    let mut deployment = Deployment::new(binary, store, &provider.origin).await;
    deployment.adopt(with_runs(deployment.world.clone()));
    let executor = SteadyExecutor::start(&mut deployment, BTreeMap::new()).await;
    let resolver = deployment.serve("resolver");
    let admission = deployment.serve("admission");
    let gateway = deployment.start();
    let chat = |script| json!({"model": "m", "messages": [{"role": "user", "content": "?"}], "max_tokens": 10, "metadata": script});

    let mut operations = Vec::new();
    for (run, turn) in [
        ("open", None),
        ("open", Some("second")),
        ("closed", None),
        ("cleaned-up", None),
        ("prepared", None),
        ("in-flight", None),
    ] {
        let request = json!({"namespace": "team", "run": run, "turn": turn});
        let grant = Grant::of(&resolver.resolve(request).await.is("200").json());
        let operation = admission.enrol(grant.clone()).await;
        if run == "in-flight" {
            executor.endless.lock().unwrap().insert(operation.id.clone());
        }
        if run != "prepared" {
            gateway.register(&grant).await.is("204");
            admission.begin(&operation).await.is("202 Admitted");
            gateway.invoke(&grant, "answered", chat(json!({"usage": 7}))).await.is("200");
        }
        match run {
            "closed" => {
                let failed = gateway.invoke(&grant, "failed", chat(json!({"status": 500})));
                assert_eq!(failed.await.status, 502);
                gateway.close(&grant).await.is("204");
            }
            "cleaned-up" => {
                admission.clean_up(&operation).await.is("200 Cancelled");
                gateway.close(&grant).await.is("204");
            }
            "in-flight" => {
                let calls = provider.calls();
                tokio::spawn(gateway.invoke(&grant, "held", chat(json!({"hold": true}))));
                eventually("the call is out", async || provider.calls() > calls).await;
            }
            _ => {}
        }
        let status = admission.read(&operation).await.json();
        operations.push(
            json!({"decision": grant.decision, "operation": grant.operation, "status": status}),
        );
    }

    // Dropping the services kills them, so SQLite's logs are saved as a crash leaves them.
    drop((resolver, admission, gateway));
    let ledger = ["open", "closed", "cleaned-up", "in-flight"].map(|run| deployment.ledger(run));
    let reports = executor.reports.lock().unwrap().clone();
    let answers = json!({"origin": provider.origin, "world": deployment.world.0, "operations": operations, "ledger": ledger, "reports": reports});
    fs::create_dir_all(folder).unwrap();
    fs::write(folder.join(format!("{}.json", store.name())), format!("{answers}\n")).unwrap();
    deployment.save_store(folder);
}

fn with_runs(mut world: World) -> World {
    for name in ["open", "closed", "cleaned-up", "prepared", "in-flight"] {
        let is_enduring = ["open", "cleaned-up"].contains(&name);
        let run = if is_enduring { world.clone().enduring() } else { world.clone() };
        let run = World::object("AgentRun", name, run.get("/run/spec").clone());
        world = world.with(&format!("/{name}"), run);
    }
    let turn: Value = json!({"runName": "open", "runUID": "open", "message": "and then?"});
    world.with("/second", World::object("AgentRunTurn", "second", turn))
}
