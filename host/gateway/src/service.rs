//! The gateway's state, how it is built from its settings, and its background work.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use axum::Router;
use celln_authz::{Component, Decision, Dialect, Escaped, Kind, Operation};
use celln_authz_objects::Source;
use celln_authz_server::{
    Audit, Buffers, ErrorReply, Location, Server, Service, Tenant, TransportToken, TrustedKeys,
    Watched, endpoint, now,
};
use quick_cache::sync::Cache;

use crate::answers::Answers;
use crate::in_flight::CallsInFlight;
use crate::ledger::{BudgetId, Ledger, TurnRow};
use crate::metrics::Metrics;
use crate::provider::Providers;
use crate::quotas::{self, LoadedQuotas};
use crate::slots::Slots;
use crate::spending::Spending;
use crate::stops::KnownStops;
use crate::{Settings, refusals};

const SWEEP_EVERY: Duration = Duration::from_secs(5);

/// Serves until SIGTERM. `announce` is given the URL once requests can be sent.
///
/// # Errors
/// The configuration is invalid, the ledger cannot be opened, or the address is taken.
pub fn serve(
    config: &Path,
    component: &Component,
    announce: impl FnOnce(&str) -> Result<()>,
) -> Result<()> {
    celln_authz_server::run(config, async |settings: Settings| {
        let mut server = Server::new(&settings.server, component)?;
        let gateway = Arc::new(Gateway::new(settings, &mut server, component).await?);
        tokio::spawn(Arc::clone(&gateway).watch_fences());
        tokio::spawn(Arc::clone(&gateway).sweep());
        let endpoints = Router::new()
            .route("/internal/pin", endpoint!(server, POST, gateway.pin))
            .route("/internal/register", endpoint!(server, POST, gateway.register))
            .route("/internal/close", endpoint!(server, POST, gateway.close))
            .route("/v1/invoke", endpoint!(server, POST, gateway.invoke));
        server.serve(gateway, endpoints, announce).await
    })
}

pub struct Gateway {
    cluster_id: String,
    pub token: TransportToken,
    pub keys: TrustedKeys,
    pub component: Component,
    pub ledger: Ledger,
    pub objects: Source,
    readiness_namespaces: Vec<String>,
    pub require_key_annotations: bool,
    pub providers: Providers,
    pub buffers: Buffers,
    pub slots: Slots,
    pub quotas: Watched<LoadedQuotas>,
    pub stops: KnownStops,
    pub spending: Spending,
    pub in_flight: CallsInFlight,
    pub answers: Answers,
    /// The registered turns by decision digest, which are cached only when objects come from a folder. Only the route
    /// is read from these rows, and it never changes.
    pub registered: Cache<String, Arc<TurnRow>>,
    /// The namespace of each budget ID, so that an upload can be counted before its body is read.
    pub tenants: Cache<BudgetId, Tenant>,
    pub metrics: Metrics,
}

impl Gateway {
    async fn new(settings: Settings, server: &mut Server, component: &Component) -> Result<Self> {
        Ok(Self {
            token: TransportToken::watch(
                "registrationTokenFile",
                &settings.registration_token_file,
                &mut server.files,
            )?,
            keys: TrustedKeys::watch(&settings.trust, component, &mut server.files)?,
            objects: settings.objects.connect(Dialect::ContractV1).await?,
            providers: Providers::new(&settings, component, &mut server.files)?,
            buffers: Buffers::with_tenants(settings.server.max_buffered_bytes.count()),
            slots: Slots::new(&settings)?,
            quotas: quotas::watch(&settings.quotas, component, &mut server.files)?,
            // The ledger is opened after everything else that can fail, so that a bad configuration creates no store.
            ledger: settings
                .store
                .open(server, |location| Ledger::open(location, component.clone()))?,
            cluster_id: settings.cluster_id.0,
            component: component.clone(),
            readiness_namespaces: settings.readiness_namespaces,
            require_key_annotations: settings.require_key_annotations,
            stops: KnownStops::default(),
            spending: Spending::register(&mut server.registry),
            in_flight: CallsInFlight::default(),
            answers: Answers::default(),
            registered: Cache::new(8192),
            tenants: Cache::new(8192),
            metrics: Metrics::register(&mut server.registry),
        })
    }

    /// Verifies a credential, and returns its decision. The run is taken as it was signed, and each endpoint then
    /// compares it with the ledger and the live objects.
    pub fn verify(
        &self,
        credential: &str,
        decision: &str,
        operation: Operation,
        audit: &mut Audit,
    ) -> Result<Decision, ErrorReply> {
        let context = celln_authz::Context::as_signed(operation, &self.cluster_id, now());
        let permit = self
            .keys
            .verifier
            .verify(credential, decision, &context)
            .inspect_err(|_| audit.claimed(decision))
            .map_err(refusals::unverified)?;
        audit.verified(&permit.decision);
        Ok(permit.decision)
    }

    async fn watch_fences(self: Arc<Self>) {
        self.in_flight.watch(&self.ledger, &self.stops).await;
    }

    async fn sweep(self: Arc<Self>) {
        loop {
            self.answers.forget_expired(now());
            match self.ledger.sweep(now()).await {
                Ok(0) => {}
                Ok(calls) => tracing::warn!(event = "abandoned-calls", calls),
                Err(error) => {
                    tracing::error!(event = "cannot-sweep", cause = %Escaped(&error.to_string()))
                }
            }
            tokio::time::sleep(SWEEP_EVERY).await;
        }
    }
}

impl Service for Gateway {
    const MALFORMED: &str = "MODEL_REQUEST_MALFORMED";
    const UNAUTHORIZED: &str = "MODEL_AUTH_UNAUTHORIZED";
    const UNAVAILABLE: &str = "MODEL_GATEWAY_UNAVAILABLE";
    const MAX_BODY_BYTES: usize = 1 << 20;

    async fn ready(&self) -> Result<()> {
        self.ledger.ping().await?;
        self.objects
            .check_access(
                &[Kind::Namespace, Kind::ModelConnection, Kind::Secret, Kind::Agent],
                &self.readiness_namespaces,
            )
            .await
    }

    async fn measure(&self) -> Result<()> {
        let in_force = self.quotas.get();
        let lines = match &*in_force.quotas.book().quotas {
            [] => Vec::new(),
            _ => self.ledger.quota_lines(&in_force.quotas, now()).await?,
        };
        self.spending.show_quotas(lines);
        Ok(())
    }

    fn reload(&self, files_are_good: bool) -> Result<()> {
        self.metrics.count_reload(files_are_good);
        Ok(())
    }

    async fn reconnect(&self, location: Location) -> Result<()> {
        self.ledger.reconnect(location).await
    }
}
