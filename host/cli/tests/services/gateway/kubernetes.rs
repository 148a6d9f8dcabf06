//! Tests the live route when it is read from a real API server.

use celln_authz_rig::{ApiServer, PROVIDER_KEY, Signal, eventually};
use reqwest::Method;

use super::*;

const NAMESPACE: &str = "/api/v1/namespaces/team";
const SECRET: &str = "/api/v1/namespaces/team/secrets/key";
const CONNECTION: &str = "/apis/sympozium.ai/v1alpha1/namespaces/team/modelconnections/connection";
const AGENT: &str = "/apis/sympozium.ai/v1alpha1/namespaces/team/agents/agent";
const UNAVAILABLE: &str = "503 MODEL_GATEWAY_UNAVAILABLE";

/// Creates one of the four objects, and gives the deployment's world its new UID.
async fn create(api: &ApiServer, deployment: &mut Deployment, path: &str) {
    let (collection, name) = path.rsplit_once('/').unwrap();
    let (mut object, uid_path) = match path {
        NAMESPACE => (json!({}), "/namespace/metadata/uid"),
        SECRET => (json!({"stringData": {"OPENAI_API_KEY": PROVIDER_KEY}}), "/secret/uid"),
        AGENT => (deployment.world.get("/agent").clone(), "/agent/metadata/uid"),
        _ => (deployment.world.get("/connection").clone(), "/connection/metadata/uid"),
    };
    object["metadata"] = json!({"name": name, "annotations": deployment.key_pins()});
    let uid = api.call(Method::POST, collection, &object).await["metadata"]["uid"].take();
    deployment.world = deployment.world.clone().with(uid_path, uid);
}

/// Lets the gateway get these kinds.
async fn grant_access(api: &ApiServer, group: &str, resources: &[&str]) {
    let name = resources[0];
    let role = json!({"metadata": {"name": name}, "rules": [{"apiGroups": [group], "resources": resources, "verbs": ["get"]}]});
    let binding = json!({"metadata": {"name": name}, "roleRef": {"kind": "ClusterRole", "name": name}, "subjects": [{"kind": "User", "name": "gateway"}]});
    api.call(Method::POST, "/apis/rbac.authorization.k8s.io/v1/clusterroles", &role).await;
    api.call(Method::POST, "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings", &binding)
        .await;
}

async fn follow_the_live_objects(store: Store) {
    let (provider, mut deployment) = set_up(store).await;
    let api = ApiServer::start().await;
    deployment.config["objectsDir"] = Value::Null;
    deployment.config["kubeconfig"] = json!(api.kubeconfig("gateway-token-marker"));
    deployment.world = deployment
        .world
        .clone()
        .with("/connection/spec/parameters", json!({"top_p": 0.9, "stop": ["<"], "seed": 1.0}));
    let gateway = deployment.start();
    create(&api, &mut deployment, NAMESPACE).await;
    create(&api, &mut deployment, SECRET).await;

    // Neither a forbidden read nor a kind that is not installed may count as a missing object.
    gateway.get("/readyz").await.is(UNAVAILABLE);
    gateway.register(&deployment.grant("early")).await.is(UNAVAILABLE);
    grant_access(&api, "", &["namespaces", "secrets"]).await;
    grant_access(&api, "sympozium.ai", &["modelconnections"]).await;
    eventually("only the Agents are lacking", async || {
        gateway.get("/readyz").await.is(UNAVAILABLE);
        gateway.log().lines().last().unwrap().contains("may not get agents")
    })
    .await;
    grant_access(&api, "sympozium.ai", &["agents"]).await;
    eventually("it is ready", async || gateway.get("/readyz").await.status == 204).await;
    gateway.register(&deployment.grant("early")).await.is(UNAVAILABLE);
    api.define(celln_authz::Kind::ModelConnection).await;
    api.define(celln_authz::Kind::Agent).await;
    create(&api, &mut deployment, CONNECTION).await;
    create(&api, &mut deployment, AGENT).await;

    let grant = deployment.grant("run");
    assert_eq!(
        gateway.pin(&grant, json!({})).await.is("200").json()["secretUid"],
        *deployment.world.get("/secret/uid")
    );
    gateway.register(&grant).await.is("204");
    gateway.invoke(&grant, "1", chat("")).await.is("200");
    api.call(Method::PATCH, SECRET, &json!({"stringData": {"OPENAI_API_KEY": "rotated-marker"}}))
        .await;
    gateway.invoke(&grant, "2", chat("")).await.is("200");
    let keys: Vec<_> = provider
        .received()
        .iter()
        .map(|request| request.headers["authorization"].clone())
        .collect();
    assert_eq!(keys, [format!("Bearer {PROVIDER_KEY}"), "Bearer rotated-marker".into()]);

    for (run, (path, verdict)) in [
        (SECRET, "403 MODEL_CREDENTIAL_SOURCE_CHANGED"),
        (AGENT, "403 MODEL_CREDENTIAL_SOURCE_CHANGED"),
        (CONNECTION, "403 MODEL_ROUTE_CHANGED"),
        (NAMESPACE, "403 MODEL_ROUTE_CHANGED"),
    ]
    .into_iter()
    .enumerate()
    {
        let grant = deployment.grant(&run.to_string());
        gateway.register(&grant).await.is("204");
        gateway.invoke(&grant, "before", chat("")).await.is("200");
        let mut deleted = api.call(Method::DELETE, path, &Value::Null).await;
        gateway.invoke(&grant, "deleted", chat("")).await.is(verdict);
        // No controller manager runs, so the Namespace's content stays and only the Namespace itself is new.
        if path == NAMESPACE {
            deleted["spec"]["finalizers"] = json!([]);
            api.call(Method::PUT, &format!("{path}/finalize"), &deleted).await;
        }
        create(&api, &mut deployment, path).await;
        gateway.invoke(&grant, "recreated", chat("")).await.is(verdict);
    }
    let grant = deployment.grant("last");
    gateway.register(&grant).await.is("204");
    api.server.signal(Signal::KILL);
    gateway.invoke(&grant, "1", chat("")).await.is(UNAVAILABLE);
    gateway.close(&grant).await.is("204");
    assert!(provider.calls() == 6 && !gateway.log().contains("-marker"));
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs etcd, kube-apiserver and PostgreSQL"]
async fn a_rotated_secret_works_at_once_and_a_recreated_object_is_refused() {
    for store in [Store::Sqlite, Store::Postgres] {
        follow_the_live_objects(store).await;
    }
}
