//! Admission behind upstream's wire, with an executor or Celln itself behind it.

mod ceilings;
mod endpoints;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use axum::Router;
use celln_authz::{Component, Escaped, MAX_DOCUMENT_BYTES};
use celln_authz_admission::{Admission, Backend, Celln, Options};
use celln_authz_executor::http::Remote;
use celln_authz_executor::{Work, suite};

use crate::shell::{
    self, Buffers, Peer, Service, Settings, Shell, TransportToken, TrustedKeys, endpoint, now,
    read_secret, read_up_to,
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
    /// None in front of Celln, whose nodes have their own.
    closure_policy_file: Option<PathBuf>,
    buffers: Buffers,
}

impl AdmissionService {
    fn configure(mut settings: Settings, component: &Component) -> Result<Self> {
        let component = &settings.dialect(component)?;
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
        let (backend, closure_policy_file) = match celln(&mut settings)? {
            Some(celln) => (Backend::Celln(celln), None),
            None => (
                Backend::Executor(executor(&mut settings)?),
                Some(closure_policy_file(&mut settings, component)?),
            ),
        };
        let buffers = Buffers::configure(&mut settings)?;
        let (store_key, journal) = shell::store(&mut settings)?;
        // It reads no objects, but its file may have the keys that all three services share.
        let _unused = [settings.path("objectsDir")?, settings.path("kubeconfig")?];
        settings.finish()?;
        let admission = Admission::with_backend(journal, component.clone(), backend, options)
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
        .context("`executorUrl` or `cellnUrl` is required: admission runs nothing itself")?;
    Ok(Remote { client, url, token: settings.required_secret("executorTokenFile")? })
}

fn closure_policy_file(settings: &mut Settings, component: &Component) -> Result<PathBuf> {
    let file = settings.required_path("closurePolicyFile")?;
    read_up_to(&file, MAX_DOCUMENT_BYTES)
        .and_then(|policy| Ok(component.check_closure_policy(policy)?))
        .context("`closurePolicyFile`")?;
    Ok(file)
}

fn celln(settings: &mut Settings) -> Result<Option<Celln>> {
    let Some(Peer { client, url }) = Peer::configure(settings, "cellnUrl", "cellnCaFile")? else {
        return Ok(None);
    };
    // An operator who sets one of these must not believe that it is enforced.
    for key in ["executorUrl", "executorTokenFile", "executorCaFile", "closurePolicyFile"] {
        ensure!(
            settings.path(key)?.is_none(),
            "`{key}` cannot be set with `cellnUrl`: Celln's own nodes run the work and judge its closure"
        );
    }
    let file = settings.required_path("cellnTokenFile")?;
    let token = move || {
        read_secret(&file)
            .with_context(|| format!("`cellnTokenFile`: cannot use `{}`", file.display()))
    };
    token()?;
    Ok(Some(Celln { client, url, token: Box::new(token) }))
}
