//! The endpoints that every service has, and what is done to every request and reply.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::Request;
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::{Next, from_fn};
use axum::response::IntoResponse;
use axum::routing::{MethodRouter, get};
use celln_authz::Escaped;
use celln_authz_objects::SharedReads;
use prometheus_client::registry::Registry;
use serde_json::json;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use crate::audit::RequestId;
use crate::metrics::{self, Requests};
use crate::{Audit, ErrorReply, Service, json_reply};

/// How long a scrape waits for the store or the API server. It is short, since metrics are most needed in an outage.
const MEASURE_TIME: Duration = Duration::from_secs(1);

pub fn complete<S: Service>(
    endpoints: Router,
    service: &Arc<S>,
    registry: Registry,
    requests: Requests,
    leaving: CancellationToken,
) -> Router {
    let component = json!({"sha256": requests.component()}).to_string();
    let malformed = move |request: &Request, status, text| {
        let reply = ErrorReply::new(status, S::MALFORMED, text);
        requests.record("unknown", &Audit::of(request), Err(&reply), Duration::ZERO);
        reply.into_response()
    };
    let refusing = |status, text| {
        let malformed = malformed.clone();
        async move |request: Request| malformed(&request, status, text)
    };
    let router = endpoints
        .route("/healthz", get(async || StatusCode::NO_CONTENT))
        .route("/readyz", readiness(Arc::clone(service), leaving.clone()))
        .route("/metrics", scrape(Arc::clone(service), registry))
        .route("/v1/component", get(async move || json_reply(StatusCode::OK, component)))
        .fallback(refusing(StatusCode::NOT_FOUND, "there is no such endpoint"))
        .method_not_allowed_fallback(refusing(
            StatusCode::METHOD_NOT_ALLOWED,
            "the endpoint has another method",
        ));

    router.layer(from_fn(move |mut request: Request, next: Next| {
        let id = RequestId::new();
        request.extensions_mut().insert(id);
        let refusal = request
            .uri()
            .query()
            .filter(|_| !S::IGNORES_QUERY)
            .map(|_| malformed(&request, StatusCode::BAD_REQUEST, "no endpoint takes a query"));
        let leaving = leaving.clone();
        async move {
            let mut reply = match refusal {
                Some(refusal) => refusal,
                None => next.run(request).await,
            };
            let headers = reply.headers_mut();
            headers.insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
            if let Ok(id) = id.to_string().try_into() {
                headers.insert("x-request-id", id);
            }
            // The caller's next request then opens a new connection, which can go to another replica.
            if leaving.is_cancelled() {
                headers.insert(header::CONNECTION, HeaderValue::from_static("close"));
            }
            reply
        }
    }))
}

/// Returns the route for `/readyz`. Anyone may call it and a probe writes to the store, so concurrent callers share one
/// probe.
fn readiness<S: Service>(service: Arc<S>, leaving: CancellationToken) -> MethodRouter {
    let probes = SharedReads::new(1);
    let probe = move || {
        let service = Arc::clone(&service);
        async move { service.ready().await }
    };
    get(async move || {
        if leaving.is_cancelled() {
            return Err(ErrorReply::outage(S::UNAVAILABLE, "shutting down", String::new()));
        }
        probes.read((), probe).await.map(|()| StatusCode::NO_CONTENT).map_err(|error| {
            tracing::warn!(event = "not-ready", cause = %Escaped(&format!("{error:#}")));
            ErrorReply::outage(S::UNAVAILABLE, "not ready", String::new())
        })
    })
}

/// Returns the route for `/metrics`. A slow measurement goes on after the scrape has stopped waiting, so that the next
/// scrape has its result.
fn scrape<S: Service>(service: Arc<S>, registry: Registry) -> MethodRouter {
    let registry = Arc::new(registry);
    let measurements = SharedReads::new(1);
    let measure = move || {
        let service = Arc::clone(&service);
        async move { service.measure().await }
    };
    get(async move || {
        timeout(MEASURE_TIME, measurements.read((), measure)).await.ok();
        metrics::reply(&registry)
    })
}
