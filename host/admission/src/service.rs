//! Admission as a service: its state, how it is built from its settings, and its background work.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use axum::Router;
use celln_authz::{Component, Escaped, MAX_DOCUMENT_BYTES};
use celln_authz_executor::http::Remote;
use celln_authz_executor::{Work, suite};
use celln_authz_server::{
    Buffers, Location, OutgoingToken, Peer, Server, Service, TransportToken, TrustedKeys, Watcher,
    endpoint, now, read_up_to, settings,
};
use tokio::time::sleep;

use crate::settings::ExecutorSettings;
use crate::{Admission, Backend, Celln, Error, Settings};

const CATCH_UP_EVERY: Duration = Duration::from_secs(30);
const ERASE_EVERY: Duration = Duration::from_secs(5);

/// Serves until SIGTERM. `announce` is given the URL once requests can be sent.
///
/// # Errors
/// The configuration is invalid, the journal cannot be opened, or the address is taken.
pub fn serve(
    config: &Path,
    component: &Component,
    announce: impl FnOnce(&str) -> Result<()>,
) -> Result<()> {
    celln_authz_server::run(config, async |settings: Settings| {
        let mut server = Server::new(&settings.server, component)?;
        let service = Arc::new(AdmissionService::new(settings, &mut server, component)?);
        // These are two tasks, so that a slow executor cannot keep text past its retention.
        tokio::spawn(Arc::clone(&service).keep_catching_up());
        tokio::spawn(Arc::clone(&service).keep_erasing());
        let endpoints = Router::new()
            .route("/v1/scoped/prepare", endpoint!(server, POST, service.prepare))
            .route("/v1/scoped/start", endpoint!(server, POST, service.start))
            .route("/v1/scoped/read", endpoint!(server, POST, service.read))
            .route("/v1/scoped/cleanup", endpoint!(server, POST, service.cleanup))
            .route("/v1/capabilities", endpoint!(server, GET, service.capabilities));
        server.serve(service, endpoints, announce).await
    })
}

/// Runs the executor suite on the executor that admission's configuration names, and returns each check's result.
///
/// # Errors
/// The configuration is invalid, `sample` is not the body of a start, or the executor cannot be reached.
pub fn check_executor(config: &Path, sample: &str) -> Result<Vec<(&'static str, Result<()>)>> {
    // The parser's message could quote a permit.
    let sample: Work = serde_json::from_str(sample)
        .map_err(|error| anyhow!("the sample is not a hand-off, from line {}", error.line()))?;
    let executor = executor(&settings::read_part(config)?, &mut Watcher::default())?;
    tokio::runtime::Runtime::new()?.block_on(suite::check(&executor, &sample))
}

/// The service's state. The token, the keys and the closure policy are read for each request, so an edit takes effect
/// at once.
pub struct AdmissionService {
    pub admission: Admission<Remote>,
    pub token: TransportToken,
    pub keys: TrustedKeys,
    /// The file of the closure policy. There is none in front of Celln, whose nodes have their own.
    pub closure_policy_file: Option<PathBuf>,
    pub buffers: Buffers,
}

impl AdmissionService {
    fn new(settings: Settings, server: &mut Server, component: &Component) -> Result<Self> {
        let component = settings.dialect.apply(component);
        let options = settings.options()?;
        let backend = match &settings.celln_url {
            Some(url) => Backend::Celln(celln(url, &settings, &mut server.files)?),
            None => {
                let executor = executor(&settings.executor, &mut server.files)?;
                check_closure_policy(settings.closure_policy_file.as_deref(), &component)?;
                Backend::Executor(executor)
            }
        };
        Ok(Self {
            token: TransportToken::watch(
                "transportTokenFile",
                &settings.transport_token_file,
                &mut server.files,
            )?,
            keys: TrustedKeys::watch(&settings.trust, &component, &mut server.files)?,
            // This comes after everything that can fail, so that a faulty configuration creates no store.
            admission: settings.store.open(server, |journal| {
                Admission::with_backend(journal, component, backend, options)
            })?,
            closure_policy_file: settings.closure_policy_file,
            buffers: Buffers::new(settings.server.max_buffered_bytes.count()),
        })
    }

    async fn keep_catching_up(self: Arc<Self>) {
        loop {
            log_failed_sweep(self.admission.catch_up(now()).await);
            sleep(CATCH_UP_EVERY).await;
        }
    }

    async fn keep_erasing(self: Arc<Self>) {
        loop {
            log_failed_sweep(self.admission.erase_expired(now()).await);
            sleep(ERASE_EVERY).await;
        }
    }
}

impl Service for AdmissionService {
    async fn ready(&self) -> Result<()> {
        self.keys.refresh()?;
        Ok(self.admission.ping().await?)
    }

    async fn reconnect(&self, location: Location) -> Result<()> {
        self.admission.reconnect(location).await
    }
}

fn log_failed_sweep(result: Result<(), Error>) {
    if let Err(error) = result {
        tracing::error!(event = "cannot-sweep", cause = %Escaped(&error.to_string()));
    }
}

fn executor(settings: &ExecutorSettings, files: &mut Watcher) -> Result<Remote> {
    let url = settings.executor_url.as_ref();
    let url =
        url.context("`executorUrl` or `cellnUrl` is required: admission runs nothing itself")?;
    let Peer { client, url } = Peer::new(
        ("executorUrl", url),
        ("executorCaFile", settings.executor_ca_file.as_deref()),
        files,
    )?;
    let token_file =
        settings.executor_token_file.as_ref().context("`executorTokenFile` is required")?;
    let token = OutgoingToken::watch("executorTokenFile", token_file, files)?;
    Ok(Remote::new(client, url, move || token.current()))
}

fn check_closure_policy(file: Option<&Path>, component: &Component) -> Result<()> {
    read_up_to(file.context("`closurePolicyFile` is required")?, MAX_DOCUMENT_BYTES)
        .and_then(|policy| Ok(component.check_closure_policy(policy)?))
        .context("`closurePolicyFile`")
}

fn celln(url: &str, settings: &Settings, files: &mut Watcher) -> Result<Celln> {
    let Peer { client, url } =
        Peer::new(("cellnUrl", url), ("cellnCaFile", settings.celln_ca_file.as_deref()), files)?;
    // An operator who sets one of these must not believe that it is enforced.
    for (key, is_set) in [
        ("executorUrl", settings.executor.executor_url.as_ref().is_some_and(|url| !url.is_empty())),
        ("executorTokenFile", settings.executor.executor_token_file.is_some()),
        ("executorCaFile", settings.executor.executor_ca_file.is_some()),
        ("closurePolicyFile", settings.closure_policy_file.is_some()),
    ] {
        ensure!(
            !is_set,
            "`{key}` cannot be set with `cellnUrl`: Celln's own nodes run the work and judge its closure"
        );
    }
    let token_file = settings.celln_token_file.as_ref().context("`cellnTokenFile` is required")?;
    let token = OutgoingToken::watch("cellnTokenFile", token_file, files)?;
    Ok(Celln { client, url, token: Box::new(move || Ok(token.current())) })
}
