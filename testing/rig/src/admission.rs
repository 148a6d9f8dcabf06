//! Makes the calls that the controller makes to the resolver and to admission.

use celln_authz::Operation;
use serde_json::{Value, json};

use crate::{Grant, Reply, Service, TOKEN};

/// An operation that admission has prepared.
#[derive(Clone)]
pub struct Enrolled {
    pub grant: Grant,
    pub id: String,
    pub owner: String,
}

/// The futures that these methods return borrow nothing, so they can be spawned. Each call has new credentials.
impl Service {
    pub fn resolve(&self, body: Value) -> impl Future<Output = Reply> + use<> {
        Reply::of(self.post("/v1/resolve", TOKEN, body))
    }

    pub async fn access(&self, body: Value) -> Reply {
        Reply::of(self.post("/v1/access", TOKEN, body)).await
    }

    pub fn prepare(&self, grant: &Grant) -> impl Future<Output = Reply> + use<> {
        Reply::of(self.post("/v1/scoped/prepare", TOKEN, grant.prepare_body()))
    }

    pub async fn enrol(&self, grant: Grant) -> Enrolled {
        let reply = self.prepare(&grant).await.is("200").json();
        assert_eq!(reply.as_object().unwrap().len(), 2);
        Enrolled {
            grant,
            id: reply["id"].as_str().unwrap().into(),
            owner: reply["owner"].as_str().unwrap().into(),
        }
    }

    pub fn start_with(
        &self,
        operation: &Enrolled,
        permits: &[(&str, &str)],
    ) -> impl Future<Output = Reply> + use<> {
        let request = self.post(
            "/v1/scoped/start",
            TOKEN,
            json!({"id": operation.id, "owner": operation.owner}),
        );
        Reply::of(permits.iter().fold(request, |request, (kind, permit)| {
            request.header(format!("x-celln-{kind}-permit"), *permit)
        }))
    }

    pub fn begin(&self, operation: &Enrolled) -> impl Future<Output = Reply> + use<> {
        let grant = &operation.grant;
        let model = (grant.decision["route"]["provider"] != "none")
            .then(|| grant.credential(Operation::ModelInvoke));
        let execution = grant.permit();
        self.start_with(
            operation,
            &Vec::from_iter(
                [("execution", &*execution)]
                    .into_iter()
                    .chain(model.as_deref().map(|permit| ("model", permit))),
            ),
        )
    }

    /// Calls a scoped endpoint with the given decision and permit. `call` is `read` or `cleanup`.
    pub fn scoped(
        &self,
        call: &str,
        id: &str,
        decision: &Value,
        permit: &str,
    ) -> impl Future<Output = Reply> + use<> {
        Reply::of(
            self.post(
                &format!("/v1/scoped/{call}"),
                TOKEN,
                json!({"id": id, "decision": decision}),
            )
            .header("x-celln-execution-permit", permit),
        )
    }

    pub fn read(&self, operation: &Enrolled) -> impl Future<Output = Reply> + use<> {
        let access = operation.grant.access("execution.read");
        self.scoped("read", &operation.id, &access.decision, &access.permit())
    }

    pub fn clean_up(&self, operation: &Enrolled) -> impl Future<Output = Reply> + use<> {
        let access = operation.grant.cleanup();
        self.scoped("cleanup", &operation.id, &access.decision, &access.permit())
    }
}
