//! From policy to provider, against a real API server and PostgreSQL, with each service under its
//! ServiceAccount from `deploy/`.

use celln_authz::Kind;
use celln_authz_manifests::{Manifests, Options, Sources};
use celln_authz_rig::{
    ApiServer, COMPONENT, Grant, PROVIDER_KEY, Provider, Service, Signal, Site, Store, eventually,
};
use celln_authz_testing::{World, is_subset, outside, read_json, repository, text};
use reqwest::Method;

use crate::*;

struct Cluster {
    api: ApiServer,
    site: Site,
    provider: Provider,
    resolver: Service,
    admission: Service,
    gateway: Service,
    _executor: Service,
    /// Each service account's token.
    tokens: BTreeMap<&'static str, String>,
}

impl Cluster {
    async fn start() -> Self {
        let (api, provider) = (ApiServer::start().await, Provider::start(true));
        let mut site =
            Site::new(env!("CARGO_BIN_EXE_celln-authz"), Store::Postgres, &provider.origin).await;
        for kind in Kind::ALL.into_iter().filter(|kind| kind.api_version() != "v1") {
            api.define(kind).await;
        }
        let applied = api
            .kubectl("admin-token")
            .args(["apply", "--warnings-as-errors", "--kustomize"])
            .arg(repository("deploy"))
            .output()
            .unwrap();
        assert!(applied.status.success(), "{applied:?}");
        let mut tokens = BTreeMap::new();
        for name in ["resolver", "admission", "gateway"] {
            let request = api
                .call(
                    Method::POST,
                    &format!("/api/v1/namespaces/celln-authz/serviceaccounts/{name}/token"),
                    &json!({"spec": {}}),
                )
                .await;
            tokens.insert(name, text(&request["status"]["token"]).to_owned());
        }

        api.create(&json!({"kind": "Namespace", "metadata": {"name": "my-team"}})).await;
        lend_keys(&api, &tokens["gateway"], "my-team").await;
        site.config["readinessNamespaces"] = json!(["my-team"]);
        (site.config["objectsDir"], site.config["kubeconfig"]) =
            (Value::Null, json!(api.kubeconfig(&tokens["gateway"])));
        (site.resolver["objectsDir"], site.resolver["kubeconfig"]) =
            (Value::Null, json!(api.kubeconfig(&tokens["resolver"])));
        assert!(failure(site.command("serve resolver")).contains("`gatewayUrl`"));
        (site.config["tlsCertificateFile"], site.config["tlsKeyFile"]) =
            ("cert.pem".into(), "key.pem".into());
        let gateway = site.start();
        let example = json!({"listen": "127.0.0.1:0", "transportTokenFile": "token", "closuresDir": "closures", "stateDir": "executor", "gatewayUrl": gateway.url, "gatewayCaFile": "cert.pem"});
        site.write("executor.json", example.to_string());
        let executor = Service::start(site.command_with("serve example-executor", "executor.json"));
        site.admission["executorUrl"] = json!(executor.url);
        for (key, value) in [
            ("gatewayUrl", &*gateway.url),
            ("gatewayTokenFile", "token"),
            ("gatewayCaFile", "cert.pem"),
        ] {
            site.resolver[key] = value.into();
        }
        let (resolver, admission) = (site.serve("resolver"), site.serve("admission"));
        for service in [&resolver, &admission, &gateway] {
            eventually("it is ready", async || service.get("/readyz").await.status == 204).await;
            assert_eq!(service.get("/v1/component").await.json()["sha256"], COMPONENT.sha256());
        }
        Self { api, site, provider, resolver, admission, gateway, _executor: executor, tokens }
    }

    /// Namespaces first. Returns their paths, in the order to delete them in.
    async fn create_all(&self, mut objects: Vec<Value>) -> Vec<String> {
        objects.sort_by_key(|object| object["kind"] != "Namespace");
        let mut paths = Vec::new();
        for object in &objects {
            paths.insert(0, self.api.create(object).await.0);
            if object["kind"] == "Namespace" {
                lend_keys(&self.api, &self.tokens["gateway"], text(&object["metadata"]["name"]))
                    .await;
            }
        }
        paths
    }

    /// The controller's sequence, up to the answer. Returns what it needs to come back.
    async fn perform(&self, request: Value) -> (String, Value) {
        let answer = self.resolver.resolve(request).await.is("200").json();
        let (operation, permit) =
            (self.admission.enrol(Grant::of(&answer)).await, text(&answer["executionCredential"]));
        let mut permits = vec![("execution", permit)];
        if let Some(model) = answer["modelCredential"].as_str() {
            let connection = &answer["operation"]["resolution"]["execution"]["modelConnectionName"];
            self.gateway
                .control(
                    "/internal/register",
                    permit,
                    json!({"decision": answer["decision"], "connectionName": connection}),
                )
                .await
                .is("204");
            permits.push(("model", model));
        }
        self.admission.start_with(&operation, &permits).await.is("202 Admitted");
        let performed = (operation.id, answer["decision"].clone());
        eventually("it has an answer", async || {
            self.access("read", &performed).await.0.json()["output"].is_string()
        })
        .await;
        performed
    }

    async fn access(&self, call: &str, (id, decision): &(String, Value)) -> (Reply, Value) {
        let request = json!({"runUid": decision["run"]["uid"], "turnId": decision["parent"]["turnId"], "operation": format!("execution.{call}")});
        let access = self.resolver.access(request).await.is("200").json();
        (
            self.admission
                .scoped(call, id, &access["decision"], text(&access["executionCredential"]))
                .await,
            access,
        )
    }

    /// As the resolver's account, which cannot read Secrets.
    fn eval(&self, arguments: &[&str]) -> Value {
        let mut eval = std::process::Command::new(env!("CARGO_BIN_EXE_celln-authz"));
        eval.env("XDG_CACHE_HOME", repository("target/tmp")).args([
            "eval",
            "--format",
            "json",
            "--cluster-id",
            "c",
            "--context",
            "test",
            "--kubeconfig",
        ]);
        let output = eval
            .arg(self.api.kubeconfig(&self.tokens["resolver"]))
            .args(arguments)
            .current_dir(self.site.path(""))
            .output()
            .unwrap();
        serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"))
    }
}

/// As the manual says. A Namespace that is made again still has its binding.
async fn lend_keys(api: &ApiServer, gateways_token: &str, namespace: &str) {
    let kubectl = |token, arguments: &str| {
        api.kubectl(token)
            .args(arguments.split(' '))
            .args(["--namespace", namespace])
            .output()
            .unwrap()
    };
    kubectl(
        "admin-token",
        "create rolebinding celln-authz --clusterrole celln-authz-provider-keys --serviceaccount celln-authz:gateway",
    );
    eventually("the binding counts", async || {
        kubectl(gateways_token, "auth can-i get secrets").status.success()
    })
    .await;
}

fn secret(namespace: &Value, name: &Value, key: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name, "namespace": namespace}, "stringData": {key: PROVIDER_KEY}})
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs etcd, kube-apiserver, kubectl and PostgreSQL"]
async fn every_class_of_run_goes_from_policy_to_provider() {
    let mut cluster = Cluster::start().await;
    let world = cluster.site.world.clone().with(
        "/run/spec/cellnSelection/clusterToolRefs",
        json!([{"name": "count", "revision": "r1"}]),
    );
    cluster.site.adopt(world.with("/run/spec/task", "task-marker"));
    let world = cluster.site.world.clone();
    let named =
        |world: World, name: &str| world.with("/run/metadata/name", name).get("/run").clone();
    let mut objects: Vec<_> = world.named_objects().map(|(_, object)| object.clone()).collect();
    let enduring = named(world.clone().enduring().with("/run/spec/enduring/maxTurns", 3), "chat");
    objects.extend([
        named(world.clone().direct(), "direct"),
        enduring,
        secret(&json!("team"), &json!("key"), "OPENAI_API_KEY"),
    ]);
    // These put `base` and `tier` on the list's second page.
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
    cluster.site.write("start.json", start.to_string());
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
    assert_eq!(cluster.site.ledger(text(&start["run"]["uid"]))["reserved"]["requests"], 3);

    // A draft that changes nothing keeps the live policy's UID, so the conversation could go on.
    let draft = |world: &World| {
        cluster.site.write(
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
        eventually("cleanup is confirmed", async || {
            cluster.access("cleanup", operation).await.0.status == 200
        })
        .await;
        let access = cluster.access("cleanup", operation).await.1;
        cluster
            .gateway
            .control(
                "/internal/close",
                text(&access["executionCredential"]),
                json!({"decision": access["decision"]}),
            )
            .await
            .is("204");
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
    let (cluster, mut count) = (Cluster::start().await, 0);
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
        let (run, expected) =
            (manifests.keys(Kind::AgentRun).next().unwrap(), read_json(folder.join("expect.json")));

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
