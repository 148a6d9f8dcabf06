//! The calls that Sympozium's controller and Celln's relay would make.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use celln_authz_server::{OutgoingToken, Peer, Watcher, settings};
use reqwest::RequestBuilder;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

const CALL_TIMEOUT: Duration = Duration::from_secs(40);

/// The settings of `run`.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Settings {
    /// The resolver's URL.
    resolver_url: String,
    /// One of the resolver's transport tokens. If the file has several lines, the first is sent.
    resolver_token_file: PathBuf,
    /// Admission's URL.
    admission_url: String,
    /// One of admission's transport tokens.
    admission_token_file: PathBuf,
    /// The gateway's URL.
    gateway_url: String,
    /// One of the gateway's registration tokens.
    gateway_token_file: PathBuf,
    /// Certificate authorities to trust for all three, besides the system's.
    ca_file: Option<PathBuf>,
}

pub struct Controller {
    resolver: Service,
    admission: Service,
    gateway: Service,
}

struct Service {
    peer: Peer,
    token: OutgoingToken,
}

pub struct Reply {
    pub call: &'static str,
    pub status: u16,
    /// The contract's code, from the body or else from the disposition header.
    pub reason: String,
    pub request_id: String,
    pub body: Value,
}

impl Reply {
    pub fn expect(self, status: u16, reason: &str) -> Result<Self> {
        ensure!(
            (self.status, &*self.reason) == (status, reason),
            "{} answered {} {}, not {status} {reason}: {}",
            self.call,
            self.status,
            self.reason,
            self.value("/error")
        );
        Ok(self)
    }

    /// Returns the body's value at a JSON Pointer, or null if there is none.
    pub fn value(&self, path: &str) -> &Value {
        self.body.pointer(path).unwrap_or(&Value::Null)
    }

    /// Returns the body's string at a JSON Pointer, or the empty string if there is none.
    pub fn text(&self, path: &str) -> &str {
        self.value(path).as_str().unwrap_or_default()
    }
}

impl Controller {
    pub fn new(config: &Path) -> Result<Self> {
        let settings: Settings = settings::read(config)?;
        let mut files = Watcher::default();
        let mut service = |url: (&str, &str), token_key, token_file: &Path| {
            let peer = Peer::new(url, ("caFile", settings.ca_file.as_deref()), &mut files)?;
            anyhow::Ok(Service {
                peer,
                token: OutgoingToken::watch(token_key, token_file, &mut files)?,
            })
        };
        Ok(Self {
            resolver: service(
                ("resolverUrl", &settings.resolver_url),
                "resolverTokenFile",
                &settings.resolver_token_file,
            )?,
            admission: service(
                ("admissionUrl", &settings.admission_url),
                "admissionTokenFile",
                &settings.admission_token_file,
            )?,
            gateway: service(
                ("gatewayUrl", &settings.gateway_url),
                "gatewayTokenFile",
                &settings.gateway_token_file,
            )?,
        })
    }

    pub async fn resolve(&self, namespace: &str, run: &str) -> Result<Reply> {
        send(
            "resolver resolve",
            self.resolver.post("/v1/resolve", &json!({"namespace": namespace, "run": run})),
        )
        .await
    }

    pub async fn access(&self, grant: &Reply, operation: &str) -> Result<Reply> {
        let body = json!({"runUid": grant.text("/decision/run/uid"), "operation": operation});
        send("resolver access", self.resolver.post("/v1/access", &body)).await?.expect(200, "")
    }

    pub async fn prepare(&self, grant: &Value) -> Result<Reply> {
        let body = json!({"operation": grant["operation"], "decision": grant["decision"]});
        send("admission prepare", self.admission.post("/v1/scoped/prepare", &body)).await
    }

    pub async fn register(&self, grant: &Reply) -> Result<Reply> {
        let connection = grant.text("/operation/resolution/execution/modelConnectionName");
        let body = json!({"decision": grant.value("/decision"), "connectionName": connection});
        send("gateway register", with_permit(self.gateway.post("/internal/register", &body), grant))
            .await
    }

    pub async fn start(&self, grant: &Reply, prepared: &Reply) -> Result<Reply> {
        let mut request =
            with_permit(self.admission.post("/v1/scoped/start", &prepared.body), grant);
        if let Some(permit) = grant.value("/modelCredential").as_str() {
            request = request.header("x-celln-model-permit", permit);
        }
        send("admission start", request).await
    }

    pub async fn read(&self, grant: &Reply, prepared: &Reply) -> Result<Reply> {
        let access = self.access(grant, "execution.read").await?;
        send("admission read", self.scoped("/v1/scoped/read", &access, prepared)).await
    }

    pub async fn cleanup(&self, access: &Reply, prepared: &Reply) -> Result<Reply> {
        send("admission cleanup", self.scoped("/v1/scoped/cleanup", access, prepared)).await
    }

    pub async fn close(&self, access: &Reply) -> Result<Reply> {
        let request =
            self.gateway.post("/internal/close", &json!({"decision": access.value("/decision")}));
        send("gateway close", with_permit(request, access)).await
    }

    pub async fn invoke(&self, grant: &Reply, request_id: &str) -> Result<Reply> {
        let messages = json!([{"role": "user", "content": "Are you sure?"}]);
        let request = json!({"model": "small", "messages": messages, "max_tokens": 512});
        let body = json!({"decision": grant.value("/decision"), "requestId": request_id, "request": request});
        let Peer { client, url } = &self.gateway.peer;
        let request =
            client.post(format!("{url}/v1/invoke")).bearer_auth(grant.text("/modelCredential"));
        send("gateway invoke", request.body(body.to_string())).await
    }

    /// Asks each service for the digest of the component that it runs.
    pub async fn components(&self) -> Result<Vec<(&'static str, String)>> {
        let mut digests = Vec::new();
        for (name, service) in [
            ("resolver", &self.resolver),
            ("admission", &self.admission),
            ("gateway", &self.gateway),
        ] {
            let Peer { client, url } = &service.peer;
            let reply =
                send(name, client.get(format!("{url}/v1/component"))).await?.expect(200, "")?;
            digests.push((name, reply.text("/sha256").into()));
        }
        Ok(digests)
    }

    fn scoped(&self, path: &str, access: &Reply, prepared: &Reply) -> RequestBuilder {
        let body = json!({"id": prepared.text("/id"), "decision": access.value("/decision")});
        with_permit(self.admission.post(path, &body), access)
    }
}

impl Service {
    fn post(&self, path: &str, body: &Value) -> RequestBuilder {
        let Peer { client, url } = &self.peer;
        let request = client.post(format!("{url}{path}")).bearer_auth(self.token.current());
        request.header("content-type", "application/json").body(body.to_string())
    }
}

fn with_permit(request: RequestBuilder, grant: &Reply) -> RequestBuilder {
    request.header("x-celln-execution-permit", grant.text("/executionCredential"))
}

async fn send(call: &'static str, request: RequestBuilder) -> Result<Reply> {
    let response = request
        .timeout(CALL_TIMEOUT)
        .send()
        .await
        .with_context(|| format!("{call} gave no answer"))?;
    let header = |name| {
        response
            .headers()
            .get(name)
            .and_then(|value| value.to_str().ok())
            .unwrap_or_default()
            .to_owned()
    };
    let disposition = header("x-celln-disposition");
    let request_id = header("x-request-id");
    let status = response.status().as_u16();
    let body: Value = response.text().await?.parse().unwrap_or_default();
    let reason = body.get("reason").and_then(Value::as_str).map_or(disposition, Into::into);
    Ok(Reply { call, status, reason, request_id, body })
}
