//! The model gateway. It holds the providers' keys, and lets no call through that the ledger has not
//! paid for.

mod answers;
mod connections;
mod control;
mod echo;
mod flights;
mod invoke;
mod live;
mod meters;
mod names;
mod origins;
mod precheck;
mod provider;
mod quotas;
mod refusals;
mod response;
mod retry;
mod slots;
mod spending;
mod stops;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use axum::Router;
use celln_authz::{Component, Decision, Dialect, Escaped, Kind, Operation};
use celln_authz_ledger::{Ledger, TurnRow};
use celln_authz_objects::Source;
use quick_cache::sync::Cache;

use crate::shell::{
    self, Audit, Buffers, Refusal, Service, Settings, Shell, Tenant, TransportToken, TrustedKeys,
    endpoint, now,
};
use answers::Answers;
use flights::Flights;
use meters::Meters;
use provider::Providers;
use quotas::QuotaFile;
pub use quotas::configured_quotas;
use slots::Slots;
use spending::Spending;
use stops::KnownStops;
pub use stops::STOP_DELAY;

const SWEEP_EVERY: Duration = Duration::from_secs(5);

/// Serves until SIGTERM. `announce` is given the URL once requests can be sent.
pub fn serve(
    config: &Path,
    component: &Component,
    announce: impl FnOnce(&str) -> Result<()>,
) -> Result<()> {
    shell::run(config, async |mut settings| {
        let mut shell = Shell::configure(&mut settings, component)?;
        let gateway = Arc::new(Gateway::configure(settings, &mut shell, component).await?);
        tokio::spawn(Arc::clone(&gateway).watch_fences());
        tokio::spawn(Arc::clone(&gateway).sweep());

        let endpoints = Router::new()
            .route("/internal/pin", endpoint!(shell, POST, gateway.pin))
            .route("/internal/register", endpoint!(shell, POST, gateway.register))
            .route("/internal/close", endpoint!(shell, POST, gateway.close))
            .route("/v1/invoke", endpoint!(shell, POST, gateway.invoke));
        shell.serve(gateway, endpoints, announce).await
    })
}

struct Gateway {
    cluster_id: String,
    token: TransportToken,
    keys: TrustedKeys,
    component: Component,
    ledger: Ledger,
    objects: Source,
    readiness_namespaces: Vec<String>,
    require_key_annotations: bool,
    providers: Providers,
    buffers: Buffers,
    slots: Slots,
    quotas: QuotaFile,
    stops: KnownStops,
    spending: Spending,
    flights: Flights,
    answers: Answers,
    /// By decision digest, and only with a folder of objects. Only the route is read from these, and
    /// that never changes.
    registered: Cache<String, Arc<TurnRow>>,
    /// The namespace of each budget ID, so that an upload can be counted before its body is read.
    tenants: Cache<String, Tenant>,
    meters: Meters,
}

impl Gateway {
    async fn configure(
        mut settings: Settings,
        shell: &mut Shell,
        component: &Component,
    ) -> Result<Self> {
        let cluster_id = settings.cluster_id()?;
        let token = TransportToken::configure(&mut settings, "registrationTokenFile")?;
        let keys = TrustedKeys::configure(&mut settings, component)?;
        let (store_key, store) = shell::store(&mut settings)?;
        let objects = shell::object_source(&mut settings, Dialect::ContractV1).await?;
        let readiness_namespaces = settings.optional("readinessNamespaces")?.unwrap_or_default();
        let require_key_annotations = settings.optional("requireKeyAnnotations")?.unwrap_or(true);
        let providers = Providers::configure(&mut settings, component)?;
        let buffers = Buffers::configure_with_tenants(&mut settings)?;
        let slots = Slots::configure(&mut settings)?;
        let quotas = QuotaFile::configure(&mut settings, component)?;
        // Nothing is created for a configuration that has a fault.
        settings.finish()?;
        Ok(Self {
            cluster_id,
            token,
            keys,
            component: component.clone(),
            ledger: Ledger::open(store, component.clone())
                .with_context(|| format!("`{store_key}`"))?,
            objects,
            readiness_namespaces,
            require_key_annotations,
            providers,
            buffers,
            slots,
            quotas,
            stops: KnownStops::default(),
            spending: Spending::register(&mut shell.registry),
            flights: Flights::default(),
            answers: Answers::default(),
            registered: Cache::new(8192),
            tenants: Cache::new(8192),
            meters: Meters::register(&mut shell.registry),
        })
    }

    /// The run is taken as signed. Each endpoint then compares it with the ledger and the live objects.
    fn verify(
        &self,
        credential: &str,
        decision: &str,
        operation: Operation,
        audit: &mut Audit,
    ) -> Result<Decision, Refusal> {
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
        self.flights.watch(&self.ledger, &self.stops).await;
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
        let in_force = self.quotas.in_force();
        let lines = match &*in_force.quotas.book.quotas {
            [] => Vec::new(),
            _ => self.ledger.quota_lines(&in_force.quotas, now()).await?,
        };
        self.spending.show_quotas(lines);
        Ok(())
    }

    fn reread_trust(&self) -> Result<()> {
        self.keys.refresh().and(self.token.refresh()).and(self.quotas.refresh())
    }

    fn reload(&self) -> Result<()> {
        let reloaded = self.reread_trust();
        self.meters.count_reload(reloaded.is_ok());
        reloaded
    }
}
