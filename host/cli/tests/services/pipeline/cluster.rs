//! Runs the three services on a real API server, and makes the controller's calls to them.

use super::*;

pub struct Cluster {
    pub api: ApiServer,
    pub deployment: Deployment,
    pub provider: Provider,
    pub resolver: Service,
    pub admission: Service,
    pub gateway: Service,
    /// The service behind admission, which runs the work.
    _behind: Service,
    /// Each service account's token.
    pub tokens: BTreeMap<&'static str, String>,
}

impl Cluster {
    /// Starts the services as `deploy/` runs them, with the example executor.
    pub async fn start() -> Self {
        let (api, provider, mut deployment, tokens) = Self::prepare().await;
        let gateway = deployment.start();
        let example = json!({"listen": "127.0.0.1:0", "transportTokenFile": "token", "closuresDir": "closures", "stateDir": "executor", "gatewayUrl": gateway.url, "gatewayCaFile": "cert.pem"});
        deployment.write("executor.json", example.to_string());
        let executor =
            Service::start(deployment.command_with("serve example-executor", "executor.json"));
        deployment.admission["executorUrl"] = json!(executor.url);
        let admission = deployment.serve("admission");
        Self::assemble(api, provider, deployment, tokens, [gateway, admission, executor]).await
    }

    /// Starts and configures everything except the services.
    pub async fn prepare() -> (ApiServer, Provider, Deployment, BTreeMap<&'static str, String>) {
        let api = ApiServer::start().await;
        let provider = Provider::start(true);
        let mut deployment =
            Deployment::new(env!("CARGO_BIN_EXE_celln-authz"), Store::Postgres, &provider.origin)
                .await;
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
        grant_secret_access(&api, &tokens["gateway"], "my-team").await;
        deployment.config["readinessNamespaces"] = json!(["my-team"]);
        deployment.config["objectsDir"] = Value::Null;
        deployment.config["kubeconfig"] = json!(api.kubeconfig(&tokens["gateway"]));
        deployment.resolver["objectsDir"] = Value::Null;
        deployment.resolver["kubeconfig"] = json!(api.kubeconfig(&tokens["resolver"]));
        assert!(failure(deployment.command("serve resolver")).contains("`gatewayUrl`"));
        deployment.config["tlsCertificateFile"] = "cert.pem".into();
        deployment.config["tlsKeyFile"] = "key.pem".into();
        (api, provider, deployment, tokens)
    }

    /// Starts the resolver beside the given services, and waits until all three are ready.
    pub async fn assemble(
        api: ApiServer,
        provider: Provider,
        mut deployment: Deployment,
        tokens: BTreeMap<&'static str, String>,
        [gateway, admission, behind]: [Service; 3],
    ) -> Self {
        for (key, value) in [
            ("gatewayUrl", &*gateway.url),
            ("gatewayTokenFile", "token"),
            ("gatewayCaFile", "cert.pem"),
        ] {
            deployment.resolver[key] = value.into();
        }
        let resolver = deployment.serve("resolver");
        for service in [&resolver, &admission, &gateway] {
            eventually("it is ready", async || service.get("/readyz").await.status == 204).await;
            assert_eq!(service.get("/v1/component").await.json()["sha256"], COMPONENT.sha256());
        }
        Self { api, deployment, provider, resolver, admission, gateway, _behind: behind, tokens }
    }

    /// Creates the objects, Namespaces first. Returns their paths, in the order to delete them in.
    pub async fn create_all(&self, mut objects: Vec<Value>) -> Vec<String> {
        objects.sort_by_key(|object| object["kind"] != "Namespace");
        let mut paths = Vec::new();
        for object in &objects {
            paths.insert(0, self.api.create(object).await.0);
            if object["kind"] == "Namespace" {
                grant_secret_access(
                    &self.api,
                    &self.tokens["gateway"],
                    text(&object["metadata"]["name"]),
                )
                .await;
            }
        }
        paths
    }

    /// Makes the controller's calls until the run has an answer. Returns the operation's ID and its decision.
    pub async fn perform(&self, request: Value) -> (String, Value) {
        let answer = self.resolver.resolve(request).await.is("200").json();
        let operation = self.admission.enrol(Grant::of(&answer)).await;
        let permit = text(&answer["executionCredential"]);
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

    pub async fn access(&self, call: &str, (id, decision): &(String, Value)) -> (Reply, Value) {
        let request = json!({"runUid": decision["run"]["uid"], "turnId": decision["parent"]["turnId"], "operation": format!("execution.{call}")});
        let access = self.resolver.access(request).await.is("200").json();
        (
            self.admission
                .scoped(call, id, &access["decision"], text(&access["executionCredential"]))
                .await,
            access,
        )
    }

    /// Repeats the cleanup until it is confirmed, and then closes the budget.
    pub async fn clean_up(&self, operation: &(String, Value)) {
        eventually("cleanup is confirmed", async || {
            self.access("cleanup", operation).await.0.status == 200
        })
        .await;
        let access = self.access("cleanup", operation).await.1;
        let permit = text(&access["executionCredential"]);
        let body = json!({"decision": access["decision"]});
        self.gateway.control("/internal/close", permit, body).await.is("204");
    }

    /// Runs `eval` as the resolver's account, which cannot read Secrets.
    pub fn eval(&self, arguments: &[&str]) -> Value {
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
            .current_dir(self.deployment.path(""))
            .output()
            .unwrap();
        serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"))
    }
}

/// Lets the gateway read a namespace's Secrets, as the manual says to. A Namespace that is made again still has its
/// binding, so the command may fail.
async fn grant_secret_access(api: &ApiServer, gateways_token: &str, namespace: &str) {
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

pub fn secret(namespace: &Value, name: &Value, key: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name, "namespace": namespace}, "stringData": {key: PROVIDER_KEY}})
}
