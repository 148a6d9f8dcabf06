//! Ties a service's endpoints to a listener, and gives each request an ID, a log line and a metric.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Result, ensure};
use axum::Router;
use axum::extract::Request;
use axum::http::StatusCode;
use axum::response::Response;
use axum::routing::{MethodFilter, MethodRouter, on};
use celln_authz::Component;
use celln_authz_store::Location;
use prometheus_client::registry::Registry;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::database::WatchedDatabase;
use crate::listener::Listener;
use crate::settings::{self, Positive};
use crate::{Audit, ErrorReply, Watcher, log, metrics, panics, reloading, routes};

/// The settings that every service has.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ServerSettings {
    /// Where to listen, as `host:port`. `:8443` means every IPv4 and IPv6 address, and port 0 takes a free one.
    pub listen: String,
    /// The certificate chain in PEM. It is required unless the service listens on loopback.
    pub tls_certificate_file: Option<PathBuf>,
    /// The certificate's private key in PEM.
    pub tls_key_file: Option<PathBuf>,
    /// The digest of the component that the service may run, or a list of them. Any other stops it from starting.
    #[serde(default, deserialize_with = "present")]
    #[schemars(with = "Digests", skip_serializing_if = "Option::is_none")]
    component_sha256: Option<Digests>,
    /// How many bytes of request and answer bodies may be in memory at once. Past it, a request gets a 503.
    #[serde(default = "Positive::of::<{ 256 << 20 }>")]
    pub max_buffered_bytes: Positive,
    /// How long to go on serving after SIGTERM, with `/readyz` failing, while Kubernetes moves traffic elsewhere.
    #[serde(default = "default_shutdown_delay")]
    pub shutdown_delay_seconds: u16,
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a digest, or a list of digests")]
enum Digests {
    One(String),
    Several(Vec<String>),
}

/// Reads a value that must not be null. YAML reads a key with no value as null, and that must not switch the pin off.
fn present<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Digests>, D::Error> {
    Digests::deserialize(input).map(Some)
}

fn default_shutdown_delay() -> u16 {
    5
}

/// The state of one service.
pub trait Service: Send + Sync + 'static {
    /// The reason in the reply to a malformed request. Any reason that is empty is left out of its reply.
    const MALFORMED: &str = "";
    /// The reason in the reply to a request without a valid token.
    const UNAUTHORIZED: &str = "";
    /// The reason in the reply to a request that meets an outage.
    const UNAVAILABLE: &str = "";
    /// The size of the largest request body that the service reads.
    const MAX_BODY_BYTES: usize = celln_authz::MAX_DOCUMENT_BYTES;
    /// Whether a query string is ignored. By default it is refused, since a credential in one would end up in logs.
    const IGNORES_QUERY: bool = false;

    /// Checks that the service can do its work, for `/readyz`.
    ///
    /// # Errors
    /// Something that the service depends on is unavailable.
    fn ready(&self) -> impl Future<Output = Result<()>> + Send;

    /// Updates the metrics that are not counted as things happen.
    ///
    /// # Errors
    /// The values cannot be read. The metrics then keep their old values.
    fn measure(&self) -> impl Future<Output = Result<()>> + Send {
        async { Ok(()) }
    }

    /// Answers SIGHUP, after the watched files have been read again with or without success.
    ///
    /// # Errors
    /// The service cannot reload its own state. The server logs the error and goes on.
    fn reload(&self, _files_are_good: bool) -> Result<()> {
        Ok(())
    }

    /// Moves the service's store to a new URL. A service without a store is never asked.
    ///
    /// # Errors
    /// The new URL cannot be used. The old one then stays in use.
    fn reconnect(&self, _location: Location) -> impl Future<Output = Result<()>> + Send {
        async { anyhow::bail!("this service has no store") }
    }
}

/// One request to an endpoint.
pub struct Exchange {
    /// The HTTP request.
    pub request: Request,
    /// The facts that go into the request's line in the log.
    pub audit: Audit,
    /// A token that is cancelled when the caller has gone. The endpoint still runs to its end.
    pub caller_left: CancellationToken,
}

/// Makes the route to a service's method, as in `endpoint!(server, POST, resolver.resolve)`.
#[macro_export]
macro_rules! endpoint {
    ($server:ident, $verb:ident, $service:ident.$method:ident) => {
        $server.endpoint(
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

/// An HTTP server that has been configured and is not listening yet.
pub struct Server {
    /// The metrics that `/metrics` shows.
    pub registry: Registry,
    /// The watched files, which are checked every second and on SIGHUP.
    pub files: Watcher,
    pub(crate) database: Option<WatchedDatabase>,
    listener: Listener,
    requests: metrics::Requests,
    tasks: TaskTracker,
}

impl Server {
    /// Prepares a server from its settings.
    ///
    /// # Errors
    /// `componentSha256` does not list the component, `listen` is invalid, or the TLS files are bad or are missing
    /// where they are required.
    pub fn new(settings: &ServerSettings, component: &Component) -> Result<Self> {
        let is_pinned = match &settings.component_sha256 {
            None => true,
            Some(Digests::One(pin)) => pin == component.sha256(),
            Some(Digests::Several(pins)) => pins.iter().any(|pin| pin == component.sha256()),
        };
        ensure!(is_pinned, "`componentSha256` does not list the component, {}", component.sha256());
        let mut registry = Registry::with_prefix("celln_authz");
        let requests = metrics::Requests::register(&mut registry, component.sha256());
        log::register(&mut registry);
        let mut files = Watcher::default();
        let listener = Listener::new(settings, &mut files)?;
        Ok(Self { registry, files, database: None, listener, requests, tasks: TaskTracker::new() })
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
        F: Future<Output = (Audit, Result<Response, ErrorReply>)> + Send + 'static,
    {
        let service = Arc::clone(service);
        let tasks = self.tasks.clone();
        let requests = self.requests.clone();
        on(method, async move |request: Request| {
            let started = Instant::now();
            let caller_left = CancellationToken::new();
            let _on_leaving = caller_left.clone().drop_guard();
            let handling =
                handle(service, Exchange { audit: Audit::of(&request), request, caller_left });
            let verdict = tasks.spawn(async move {
                let (audit, result) = panics::in_request(handling).await;
                requests.record(
                    name,
                    &audit,
                    result.as_ref().map(Response::status),
                    started.elapsed(),
                );
                result
            });
            verdict.await.unwrap_or_else(|_| {
                Err(ErrorReply::new(
                    StatusCode::SERVICE_UNAVAILABLE,
                    S::UNAVAILABLE,
                    "the request failed",
                ))
            })
        })
    }

    /// Serves until SIGTERM or SIGINT, and then waits for the requests in flight.
    ///
    /// # Errors
    /// The address or a signal handler cannot be set up, `announce` fails, or requests outlast the shutdown.
    pub async fn serve<S: Service>(
        self,
        service: Arc<S>,
        endpoints: Router,
        announce: impl FnOnce(&str) -> Result<()>,
    ) -> Result<()> {
        let Self { mut registry, files, database, listener, requests, tasks } = self;
        let files = Arc::new(files);
        reloading::start(&service, &files, database, &mut registry);
        let router =
            routes::complete(endpoints, &service, registry, requests, listener.leaving.clone());
        listener.serve(router, tasks, announce, || reloading::reload(&*service, &files)).await
    }
}

/// Reads a configuration file, and runs a service on it.
///
/// # Errors
/// The configuration is unreadable or invalid, the runtime cannot start, or `service` fails.
pub fn run<Settings: DeserializeOwned + JsonSchema, T, F: Future<Output = Result<T>>>(
    config: &Path,
    service: impl FnOnce(Settings) -> F,
) -> Result<T> {
    let settings = settings::read(config)?;
    let runtime = tokio::runtime::Runtime::new()?;
    let result = runtime.block_on(service(settings));
    log::flush();
    result
}
