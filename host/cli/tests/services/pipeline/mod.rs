//! Tests the whole path from policy to provider, against a real API server and PostgreSQL, with each service under its
//! ServiceAccount from `deploy/`.

mod cluster;
mod default_install;

use celln_authz::Kind;
use celln_authz_manifests::{Manifests, Options, Sources};
use celln_authz_rig::{
    ApiServer, COMPONENT, Deployment, Grant, PROVIDER_KEY, Provider, Service, Signal, Store,
    eventually,
};
use celln_authz_testing::{World, is_subset, outside, read_json, repository, text};
use reqwest::Method;

use crate::*;
use cluster::{Cluster, secret};

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs etcd, kube-apiserver, kubectl and PostgreSQL"]
async fn every_class_of_run_goes_from_policy_to_provider() {
    let mut cluster = Cluster::start().await;
    let world = cluster.deployment.world.clone().with(
        "/run/spec/cellnSelection/clusterToolRefs",
        json!([{"name": "count", "revision": "r1"}]),
    );
    cluster.deployment.adopt(world.with("/run/spec/task", "task-marker"));
    let world = cluster.deployment.world.clone();
    let named =
        |world: World, name: &str| world.with("/run/metadata/name", name).get("/run").clone();
    let mut objects: Vec<_> = world.named_objects().map(|(_, object)| object.clone()).collect();
    let enduring = named(world.clone().enduring().with("/run/spec/enduring/maxTurns", 3), "chat");
    objects.extend([
        named(world.clone().direct(), "direct"),
        enduring,
        World(secret(&json!("team"), &json!("key"), "OPENAI_API_KEY"))
            .with("/metadata/annotations", cluster.deployment.key_pins())
            .0,
    ]);
    // These policies put `base` and `tier` on the list's second page.
    objects.extend((0..500).map(|index| {
        World::object(
            "CellnExecutionPolicy",
            &format!("a{index}"),
            world.get("/other/spec").clone(),
        )
    }));
    let paths = cluster.create_all(objects).await;

    for (account, namespace, resource, is_allowed) in [
        ("resolver", "team", "secrets/key", false),
        ("admission", "team", "agentruns/run", false),
        ("gateway", "team", "agentruns/run", false),
        ("gateway", "team", "secrets/key", true),
        ("gateway", "celln-authz", "secrets/resolver", false),
    ] {
        let output = cluster
            .api
            .kubectl(&cluster.tokens[account])
            .args(["get", "--namespace", namespace, resource])
            .output()
            .unwrap();
        assert_eq!(
            (
                output.status.success(),
                String::from_utf8_lossy(&output.stderr).contains("Forbidden")
            ),
            (is_allowed, !is_allowed),
            "{account} {resource}"
        );
    }

    let mut performed = Vec::new();
    for run in ["direct", "run", "chat"] {
        performed.push(cluster.perform(json!({"namespace": "team", "run": run})).await);
    }
    let start = performed[2].1.clone();
    assert_eq!(start["policy"]["profile"], "base+tier");
    cluster.deployment.write("start.json", start.to_string());
    for name in ["second", "third", "fourth"] {
        cluster
            .api
            .create(&World::object(
                "AgentRunTurn",
                name,
                json!({"runName": "chat", "runUID": start["run"]["uid"], "message": name}),
            ))
            .await;
    }
    for name in ["second", "third"] {
        performed
            .push(cluster.perform(json!({"namespace": "team", "run": "chat", "turn": name})).await);
    }
    let fourth = cluster
        .resolver
        .resolve(json!({"namespace": "team", "run": "chat", "turn": "fourth"}))
        .await
        .is("200")
        .json();
    cluster
        .admission
        .begin(&cluster.admission.enrol(Grant::of(&fourth)).await)
        .await
        .is("429 AUTH_BUDGET_EXHAUSTED");
    let prompts = Vec::from_iter(
        cluster.provider.received().iter().map(|call| call.body["messages"][0]["content"].clone()),
    );
    assert_eq!(prompts, ["task-marker", "task-marker", "second", "third"]);
    assert_eq!(cluster.deployment.ledger(text(&start["run"]["uid"]))["reserved"]["requests"], 3);

    // A draft that changes nothing keeps the live policy's UID, so the conversation could go on.
    let draft = |world: &World| {
        cluster.deployment.write(
            "draft.json",
            World(world.get("/tier").clone()).without("/metadata/uid").0.to_string(),
        )
    };
    let next_turn =
        || cluster.eval(&["draft.json", "--turn", "fourth", "--original", "start.json"]);
    draft(&world);
    assert_eq!(next_turn()["decision"]["requestDigest"], fourth["decision"]["requestDigest"]);
    draft(&world.clone().with("/tier/spec/ceilings/maxTurns", 17));
    assert!(is_subset(
        &json!([{"code": "changed-since-start", "message": "the turn's `policy` is not what the run started with"}]),
        &next_turn()["findings"]
    ));

    for path in paths
        .iter()
        .filter(|path| ["/base", "/tier", "/key", "/team"].iter().any(|end| path.ends_with(end)))
    {
        cluster.api.delete(path).await;
    }
    cluster
        .resolver
        .resolve(json!({"namespace": "team", "run": "run"}))
        .await
        .is("403 AUTH_POLICY_WITHDRAWN");
    cluster.api.server.signal(Signal::KILL);
    cluster.resolver.resolve(json!({"namespace": "team", "run": "run"})).await.is("503");
    for operation in performed.iter().rev() {
        assert!(cluster.access("read", operation).await.0.json()["receiptDigest"].is_string());
        cluster.clean_up(operation).await;
    }
    assert!(
        [&cluster.resolver, &cluster.admission, &cluster.gateway]
            .iter()
            .all(|service| !service.log().contains("-marker"))
    );
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs etcd, kube-apiserver, kubectl, PostgreSQL and outside data"]
async fn each_scenario_has_evals_verdict_when_it_is_live() {
    let cluster = Cluster::start().await;
    let mut count = 0;
    for folder in outside("scenarios")
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.is_dir())
    {
        let sources = Sources::read(&[folder.join("objects.yaml")]).unwrap();
        let manifests = Manifests::load(&sources, &Options::exact()).unwrap();
        let objects = manifests.objects().map(|(key, json)| match key.kind {
            Kind::Secret => {
                World(secret(&json!(key.namespace), &json!(key.name), "OPENAI_API_KEY"))
                    .with("/stringData/ANTHROPIC_API_KEY", PROVIDER_KEY)
                    .0
            }
            _ => serde_json::from_slice(&json).unwrap(),
        });
        let paths = cluster.create_all(objects.collect()).await;
        let run = manifests.keys(Kind::AgentRun).next().unwrap();
        let expected = read_json(folder.join("expect.json"));

        let live =
            cluster.resolver.resolve(json!({"namespace": run.namespace, "run": run.name})).await;
        let mut decision = live.json()["decision"].take();
        let time = decision["windows"]["issuedAt"].as_i64().unwrap_or(1).to_string();
        let line =
            cluster.eval(&["--run", &format!("{}/{}", run.namespace, run.name), "--now", &time]);
        assert_eq!(
            (live.status == 200, &live.json()["reason"]),
            (expected["outcome"] == "accept", &expected["reason"]),
            "{}: {}",
            folder.display(),
            live.text
        );
        assert_eq!(
            (&line["outcome"], &line["reason"]),
            (&expected["outcome"], &expected["reason"])
        );
        // `eval` reads no Secret, so it makes that one UID up.
        let path = "/route/credentialSource/secretUid";
        decision
            .pointer_mut(path)
            .into_iter()
            .for_each(|uid| *uid = line["decision"].pointer(path).unwrap().clone());
        assert_eq!(line["decision"], decision);
        for path in &paths {
            cluster.api.delete(path).await;
        }
        count += 1;
    }
    assert_eq!(count, 15);
}
