//! Picks up edits to a service's keys, tokens and quotas.

use std::sync::Arc;
use std::time::Duration;

use celln_authz::Escaped;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

use super::Service;

const REREAD_EVERY: Duration = Duration::from_secs(1);

pub fn register(registry: &mut Registry) -> Gauge {
    let is_stale = Gauge::default();
    registry.register(
        "trust_stale",
        "Whether a bad key, token or quota file leaves the old one in force",
        is_stale.clone(),
    );
    is_stale
}

/// Kubernetes updates a mounted Secret with no signal, and a withdrawn key must stop working.
pub async fn keep_trust_fresh(service: Arc<impl Service>, is_stale: Gauge) {
    let mut reported = None;
    loop {
        tokio::time::sleep(REREAD_EVERY).await;
        let fault = service.reread_trust().err().map(|error| format!("{error:#}"));
        if let Some(cause) = fault.as_ref().filter(|_| fault != reported) {
            tracing::error!(event = "cannot-reread", cause = %Escaped(cause));
        }
        is_stale.set(fault.is_some().into());
        reported = fault;
    }
}

pub fn reload(service: &impl Service) {
    match service.reload() {
        Ok(()) => tracing::info!(event = "keys-reloaded"),
        Err(error) => tracing::error!(event = "keys-kept", cause = %Escaped(&format!("{error:#}"))),
    }
}
