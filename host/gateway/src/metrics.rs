//! The gateway's own metrics.

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

use crate::ledger::Outcome;

type ByOutcome = Family<[(&'static str, &'static str); 1], Counter>;

#[derive(Default)]
pub struct Metrics {
    pub in_flight: Gauge,
    calls: ByOutcome,
    reserved_tokens: Counter,
    observed_tokens: Counter,
    reloads: ByOutcome,
}

impl Metrics {
    pub fn register(registry: &mut Registry) -> Self {
        let metrics = Self::default();
        registry.register(
            "calls_in_flight",
            "Model calls that hold a slot",
            metrics.in_flight.clone(),
        );
        registry.register(
            "provider_calls",
            "Attempts to call a provider, by how they ended",
            metrics.calls.clone(),
        );
        registry.register(
            "reserved_tokens",
            "Output tokens that were reserved",
            metrics.reserved_tokens.clone(),
        );
        registry.register(
            "observed_tokens",
            "Output tokens that providers reported",
            metrics.observed_tokens.clone(),
        );
        registry.register(
            "key_reloads",
            "Reloads of the verification keys",
            metrics.reloads.clone(),
        );
        metrics
    }

    pub fn count_call(&self, reserved_tokens: u64, outcome: Outcome) {
        self.calls.get_or_create(&[("outcome", outcome.name)]).inc();
        self.reserved_tokens.inc_by(reserved_tokens);
        self.observed_tokens.inc_by(outcome.usage.output_tokens.unwrap_or(0));
    }

    pub fn count_reload(&self, succeeded: bool) {
        self.reloads
            .get_or_create(&[("outcome", if succeeded { "loaded" } else { "failed" })])
            .inc();
    }
}
