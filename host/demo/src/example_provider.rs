//! A stand-in for a model provider, so that a trial needs no account. It gives every question the same answer.

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use axum::Router;
use axum::body::Bytes;
use axum::routing::post;
use celln_authz::Component;
use celln_authz_server::{Server, ServerSettings};
use prometheus_client::metrics::counter::Counter;
use serde_json::json;

use crate::example_executor::AlwaysReady;

/// Serves `POST /chat` until SIGTERM. `announce` is given the URL once requests can be sent.
///
/// # Errors
/// The configuration is invalid, or the address is taken.
pub fn serve(
    config: &Path,
    component: &Component,
    announce: impl FnOnce(&str) -> Result<()>,
) -> Result<()> {
    serve_counting(config, component, Counter::default(), announce)
}

pub(crate) fn serve_counting(
    config: &Path,
    component: &Component,
    calls: Counter,
    announce: impl FnOnce(&str) -> Result<()>,
) -> Result<()> {
    celln_authz_server::run(config, async |settings: ServerSettings| {
        let mut server = Server::new(&settings, component)?;
        server.registry.register(
            "example_provider_calls",
            "Model calls that were answered",
            calls.clone(),
        );
        let answer = async move |_question: Bytes| {
            calls.inc();
            let usage = json!({"prompt_tokens": 8, "completion_tokens": 2});
            json!({"choices": [{"message": {"role": "assistant", "content": "Paris."}}], "usage": usage}).to_string()
        };
        server
            .serve(Arc::new(AlwaysReady), Router::new().route("/chat", post(answer)), announce)
            .await
    })
}
