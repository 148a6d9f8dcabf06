use std::fs;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use celln_authz::Kind;
use celln_authz_testing::World;
use reqwest::Method;
use rustix::process::Signal;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::service::sum_of;
use crate::tls::{self, IDENTITY};
use crate::{PROVIDER_KEY, Process, eventually, free_port};

/// A running etcd and kube-apiserver, with RBAC on. The user `gateway` may do nothing until it is granted a role.
pub struct ApiServer {
    pub server: Process,
    _etcd: Process,
    pub url: String,
    pub port: u16,
    client: reqwest::Client,
    folder: TempDir,
}

impl ApiServer {
    pub async fn start() -> Self {
        let folder = TempDir::new().unwrap();
        let [etcd_port, peer_port, port] = [(); 3].map(|()| free_port());
        let etcd_url = format!("http://127.0.0.1:{etcd_port}");
        let url = format!("https://127.0.0.1:{port}");
        for (name, content) in [
            ("cert.pem", IDENTITY.cert.pem()),
            ("key.pem", IDENTITY.signing_key.serialize_pem()),
            (
                "tokens.csv",
                "admin-token,admin,1,system:masters\ngateway-token-marker,gateway,2\n".into(),
            ),
        ] {
            fs::write(folder.path().join(name), content).unwrap();
        }
        let start = |line: String| {
            let mut words = line.split_whitespace();
            let mut command = Command::new(words.next().unwrap());
            Process::start(
                command
                    .args(words)
                    .current_dir(&folder)
                    .stdout(Stdio::null())
                    .stderr(Stdio::null()),
                Signal::KILL,
            )
        };
        let etcd = start(format!(
            "etcd --data-dir=etcd --unsafe-no-fsync --listen-client-urls={etcd_url} --advertise-client-urls={etcd_url} \
             --listen-peer-urls=http://127.0.0.1:{peer_port}"
        ));
        let server = start(format!(
            "kube-apiserver --etcd-servers={etcd_url} --bind-address=127.0.0.1 --advertise-address=127.0.0.1 --secure-port={port} \
             --tls-cert-file=cert.pem --tls-private-key-file=key.pem --cert-dir=certs --token-auth-file=tokens.csv \
             --authorization-mode=RBAC --endpoint-reconciler-type=none --service-cluster-ip-range=10.0.0.0/24 \
             --service-account-issuer=test --service-account-key-file=cert.pem --service-account-signing-key-file=key.pem"
        ));
        let api = Self { server, _etcd: etcd, url, port, client: tls::client(), folder };
        eventually("the API server starts", async || {
            api.try_call(Method::GET, "/readyz", &Value::Null).await.is_ok()
        })
        .await;
        api
    }

    /// Writes a kubeconfig for a bearer token: `admin-token`, `gateway-token-marker` or a service account's token.
    pub fn kubeconfig(&self, token: &str) -> PathBuf {
        self.kubeconfig_at(&self.url, token)
    }

    /// Writes a kubeconfig like [`Self::kubeconfig`], for a URL that reaches this server by another path.
    pub fn kubeconfig_at(&self, url: &str, token: &str) -> PathBuf {
        let kubeconfig = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "test",
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "clusters": [{"name": "test", "cluster": {"server": url, "tls-server-name": "localhost", "certificate-authority": "cert.pem"}}],
            "users": [{"name": "test", "user": {"token": token}}],
        });
        let file =
            self.folder.path().join(celln_authz::sha256([url, token].concat()).replace(':', "-"));
        fs::write(&file, kubeconfig.to_string()).unwrap();
        file
    }

    pub fn kubectl(&self, token: &str) -> Command {
        let mut kubectl = Command::new("kubectl");
        kubectl
            .arg("--kubeconfig")
            .arg(self.kubeconfig(token))
            .arg("--cache-dir")
            .arg(self.folder.path().join("cache"));
        kubectl
    }

    /// Creates an object as a manifest gives it, and returns its path and what was stored.
    pub async fn create(&self, object: &Value) -> (String, Value) {
        let kind = Kind::named(object["kind"].as_str().unwrap()).unwrap();
        let metadata = &object["metadata"];
        let root = if kind.api_version() == "v1" { "api" } else { "apis" };
        let scope = if kind.is_namespaced() {
            format!("/namespaces/{}", metadata["namespace"].as_str().unwrap())
        } else {
            String::new()
        };
        let collection = format!("/{root}/{}{scope}/{}", kind.api_version(), kind.plural());
        let mut draft = object.clone();
        draft["metadata"] = json!({"name": metadata["name"], "labels": metadata["labels"], "annotations": metadata["annotations"]});
        (
            format!("{collection}/{}", metadata["name"].as_str().unwrap()),
            self.call(Method::POST, &collection, &draft).await,
        )
    }

    /// Defines every kind, creates a world's objects and its key, and returns the world with their UIDs.
    pub async fn install(&self, world: &World, key_pins: &Value) -> World {
        for kind in Kind::ALL.into_iter().filter(|kind| kind.api_version() != "v1") {
            self.define(kind).await;
        }
        let mut installed = world.clone();
        let others = world.named_objects().filter(|(name, _)| *name != "namespace");
        let others = others.map(|(name, object)| (name.as_str(), object));
        let metadata = json!({"name": "key", "namespace": "team", "annotations": key_pins});
        let key = json!({"kind": "Secret", "metadata": metadata, "stringData": {"OPENAI_API_KEY": PROVIDER_KEY}});
        for (name, object) in
            [("namespace", world.get("/namespace")), ("secret", &key)].into_iter().chain(others)
        {
            let uid = self.create(object).await.1["metadata"]["uid"].take();
            let path = if name == "secret" {
                "/secret/uid".into()
            } else {
                format!("/{name}/metadata/uid")
            };
            installed = installed.with(&path, uid);
        }
        installed
    }

    /// Returns how many requests the server has answered for this resource with this verb, such as `LIST`.
    pub async fn requests(&self, verb: &str, resource: &str) -> u64 {
        let labels = [format!("verb=\"{verb}\""), format!(",resource=\"{resource}\"")];
        sum_of(&self.get("/metrics").await, |line| {
            line.starts_with("apiserver_request_total")
                && labels.iter().all(|label| line.contains(label))
        })
    }

    /// Deletes an object. No controller manager runs, so this finishes a Namespace's deletion itself, and the objects
    /// in that Namespace stay.
    pub async fn delete(&self, path: &str) {
        let mut deleted = self.call(Method::DELETE, path, &Value::Null).await;
        if deleted["kind"] == "Namespace" {
            deleted["spec"]["finalizers"] = json!([]);
            self.call(Method::PUT, &format!("{path}/finalize"), &deleted).await;
        }
    }

    /// Defines one of Sympozium's kinds. The definition keeps every field, and gives an AgentRun its three defaults.
    pub async fn define(&self, kind: Kind) {
        let plural = kind.plural();
        let open = |properties| json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true, "properties": properties});
        let defaults = json!({"mode": {"type": "string", "default": "task"}, "cleanup": {"type": "string", "default": "delete"}, "useContext": {"type": "boolean", "default": true}});
        let schema = json!({"openAPIV3Schema": open(if kind == Kind::AgentRun { json!({"spec": open(defaults)}) } else { json!({}) })});
        let definition = json!({
            "metadata": {"name": format!("{plural}.sympozium.ai")},
            "spec": {
                "group": "sympozium.ai",
                "scope": if kind.is_namespaced() { "Namespaced" } else { "Cluster" },
                "names": {"kind": kind.name(), "plural": plural},
                "versions": [{"name": "v1alpha1", "served": true, "storage": true, "schema": schema}],
            },
        });
        self.call(
            Method::POST,
            "/apis/apiextensions.k8s.io/v1/customresourcedefinitions",
            &definition,
        )
        .await;
        let list = format!("/apis/sympozium.ai/v1alpha1/{plural}");
        eventually("the kind is served", async || {
            self.try_call(Method::GET, &list, &Value::Null).await.is_ok()
        })
        .await;
    }

    /// Calls the API as the administrator, and panics if the call fails.
    pub async fn call(&self, method: Method, path: &str, body: &Value) -> Value {
        self.try_call(method, path, body).await.unwrap_or_else(|error| panic!("{path}: {error}"))
    }

    /// Gets a path as the administrator, and returns the answer's text without parsing it.
    pub fn get(&self, path: &str) -> impl Future<Output = String> + use<> {
        let request = self.client.get(format!("{}{path}", self.url)).bearer_auth("admin-token");
        async { request.send().await.unwrap().error_for_status().unwrap().text().await.unwrap() }
    }

    async fn try_call(&self, method: Method, path: &str, body: &Value) -> Result<Value, String> {
        let media = if method == Method::PATCH {
            "application/merge-patch+json"
        } else {
            "application/json"
        };
        let request = self
            .client
            .request(method, format!("{}{path}", self.url))
            .bearer_auth("admin-token")
            .header("content-type", media);
        let request = if body.is_null() { request } else { request.body(body.to_string()) };
        let response = request.send().await.map_err(|error| error.to_string())?;
        let is_success = response.status().is_success();
        let text = response.text().await.unwrap();
        if is_success { Ok(text.parse().unwrap_or_default()) } else { Err(text) }
    }
}
