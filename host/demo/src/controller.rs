//! The calls that Sympozium's controller and Celln's relay would make.

use anyhow::{Result, ensure};
use reqwest::RequestBuilder;
use serde_json::{Value, json};

use crate::stage::Stage;

pub struct Controller<'s> {
    stage: &'s Stage,
    client: reqwest::Client,
}

pub struct Reply {
    pub call: &'static str,
    pub status: u16,
    /// From the body, or else from the disposition header.
    pub reason: String,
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
            self.body["error"]
        );
        Ok(self)
    }

    pub fn text(&self, path: &str) -> &str {
        self.body.pointer(path).and_then(Value::as_str).unwrap_or_default()
    }
}

impl<'s> Controller<'s> {
    pub fn new(stage: &'s Stage) -> Result<Self> {
        // It speaks only plain HTTP on loopback, so it trusts no authority.
        let provider = rustls::crypto::aws_lc_rs::default_provider().into();
        let tls = rustls::ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?;
        let tls = tls.with_root_certificates(rustls::RootCertStore::empty()).with_no_client_auth();
        Ok(Self {
            stage,
            client: reqwest::Client::builder().tls_backend_preconfigured(tls).no_proxy().build()?,
        })
    }

    pub async fn resolve(&self, run: &str) -> Result<Reply> {
        send(
            "resolver resolve",
            self.post(
                &self.stage.resolver,
                "/v1/resolve",
                json!({"namespace": "demo", "run": run}),
            ),
        )
        .await
    }

    pub async fn access(&self, grant: &Reply, operation: &str) -> Result<Reply> {
        let body = json!({"runUid": grant.text("/decision/run/uid"), "operation": operation});
        send("resolver access", self.post(&self.stage.resolver, "/v1/access", body))
            .await?
            .expect(200, "")
    }

    pub async fn prepare(&self, grant: &Value) -> Result<Reply> {
        let body = json!({"operation": grant["operation"], "decision": grant["decision"]});
        send("admission prepare", self.post(&self.stage.admission, "/v1/scoped/prepare", body))
            .await
    }

    pub async fn register(&self, grant: &Reply) -> Result<Reply> {
        let body = json!({"decision": grant.body["decision"], "connectionName": grant.text("/operation/resolution/execution/modelConnectionName")});
        send(
            "gateway register",
            with_permit(self.post(&self.stage.gateway, "/internal/register", body), grant),
        )
        .await
    }

    pub async fn start(&self, grant: &Reply, prepared: &Reply) -> Result<Reply> {
        let request = with_permit(
            self.post(&self.stage.admission, "/v1/scoped/start", prepared.body.clone()),
            grant,
        );
        send(
            "admission start",
            request.header("x-celln-model-permit", grant.text("/modelCredential")),
        )
        .await
    }

    pub async fn read(&self, grant: &Reply, prepared: &Reply) -> Result<Reply> {
        self.scoped(
            "admission read",
            "/v1/scoped/read",
            &self.access(grant, "execution.read").await?,
            prepared,
        )
        .await
    }

    pub async fn cleanup(&self, access: &Reply, prepared: &Reply) -> Result<Reply> {
        self.scoped("admission cleanup", "/v1/scoped/cleanup", access, prepared).await
    }

    pub async fn close(&self, access: &Reply) -> Result<Reply> {
        send(
            "gateway close",
            with_permit(
                self.post(
                    &self.stage.gateway,
                    "/internal/close",
                    json!({"decision": access.body["decision"]}),
                ),
                access,
            ),
        )
        .await
    }

    pub async fn invoke(&self, grant: &Reply, request_id: &str) -> Result<Reply> {
        let request = json!({"model": "small", "messages": [{"role": "user", "content": "Are you sure?"}], "max_tokens": 512});
        let body = json!({"decision": grant.body["decision"], "requestId": request_id, "request": request});
        let request = self
            .client
            .post(format!("{}/v1/invoke", self.stage.gateway))
            .bearer_auth(grant.text("/modelCredential"));
        send("gateway invoke", request.body(body.to_string())).await
    }

    pub async fn component(&self, service: &str) -> Result<String> {
        Ok(send("component", self.client.get(format!("{service}/v1/component")))
            .await?
            .expect(200, "")?
            .text("/sha256")
            .into())
    }

    async fn scoped(
        &self,
        call: &'static str,
        path: &str,
        access: &Reply,
        prepared: &Reply,
    ) -> Result<Reply> {
        let body = json!({"id": prepared.text("/id"), "decision": access.body["decision"]});
        send(call, with_permit(self.post(&self.stage.admission, path, body), access)).await
    }

    fn post(&self, service: &str, path: &str, body: Value) -> RequestBuilder {
        self.client
            .post(format!("{service}{path}"))
            .bearer_auth(&self.stage.token)
            .body(body.to_string())
    }
}

fn with_permit(request: RequestBuilder, grant: &Reply) -> RequestBuilder {
    request.header("x-celln-execution-permit", grant.text("/executionCredential"))
}

async fn send(call: &'static str, request: RequestBuilder) -> Result<Reply> {
    let response = request.send().await?;
    let (status, disposition) =
        (response.status().as_u16(), response.headers().get("x-celln-disposition").cloned());
    let body: Value = response.text().await?.parse().unwrap_or_default();
    let reason = body["reason"]
        .as_str()
        .or(disposition.as_ref().and_then(|value| value.to_str().ok()))
        .unwrap_or_default()
        .into();
    Ok(Reply { call, status, reason, body })
}
