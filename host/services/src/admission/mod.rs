//! Admission behind upstream's wire, with its executor at a URL.

mod ceilings;
mod endpoints;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use axum::Router;
use celln_authz::{Component, Escaped, MAX_DOCUMENT_BYTES};
use celln_authz_admission::{Admission, Options};
use celln_authz_executor::http::Remote;
use celln_authz_executor::{Work, suite};

use crate::shell::{
    self, Buffers, Peer, Service, Settings, Shell, TransportToken, TrustedKeys, endpoint, now,
    read_up_to,
};

const SWEEP_EVERY: Duration = Duration::from_secs(30);

/// Serves until SIGTERM. `announce` is given the URL once requests can be sent.
pub fn serve(
    config: &Path,
    component: &Component,
    announce: impl FnOnce(&str) -> Result<()>,
) -> Result<()> {
    shell::run(config, async |mut settings| {
        let shell = Shell::configure(&mut settings, component)?;
        let service = Arc::new(AdmissionService::configure(settings, component)?);
        tokio::spawn(Arc::clone(&service).sweep());
        let endpoints = Router::new()
            .route("/v1/scoped/prepare", endpoint!(shell, POST, service.prepare))
            .route("/v1/scoped/start", endpoint!(shell, POST, service.start))
            .route("/v1/scoped/read", endpoint!(shell, POST, service.read))
            .route("/v1/scoped/cleanup", endpoint!(shell, POST, service.cleanup))
            .route("/v1/capabilities", endpoint!(shell, GET, service.capabilities));
        shell.serve(service, endpoints, announce).await
    })
}

/// Runs the executor suite on the executor that admission's configuration names.
pub fn check_executor(config: &Path, sample: &str) -> Result<Vec<(&'static str, Result<()>)>> {
    // The parser's message could quote a permit.
    let sample: Work = serde_json::from_str(sample)
        .map_err(|error| anyhow!("the sample is not a hand-off, from line {}", error.line()))?;
    shell::run(config, async |mut settings| suite::check(&executor(&mut settings)?, &sample).await)
}

/// The token, the keys and the closure policy are read for each request, so an edit counts at once.
struct AdmissionService {
    admission: Admission<Remote>,
    token: TransportToken,
    keys: TrustedKeys,
    closure_policy_file: PathBuf,
    buffers: Buffers,
}

impl AdmissionService {
    fn configure(mut settings: Settings, component: &Component) -> Result<Self> {
        let defaults = Options::new(settings.cluster_id()?);
        let options = Options {
            ceilings: ceilings::configure(&mut settings)?,
            max_prepared: settings.positive("maxPrepared", defaults.max_prepared.try_into()?)?,
            retention_seconds: settings
                .positive("retentionSeconds", defaults.retention_seconds.try_into()?)?
                .try_into()?,
            ..defaults
        };
        let token = TransportToken::configure(&mut settings, "transportTokenFile")?;
        let keys = TrustedKeys::configure(&mut settings, component)?;
        let closure_policy_file = settings.required_path("closurePolicyFile")?;
        read_up_to(&closure_policy_file, MAX_DOCUMENT_BYTES)
            .and_then(|policy| Ok(component.check_closure_policy(policy)?))
            .context("`closurePolicyFile`")?;
        let (executor, buffers) = (executor(&mut settings)?, Buffers::configure(&mut settings)?);
        let (store_key, journal) = shell::store(&mut settings)?;
        // It reads no objects, but its file may have the keys that all three services share.
        let _unused = [settings.path("objectsDir")?, settings.path("kubeconfig")?];
        settings.finish()?;
        let admission = Admission::open(journal, component.clone(), executor, options)
            .with_context(|| format!("`{store_key}`"))?;
        Ok(Self { admission, token, keys, closure_policy_file, buffers })
    }

    async fn sweep(self: Arc<Self>) {
        loop {
            if let Err(error) = self.admission.sweep(now()).await {
                tracing::error!(event = "cannot-sweep", cause = %Escaped(&error.to_string()));
            }
            tokio::time::sleep(SWEEP_EVERY).await;
        }
    }
}

impl Service for AdmissionService {
    async fn ready(&self) -> Result<()> {
        self.keys.refresh()?;
        Ok(self.admission.ping().await?)
    }

    fn reread_trust(&self) -> Result<()> {
        self.keys.refresh()
    }
}

fn executor(settings: &mut Settings) -> Result<Remote> {
    let Peer { client, url } = Peer::configure(settings, "executorUrl", "executorCaFile")?
        .context("`executorUrl` is required: admission runs nothing itself")?;
    Ok(Remote { client, url, token: settings.required_secret("executorTokenFile")? })
}
