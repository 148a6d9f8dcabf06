//! The webhook's state, and how it is built from its settings.

use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use axum::Router;
use celln_authz::{Component, Kind};
use celln_authz_objects::{Reader, Source, WatchedList};
use celln_authz_server::{Buffers, Outlined, Policies, Server, Service, endpoint};
use tokio::sync::Semaphore;
use tokio::task::block_in_place;

use crate::settings::{Mode, Settings};

/// Serves until SIGTERM. `announce` is given the URL once requests can be sent.
///
/// # Errors
/// The configuration is invalid, or the address is taken.
pub fn serve(
    config: &Path,
    component: &Component,
    announce: impl FnOnce(&str) -> Result<()>,
) -> Result<()> {
    celln_authz_server::run(config, async |settings: Settings| {
        let mut server = Server::new(&settings.server, component)?;
        let component = settings.dialect.apply(component);
        let objects = settings.objects.connect(component.dialect()).await?;
        let webhook = Arc::new(Webhook {
            mode: settings.mode,
            watched_policies: objects.watch(Kind::CellnExecutionPolicy),
            objects,
            component,
            policies: Policies::new(&mut server.registry),
            buffers: Buffers::new(settings.server.max_buffered_bytes.count()),
            processors: Semaphore::new(std::thread::available_parallelism()?.get()),
        });
        let endpoints =
            Router::new().route("/v1/validate", endpoint!(server, POST, webhook.validate));
        server.serve(webhook, endpoints, announce).await
    })
}

pub struct Webhook {
    pub mode: Mode,
    pub component: Component,
    pub objects: Source,
    pub policies: Policies,
    watched_policies: WatchedList,
    pub buffers: Buffers,
    processors: Semaphore,
}

impl Webhook {
    /// Returns the policies from the watch, which may be a moment old. If the watch has no list, it lists them
    /// itself.
    pub async fn recent_policies(&self, reader: &Reader<'_>) -> Result<Arc<Outlined>> {
        match self.watched_policies.get() {
            Some(list) => Ok(self.policies.outline(list, &self.component).await),
            None => self.policies.read(reader, &self.component).await,
        }
    }

    /// Runs slow work, at most one piece for each processor. Running more at once would only need more memory.
    pub async fn compute<T>(&self, work: impl FnOnce() -> T) -> T {
        let _processor = self.processors.acquire().await;
        block_in_place(work)
    }
}

impl Service for Webhook {
    /// The API server takes an object of 3 MiB, and a review of an update holds two.
    const MAX_BODY_BYTES: usize = 7 << 20;
    /// The API server adds `?timeout=` to every call.
    const IGNORES_QUERY: bool = true;

    async fn ready(&self) -> Result<()> {
        let kinds =
            Kind::ALL.into_iter().filter(|kind| ![Kind::Secret, Kind::AgentRunTurn].contains(kind));
        self.objects.check_access(&Vec::from_iter(kinds), &[]).await
    }

    async fn measure(&self) -> Result<()> {
        self.policies
            .measure(&*self.recent_policies(&self.objects.reader().await?).await?, &self.component)
    }
}
