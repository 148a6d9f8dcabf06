//! Makes the calls that the gateway's two clients make: the controller's calls and the model calls.

use celln_authz::Operation;
use serde_json::{Value, json};

use crate::{Grant, Reply, Service, TOKEN};

impl Service {
    pub async fn pin(&self, grant: &Grant, changes: Value) -> Reply {
        let mut body = json!({
            "namespace": "team",
            "connectionName": "connection",
            "modelConnectionSpecSha256": grant.decision["route"]["modelConnectionSpecSha256"],
            "credentialSecretName": "key",
            "credentialSecretKey": "OPENAI_API_KEY",
        });
        changes.as_object().unwrap().iter().for_each(|(name, value)| body[name] = value.clone());
        Reply::of(self.post("/internal/pin", TOKEN, body)).await
    }

    pub async fn control(&self, path: &str, permit: &str, body: Value) -> Reply {
        Reply::of(self.post(path, TOKEN, body).header("x-celln-execution-permit", permit)).await
    }

    pub async fn register(&self, grant: &Grant) -> Reply {
        self.control(
            "/internal/register",
            &grant.permit(),
            json!({"decision": grant.decision, "connectionName": "connection"}),
        )
        .await
    }

    pub async fn close(&self, grant: &Grant) -> Reply {
        let cleanup = grant.cleanup();
        self.control("/internal/close", &cleanup.permit(), json!({"decision": cleanup.decision}))
            .await
    }

    /// Makes a model call with a new credential. The future borrows nothing, so it can be spawned.
    pub fn invoke(
        &self,
        grant: &Grant,
        request_id: &str,
        request: Value,
    ) -> impl Future<Output = Reply> + use<> {
        Reply::of(self.post(
            "/v1/invoke",
            &grant.credential(Operation::ModelInvoke),
            grant.envelope(request_id, &request),
        ))
    }
}
