//! Checks that reads of a real API server are shared, and are never out of date.

use std::sync::Arc;

use celln_authz_rig::{ApiServer, Deployment, Link, Provider, Service, Store};
use celln_authz_testing::World;
use reqwest::Method;
use tokio::task::JoinSet;

use crate::*;

const GROUP: &str = "/apis/sympozium.ai/v1alpha1";
const POLICIES: &str = "cellnexecutionpolicies";

async fn set_up() -> (Provider, Deployment, ApiServer) {
    let provider = Provider::start(true);
    let api = ApiServer::start().await;
    let mut deployment =
        Deployment::new(env!("CARGO_BIN_EXE_celln-authz"), Store::Sqlite, &provider.origin).await;
    deployment.world = api.install(&deployment.world, &deployment.key_pins()).await;
    deployment.use_cluster(&api.kubeconfig("admin-token"));
    (provider, deployment, api)
}

fn chat() -> Value {
    json!({"model": "m", "messages": [], "max_tokens": 1})
}

async fn create_run(api: &ApiServer, world: &World, name: &str) -> Value {
    api.create(&World(world.get("/run").clone()).with("/metadata/name", name).0).await;
    json!({"namespace": "team", "run": name})
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs etcd and kube-apiserver"]
async fn a_crowd_shares_its_reads_and_a_closed_run_makes_none() {
    let (_provider, mut deployment, api) = set_up().await;
    // No DNS resolver knows the name below, so only the proxy can lead to the server.
    let proxy = Link::proxy(api.port).await;
    deployment.use_cluster(
        &api.kubeconfig_at(&format!("https://{}.invalid", "a".repeat(64)), "admin-token"),
    );
    let mut command = deployment.command("serve gateway");
    command
        .env("HTTPS_PROXY", format!("http://127.0.0.1:{}", proxy.port))
        .env("NO_PROXY", "other.example,");
    let gateway = Service::start(command);
    let grant = deployment.grant("run").with_caps([999, 999], [999, 999]);
    gateway.register(&grant).await.is("204");

    let calls = |count, name| {
        race(Vec::from_iter(
            (0..count).map(|call| gateway.invoke(&grant, &format!("{name}{call}"), chat())),
        ))
    };
    assert_eq!(tally(&calls(200, "open").await), json!({"200": 200}));
    let reads = api.requests("GET", "modelconnections").await;
    assert!(
        reads < 200 && proxy.connections() <= 32,
        "{reads} reads on {} connections",
        proxy.connections()
    );

    // Another replica closes the run.
    deployment.use_cluster(&api.kubeconfig("admin-token"));
    deployment.start().close(&grant).await.is("204");
    assert_eq!(tally(&calls(700, "closed").await), json!({"403 AUTH_BUDGET_CLOSED": 700}));
    assert_eq!(api.requests("GET", "modelconnections").await, reads);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs etcd and kube-apiserver"]
async fn a_call_sees_every_write_that_finished_before_it() {
    let (provider, deployment, api) = set_up().await;
    let gateway = Arc::new(deployment.start());
    let grant = deployment.grant("run").with_caps([6000, 6000], [6000, 6000]);
    gateway.register(&grant).await.is("204");
    // A pin reads the same Secret as a call, so a read of it is nearly always under way.
    let _load = JoinSet::from_iter((0..3).map(|_| {
        let gateway = Arc::clone(&gateway);
        let grant = grant.clone();
        async move {
            loop {
                gateway.pin(&grant, json!({})).await;
            }
        }
    }));
    for round in 0..1000 {
        let key = format!("key-{round}");
        let patch = json!({"stringData": {"OPENAI_API_KEY": key}});
        api.call(Method::PATCH, "/api/v1/namespaces/team/secrets/key", &patch).await;
        gateway.invoke(&grant, &round.to_string(), chat()).await.is("200");
        assert_eq!(provider.last().headers["authorization"], format!("Bearer {key}"));
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs etcd and kube-apiserver"]
async fn the_resolver_confirms_every_verdict_and_shares_its_lists() {
    let (_provider, mut deployment, api) = set_up().await;
    let gateway = deployment.start();
    let resolver = Arc::new(deployment.serve_resolver_with(&gateway));
    let mut runs = Vec::new();
    for run in 0..200 {
        runs.push(create_run(&api, &deployment.world, &format!("crowd-{run}")).await);
    }
    resolver.resolve(runs.pop().unwrap()).await.is("200");
    let lists = async || api.requests("LIST", POLICIES).await;
    let before = lists().await;
    resolver.resolve(runs.pop().unwrap()).await.is("200");
    assert_eq!(lists().await, before + 1);
    assert_eq!(
        tally(&race(runs.iter().map(|run| resolver.resolve(run.clone()))).await),
        json!({"200": 198})
    );
    assert!(lists().await < before + 198);

    let _load = JoinSet::from_iter(runs.into_iter().take(2).map(|run| {
        let resolver = Arc::clone(&resolver);
        async move {
            loop {
                resolver.resolve(run.clone()).await;
            }
        }
    }));
    // The policy `other` allows nothing, and it selects the namespace in every second round.
    for round in 0..40 {
        let (tier, verdict) = if round % 2 == 0 { ("gold", 403) } else { ("tin", 200) };
        let run = create_run(&api, &deployment.world, &format!("round-{round}")).await;
        let patch = json!({"spec": {"namespaceSelector": {"matchLabels": {"tier": tier}}}});
        api.call(Method::PATCH, &format!("{GROUP}/{POLICIES}/other"), &patch).await;
        assert_eq!(resolver.resolve(run).await.status, verdict, "round {round}");
    }
}

const STARTER: &str = "our team's";

/// Writes the starter, and applies it with the command that `init` prints.
async fn apply_starter(api: &ApiServer, folder: &std::path::Path) {
    for kind in celln_authz::Kind::ALL.into_iter().filter(|kind| kind.api_version() != "v1") {
        api.define(kind).await;
    }
    let mut init = std::process::Command::new(env!("CARGO_BIN_EXE_celln-authz"));
    let printed = init.arg("init").arg(folder.join(STARTER)).output().unwrap().stdout;
    let words = shlex::split(str::from_utf8(&printed).unwrap().lines().last().unwrap()).unwrap();
    let applied = api.kubectl("admin-token").args(&words[1..]).output().unwrap();
    assert!(applied.status.success(), "{applied:?}");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs kube-apiserver and kubectl"]
async fn the_authoring_commands_read_a_cluster() {
    let api = ApiServer::start().await;
    let folder = tempfile::tempdir().unwrap();
    apply_starter(&api, folder.path()).await;
    let run = |arguments: &str| {
        let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_celln-authz"));
        command.current_dir(folder.path().join(STARTER)).args(arguments.split(' '));
        let output = command
            .args(["--format", "json", "--kubeconfig"])
            .arg(api.kubeconfig("admin-token"))
            .output()
            .unwrap();
        let lines = str::from_utf8(&output.stdout)
            .unwrap()
            .lines()
            .map(|line| line.parse::<Value>().unwrap());
        assert_ne!(output.status.code(), Some(2), "{output:?}");
        (output.status.success(), Vec::from_iter(lines))
    };
    let (is_clean, findings) = run("lint -A --strict");
    assert!(is_clean, "{findings:?}");
    assert!(run("test tests -A").0);
    assert_eq!(
        run("eval -A").1.len(),
        run("eval -n support").1.len() + run("eval -n research").1.len()
    );
    assert_eq!(run("effective -n support").1[0]["policies"], json!(["baseline", "tier-standard"]));
    assert_eq!(run("who-can -A --tool save-note").1[0]["namespace"], "research");
    assert_eq!(run("diff .").1[0]["change"], "equal");
    assert_eq!(run("diff platform").1[0]["change"], "equal");

    // A tier that is only in the cluster is drift, and without it the baseline applies alone.
    std::fs::remove_file(folder.path().join(STARTER).join("platform/tiers.yaml")).unwrap();
    assert_eq!(run("diff .").1[0]["change"], "wider");
    assert_eq!(run("diff . teams").1[0]["changes"][0]["subject"], "quota standard-monthly");
}
