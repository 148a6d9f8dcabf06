//! Tests admission, with an executor that counts what it was really handed.

mod crashes;
mod executors;
mod front;
mod front_answers;
mod once;
mod records;
mod turns;
mod wire;

use std::sync::Arc;

use celln_authz_rig::{Deployment, Enrolled, Grant, ScriptedExecutor, Service, Store, eventually};

use crate::*;

const PENDING: &str = "202 Cancelling AUTH_CLEANUP_PENDING";
const MISMATCH: &str = "409 AUTH_REQUEST_BINDING_MISMATCH";
const LOST: &str = "409 AUTH_CONTEXT_LOST";

/// Sets up an executor and a deployment. No test here calls a model, so no provider is started.
async fn set_up(store: Store) -> (Arc<ScriptedExecutor>, Deployment) {
    let mut deployment =
        Deployment::new(env!("CARGO_BIN_EXE_celln-authz"), store, "https://a.example").await;
    deployment.adopt(
        deployment
            .world
            .clone()
            .with("/run/spec/task", "task-marker")
            .with("/run/spec/systemPrompt", "persona-marker"),
    );
    (ScriptedExecutor::start(&mut deployment).await, deployment)
}

async fn running(store: Store) -> (Arc<ScriptedExecutor>, Deployment, Service) {
    let (executor, deployment) = set_up(store).await;
    let admission = deployment.serve("admission");
    (executor, deployment, admission)
}

/// Reads until the operation has this verdict.
async fn reaches(admission: &Service, operation: &Enrolled, verdict: &str) -> Value {
    eventually(verdict, async || admission.read(operation).await.verdict() == verdict).await;
    admission.read(operation).await.json()
}

/// Repeats the cleanup, as the controller does, until it is confirmed.
async fn cleaned_up(admission: &Service, operation: &Enrolled) -> Reply {
    eventually("cleanup is confirmed", async || admission.clean_up(operation).await.status == 200)
        .await;
    admission.clean_up(operation).await
}
