//! What every service has: configuration, TLS, a transport token, health, metrics, logs and shutdown.

mod audit;
mod body;
mod fair_share;
mod keys;
mod log;
mod metrics;
mod panics;
mod peer;
mod reloading;
mod reply;
mod request;
mod resources;
mod server;
mod settings;
mod tls;
mod token;

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use anyhow::{Result, ensure};
use axum::Router;
use axum::extract::Request;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodFilter, MethodRouter, get, on};
use celln_authz::Component;
use celln_authz_objects::SharedReads;
use prometheus_client::registry::Registry;
use serde_json::json;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub use audit::Audit;
pub use body::{Buffer, Buffers, Sender, Unread};
pub use fair_share::{FairShare, Full, Share, Tenant};
pub use keys::{TrustedKeys, refuse_published};
pub use log::start_logging;
pub use panics::exit_on_panic;
pub use peer::{IDLE_TIME, Peer};
pub use reply::{Refusal, json_reply};
pub use request::Intake;
pub use resources::{ledger_location, object_source, store};
pub use settings::{Settings, read_secret, read_up_to};
pub use tls::client_config;
pub use token::{TransportToken, bearer, only_header};

/// Metrics are most needed in an outage, so they wait only briefly for the store.
const MEASURE_TIME: Duration = Duration::from_secs(1);

/// The state of one service.
pub trait Service: Send + Sync + 'static {
    /// The reasons for what any endpoint may refuse. An empty one is left out of the reply.
    const MALFORMED: &str = "";
    const UNAUTHORIZED: &str = "";
    const UNAVAILABLE: &str = "";
    const MAX_BODY_BYTES: usize = celln_authz::MAX_DOCUMENT_BYTES;

    fn ready(&self) -> impl Future<Output = Result<()>> + Send;

    /// Brings up to date the metrics that are not counted as things happen. A failure leaves their old values.
    fn measure(&self) -> impl Future<Output = Result<()>> + Send {
        async { Ok(()) }
    }

    /// Reads again what it trusts its callers by. After an error, the old keys are still in force.
    fn reread_trust(&self) -> Result<()> {
        Ok(())
    }

    /// On SIGHUP.
    fn reload(&self) -> Result<()> {
        self.reread_trust()
    }
}

/// One request to an endpoint.
pub struct Exchange {
    pub request: Request,
    pub audit: Audit,
    /// Cancelled when the caller has gone. The endpoint runs to its end all the same.
    pub caller_left: CancellationToken,
}

/// The route to a service's method of that name.
macro_rules! endpoint {
    ($shell:ident, $verb:ident, $service:ident.$method:ident) => {
        $shell.endpoint(
            axum::routing::MethodFilter::$verb,
            stringify!($method),
            &$service,
            |service, mut exchange| async move {
                let result = service.$method(&mut exchange).await;
                (exchange.audit, result)
            },
        )
    };
}
pub(crate) use endpoint;

pub struct Shell {
    pub registry: Registry,
    component: Component,
    listener: server::Listener,
    requests: metrics::Requests,
    tasks: TaskTracker,
}

impl Shell {
    pub fn configure(settings: &mut Settings, component: &Component) -> Result<Self> {
        if let Some(pins) = settings.one_or_more("componentSha256")? {
            ensure!(
                pins.iter().any(|pin| pin == component.sha256()),
                "`componentSha256` does not list the component, {}",
                component.sha256()
            );
        }
        let mut registry = Registry::with_prefix("celln_authz");
        let requests = metrics::Requests::register(&mut registry, component.sha256());
        log::register(&mut registry);
        let listener = server::Listener::configure(settings)?;
        Ok(Self {
            registry,
            component: component.clone(),
            listener,
            requests,
            tasks: TaskTracker::new(),
        })
    }

    /// Runs `handle` in a task of its own, so that it finishes what it has begun even if the caller
    /// leaves, and then counts and logs its verdict.
    pub fn endpoint<S: Service, F>(
        &self,
        method: MethodFilter,
        name: &'static str,
        service: &Arc<S>,
        handle: fn(Arc<S>, Exchange) -> F,
    ) -> MethodRouter
    where
        F: Future<Output = (Audit, Result<Response, Refusal>)> + Send + 'static,
    {
        let (service, tasks, requests, component) = (
            Arc::clone(service),
            self.tasks.clone(),
            self.requests.clone(),
            self.component.clone(),
        );
        on(method, async move |request: Request| {
            let (started, caller_left) = (Instant::now(), CancellationToken::new());
            let _on_leaving = caller_left.clone().drop_guard();
            let handling =
                handle(service, Exchange { request, audit: Audit::default(), caller_left });
            let verdict = tasks.spawn(async move {
                let (audit, result) = panics::in_request(handling).await;
                let (status, reason) = result.as_ref().map_or_else(
                    |refusal| (refusal.status, refusal.reason),
                    |reply| (reply.status(), "OK"),
                );
                requests.count(name, status, reason, started.elapsed());
                audit.log(name, status, result.as_ref().err(), component.sha256());
                result
            });
            verdict.await.unwrap_or_else(|_| {
                Err(Refusal::new(
                    StatusCode::SERVICE_UNAVAILABLE,
                    S::UNAVAILABLE,
                    "the request failed",
                ))
            })
        })
    }

    /// Serves until SIGTERM or SIGINT, and then waits for the requests in flight.
    pub async fn serve<S: Service>(
        mut self,
        service: Arc<S>,
        endpoints: Router,
        announce: impl FnOnce(&str) -> Result<()>,
    ) -> Result<()> {
        tokio::spawn(reloading::keep_trust_fresh(
            Arc::clone(&service),
            reloading::register(&mut self.registry),
        ));
        let (registry, component, checked) = (
            Arc::new(self.registry),
            json!({"sha256": self.component.sha256()}),
            Arc::clone(&service),
        );
        // Anyone may ask, and a probe writes to the store, so those who ask together share one.
        let probes = SharedReads::new(1);
        let probe = move || {
            let service = Arc::clone(&checked);
            async move { service.ready().await }
        };
        let (measured, scrapes) = (Arc::clone(&service), SharedReads::new(1));
        let scrape = move || {
            let (service, registry) = (Arc::clone(&measured), Arc::clone(&registry));
            async move {
                let _ = tokio::time::timeout(MEASURE_TIME, service.measure()).await;
                Ok(metrics::encode(&registry))
            }
        };
        let (requests, own) = (self.requests.clone(), self.component.clone());
        let malformed = move |status, text| {
            let refusal = Refusal::new(status, S::MALFORMED, text);
            requests.count("unknown", status, refusal.reason, Duration::ZERO);
            Audit::default().log("unknown", status, Some(&refusal), own.sha256());
            refusal
        };
        let (not_found, other_method) = (malformed.clone(), malformed.clone());
        let router = endpoints
            .route("/healthz", get(async || StatusCode::NO_CONTENT))
            .route("/readyz", get(async move || readiness::<S>(probes.read((), probe).await)))
            .route(
                "/metrics",
                get(async move || {
                    metrics::reply(scrapes.read((), scrape).await.unwrap_or_default())
                }),
            )
            .route(
                "/v1/component",
                get(async move || json_reply(StatusCode::OK, component.to_string())),
            )
            .fallback(async move || not_found(StatusCode::NOT_FOUND, "there is no such endpoint"))
            .method_not_allowed_fallback(async move || {
                other_method(StatusCode::METHOD_NOT_ALLOWED, "the endpoint has another method")
            })
            .layer(axum::middleware::from_fn(
                move |request: Request, next: axum::middleware::Next| {
                    let refusal = request
                        .uri()
                        .query()
                        .map(|_| malformed(StatusCode::BAD_REQUEST, "no endpoint takes a query"));
                    async move {
                        let mut reply = if let Some(refusal) = refusal {
                            refusal.into_response()
                        } else {
                            next.run(request).await
                        };
                        reply
                            .headers_mut()
                            .insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
                        reply
                    }
                },
            ));
        self.listener.serve(router, self.tasks, announce, || reloading::reload(&*service)).await
    }
}

fn readiness<S: Service>(ready: Result<()>) -> Result<StatusCode, Refusal> {
    ready.map(|()| StatusCode::NO_CONTENT).map_err(|error| {
        tracing::warn!(event = "not-ready", cause = %celln_authz::Escaped(&format!("{error:#}")));
        Refusal::outage(S::UNAVAILABLE, "not ready", String::new())
    })
}

/// Reads a configuration file and runs a service on it.
pub fn run<T, F: Future<Output = Result<T>>>(
    config: &Path,
    service: impl FnOnce(Settings) -> F,
) -> Result<T> {
    let settings = Settings::read(config)?;
    let runtime = tokio::runtime::Runtime::new()?;
    let result = runtime.block_on(service(settings));
    log::flush();
    result
}

pub fn now() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_secs().cast_signed())
}
