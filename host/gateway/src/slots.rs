//! How many calls may be in flight, in all and for one namespace. There is no queue.

use std::sync::Arc;

use anyhow::ensure;
use celln_authz_server::{ErrorReply, FairShare, Full, ServiceExt, Share, Tenant};
use prometheus_client::metrics::gauge::Gauge;

use crate::Settings;
use crate::service::Gateway;

/// The number of calls in flight up to which a namespace may use the reserved last slots.
const FEW_CALLS: usize = 2;

pub struct Slots {
    pool: Arc<FairShare>,
    max_for_namespace: usize,
}

pub struct Slot<'a> {
    _share: Share,
    gauge: &'a Gauge,
}

impl Slots {
    pub fn new(settings: &Settings) -> anyhow::Result<Self> {
        let max = settings.max_concurrent_calls.count();
        let max_for_namespace = settings
            .max_concurrent_calls_per_namespace
            .map_or((max * 3 / 4).max(1), |most| most.count());
        ensure!(
            max_for_namespace <= max,
            "`maxConcurrentCallsPerNamespace` is above `maxConcurrentCalls`"
        );
        Ok(Self { pool: FairShare::new(max, max / 64, FEW_CALLS), max_for_namespace })
    }

    pub fn take<'a>(&self, namespace: &Tenant, gauge: &'a Gauge) -> Result<Slot<'a>, ErrorReply> {
        let mut share = self.pool.share(namespace);
        share.grow(1, self.max_for_namespace).map_err(|full| match full {
            Full::ForEveryone => Gateway::unavailable(
                "too many calls are in flight",
                "`maxConcurrentCalls` is reached",
            ),
            Full::ForTenant => Gateway::unavailable(
                "too many of this namespace's calls are in flight",
                "the namespace has its share of `maxConcurrentCalls`",
            ),
        })?;
        gauge.inc();
        Ok(Slot { _share: share, gauge })
    }
}

impl Drop for Slot<'_> {
    fn drop(&mut self) {
        self.gauge.dec();
    }
}
