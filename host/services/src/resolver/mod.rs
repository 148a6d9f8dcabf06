//! The resolver. It turns live objects into one stored decision for each start and turn, and signs it.

mod decisions;
mod endpoints;
mod pin;
mod policies;
mod reading;
mod signer;

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use axum::Router;
use celln_authz::{Component, Kind, MAX_ADMISSION_WINDOW_SECONDS};
use celln_authz_objects::Source;
use tokio::sync::Semaphore;

use crate::shell::{self, Buffers, Service, Settings, Shell, TransportToken, endpoint};
use decisions::Decisions;
use pin::Pinner;
use policies::Policies;
use signer::Signer;

/// Serves until SIGTERM. `announce` is given the URL once requests can be sent.
pub fn serve(
    config: &Path,
    component: &Component,
    announce: impl FnOnce(&str) -> Result<()>,
) -> Result<()> {
    shell::run(config, async |mut settings| {
        let shell = Shell::configure(&mut settings, component)?;
        let resolver = Arc::new(Resolver::configure(config, settings, component).await?);
        let endpoints = Router::new()
            .route("/v1/resolve", endpoint!(shell, POST, resolver.resolve))
            .route("/v1/access", endpoint!(shell, POST, resolver.access));
        shell.serve(resolver, endpoints, announce).await
    })
}

struct Resolver {
    cluster_id: String,
    admission_window: i64,
    token: TransportToken,
    signer: Signer,
    component: Component,
    objects: Source,
    /// None only with a folder, whose Secrets are then read from it.
    pinner: Option<Pinner>,
    policies: Policies,
    processors: Semaphore,
    decisions: Decisions,
    buffers: Buffers,
}

impl Resolver {
    async fn configure(
        config: &Path,
        mut settings: Settings,
        component: &Component,
    ) -> Result<Self> {
        let cluster_id = settings.cluster_id()?;
        let component = &settings.dialect(component)?;
        let admission_window = settings
            .positive("admissionWindowSeconds", MAX_ADMISSION_WINDOW_SECONDS.try_into()?)?
            .try_into()?;
        ensure!(
            admission_window <= MAX_ADMISSION_WINDOW_SECONDS,
            "`admissionWindowSeconds` may be at most {MAX_ADMISSION_WINDOW_SECONDS}"
        );
        let token = TransportToken::configure(&mut settings, "transportTokenFile")?;
        let signer = Signer::configure(config, &mut settings, component)?;
        let (objects, pinner) = (
            shell::object_source(&mut settings, component.dialect()).await?,
            Pinner::configure(&mut settings)?,
        );
        ensure!(
            pinner.is_some() || matches!(objects, Source::Folder(_)),
            "`gatewayUrl` is required with Kubernetes, where the resolver reads no Secret"
        );
        let (buffers, (store_key, store)) =
            (Buffers::configure(&mut settings)?, shell::store(&mut settings)?);
        settings.finish()?;
        let decisions =
            Decisions::open(store, &cluster_id).with_context(|| format!("`{store_key}`"))?;
        Ok(Self {
            cluster_id,
            admission_window,
            token,
            signer,
            component: component.clone(),
            objects,
            pinner,
            policies: Policies::default(),
            processors: Semaphore::new(std::thread::available_parallelism()?.get()),
            decisions,
            buffers,
        })
    }
}

impl Service for Resolver {
    async fn ready(&self) -> Result<()> {
        self.decisions.ping().await?;
        self.objects
            .check_access(
                &Vec::from_iter(Kind::ALL.into_iter().filter(|kind| *kind != Kind::Secret)),
                &[],
            )
            .await
    }

    fn reread_trust(&self) -> Result<()> {
        self.token.refresh()
    }

    /// The signing key and its ID are in two files, so only a signal says that both are ready.
    fn reload(&self) -> Result<()> {
        self.signer.reload().and(self.reread_trust())
    }
}
