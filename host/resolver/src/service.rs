//! The resolver's state, how it is built from its settings, and its background work.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, ensure};
use axum::Router;
use celln_authz::{Component, Kind, MAX_ADMISSION_WINDOW_SECONDS};
use celln_authz_objects::Source;
use celln_authz_server::{Buffers, Location, Policies, Server, Service, TransportToken, endpoint};
use tokio::sync::Semaphore;

use crate::decisions::Decisions;
use crate::pin::Pinner;
use crate::signer::Signer;
use crate::{Settings, retention};

/// Serves until SIGTERM. `announce` is given the URL once requests can be sent.
///
/// # Errors
/// The configuration is invalid, the store cannot be opened, or the address is taken.
pub fn serve(
    config: &Path,
    component: &Component,
    announce: impl FnOnce(&str) -> Result<()>,
) -> Result<()> {
    celln_authz_server::run(config, async |settings: Settings| {
        let mut server = Server::new(&settings.server, component)?;
        let resolver = Arc::new(Resolver::new(config, settings, &mut server, component).await?);
        tokio::spawn(retention::erase_when_due(Arc::clone(&resolver)));
        let endpoints = Router::new()
            .route("/v1/resolve", endpoint!(server, POST, resolver.resolve))
            .route("/v1/access", endpoint!(server, POST, resolver.access));
        server.serve(resolver, endpoints, announce).await
    })
}

pub struct Resolver {
    pub cluster_id: String,
    pub admission_window: i64,
    pub retention_seconds: i64,
    pub token: TransportToken,
    pub signer: Signer,
    pub component: Component,
    pub objects: Source,
    /// The client that asks the gateway for a Secret's UID. Only a resolver that reads a folder may have none, and it
    /// then reads Secrets from that folder.
    pub pinner: Option<Pinner>,
    pub policies: Policies,
    pub processors: Semaphore,
    pub decisions: Decisions,
    pub buffers: Buffers,
}

impl Resolver {
    async fn new(
        config: &Path,
        settings: Settings,
        server: &mut Server,
        component: &Component,
    ) -> Result<Self> {
        let component = settings.dialect.apply(component);
        let admission_window = settings.admission_window_seconds.seconds();
        ensure!(
            admission_window <= MAX_ADMISSION_WINDOW_SECONDS,
            "`admissionWindowSeconds` may be at most {MAX_ADMISSION_WINDOW_SECONDS}"
        );
        let objects = settings.objects.connect(component.dialect()).await?;
        let pinner = Pinner::new(&settings, &mut server.files)?;
        ensure!(
            pinner.is_some() || !objects.is_remote(),
            "`gatewayUrl` is required with Kubernetes, where the resolver reads no Secret"
        );
        Ok(Self {
            token: TransportToken::watch(
                "transportTokenFile",
                &settings.transport_token_file,
                &mut server.files,
            )?,
            signer: Signer::new(config, &settings.signing, &component)?,
            // This comes after everything that can fail, so that a faulty configuration creates no store.
            decisions: settings
                .store
                .open(server, |location| Decisions::open(location, &settings.cluster_id.0))?,
            cluster_id: settings.cluster_id.0,
            admission_window,
            retention_seconds: settings.retention_seconds.seconds(),
            component,
            objects,
            pinner,
            policies: Policies::new(&mut server.registry),
            processors: Semaphore::new(std::thread::available_parallelism()?.get()),
            buffers: Buffers::new(settings.server.max_buffered_bytes.count()),
        })
    }
}

impl Service for Resolver {
    async fn ready(&self) -> Result<()> {
        self.decisions.store.ping().await?;
        let kinds = Vec::from_iter(Kind::ALL.into_iter().filter(|kind| *kind != Kind::Secret));
        self.objects.check_access(&kinds, &[]).await
    }

    async fn measure(&self) -> Result<()> {
        let policies = self.policies.read(&self.objects.reader().await?, &self.component).await?;
        self.policies.measure(&policies, &self.component)
    }

    /// Reloads the signing key. The key and its ID are in two files, so only a signal can say that both are ready.
    fn reload(&self, _: bool) -> Result<()> {
        self.signer.reload()
    }

    async fn reconnect(&self, location: Location) -> Result<()> {
        self.decisions.store.reconnect(location).await
    }
}
