//! Tests the gateway, with a provider that counts what it really received.

mod budget;
mod configuration;
mod crashes;
mod escapes;
mod kubernetes;
mod neighbours;
mod operating;
mod outages;
mod providers;
mod quotas;
mod quotas_under_load;
mod retries;
mod routes;
mod stops;
mod turns;
mod usage;
mod wire;

use celln_authz_rig::{Deployment, Grant, Provider, Service, Store};

use crate::*;

/// Starts a provider over TLS, and sets up a deployment whose connection points at it.
async fn set_up(store: Store) -> (Provider, Deployment) {
    let provider = Provider::start(true);
    let deployment =
        Deployment::new(env!("CARGO_BIN_EXE_celln-authz"), store, &provider.origin).await;
    (provider, deployment)
}

/// Does what [`set_up`] does, then starts a gateway and registers the one-shot `run`.
async fn running(store: Store) -> (Provider, Deployment, Service, Grant) {
    let (provider, deployment) = set_up(store).await;
    let gateway = deployment.start();
    let grant = deployment.grant("run");
    gateway.register(&grant).await.is("204");
    (provider, deployment, gateway, grant)
}

/// Returns a request for 10 tokens, which the provider can tell from others by `name`.
fn chat(name: &str) -> Value {
    json!({"model": "m", "messages": [{"role": "user", "content": "prompt-marker"}], "max_tokens": 10, "stream": false, "user": name})
}

fn chat_with(member: &str, value: Value) -> Value {
    let mut request = chat("");
    request[member] = value;
    request
}

/// Returns a request that tells the provider what to do.
fn scripted(script: Value) -> Value {
    chat_with("metadata", script)
}

/// Returns a request for which the provider reports this many input and output tokens.
fn using(input: u64, output: u64) -> Value {
    scripted(json!({"fullUsage": {"prompt_tokens": input, "completion_tokens": output}}))
}

/// Returns the spec of a quota for each namespace and month.
fn monthly(limits: Value) -> Value {
    json!({"per": "namespace", "period": "month", "limits": limits})
}
