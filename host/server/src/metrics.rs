//! Prometheus metrics. Every label's value is a constant of ours, so their number is bounded.

use std::sync::Arc;
use std::time::Duration;

use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use prometheus_client::encoding::text;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::metrics::info::Info;
use prometheus_client::registry::{Registry, Unit};

use crate::{Audit, ErrorReply};

#[derive(Clone, Debug, Hash, PartialEq, Eq, prometheus_client::encoding::EncodeLabelSet)]
struct Verdict {
    operation: &'static str,
    status: u16,
    reason: &'static str,
}

type ByOperation = Family<[(&'static str, &'static str); 1], Histogram, fn() -> Histogram>;

#[derive(Clone)]
pub struct Requests {
    verdicts: Family<Verdict, Counter>,
    durations: ByOperation,
    component: Arc<str>,
}

impl Requests {
    pub fn register(registry: &mut Registry, component: &str) -> Self {
        let durations: ByOperation =
            Family::new_with_constructor(|| Histogram::new(exponential_buckets(0.001, 3.0, 12)));
        let requests = Self { verdicts: Family::default(), durations, component: component.into() };
        registry.register(
            "component",
            "The component that is running",
            Info::new([("sha256", component.to_owned())]),
        );
        registry.register("requests", "Requests by their verdict", requests.verdicts.clone());
        registry.register_with_unit(
            "request_duration",
            "The time to a verdict",
            Unit::Seconds,
            requests.durations.clone(),
        );
        requests
    }

    pub fn component(&self) -> &str {
        &self.component
    }

    /// Counts one verdict, and writes its line in the log.
    pub fn record(
        &self,
        operation: &'static str,
        audit: &Audit,
        verdict: Result<StatusCode, &ErrorReply>,
        duration: Duration,
    ) {
        let (status, reason) = verdict.map_or_else(
            |error| (error.status, error.reason),
            |status| (status, audit.denied.unwrap_or("OK")),
        );
        self.verdicts.get_or_create(&Verdict { operation, status: status.as_u16(), reason }).inc();
        self.durations.get_or_create(&[("operation", operation)]).observe(duration.as_secs_f64());
        audit.log(operation, status, reason, verdict.err(), &self.component);
    }
}

pub fn reply(registry: &Registry) -> Response {
    let mut body = String::new();
    match text::encode(&mut body, registry) {
        Ok(()) => (
            [(header::CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")],
            body,
        )
            .into_response(),
        Err(_) => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
    }
}
