//! How many calls may be in flight, in all and for one namespace. There is no queue.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::ensure;
use prometheus_client::metrics::gauge::Gauge;

use super::Gateway;
use crate::shell::{Intake, Refusal, Settings};

pub struct Slots {
    max: usize,
    max_for_namespace: usize,
    taken: Mutex<Taken>,
}

#[derive(Default)]
struct Taken {
    total: usize,
    by_namespace: HashMap<String, usize>,
}

pub struct Slot<'a> {
    slots: &'a Slots,
    namespace: &'a str,
    gauge: &'a Gauge,
}

impl Slots {
    pub fn configure(settings: &mut Settings) -> anyhow::Result<Self> {
        let max = settings.positive("maxConcurrentCalls", 1024)?;
        let max_for_namespace =
            settings.positive("maxConcurrentCallsPerNamespace", (max * 3 / 4).max(1) as u32)?;
        ensure!(
            max_for_namespace <= max,
            "`maxConcurrentCallsPerNamespace` is above `maxConcurrentCalls`"
        );
        Ok(Self { max, max_for_namespace, taken: Mutex::default() })
    }

    pub fn take<'a>(&'a self, namespace: &'a str, gauge: &'a Gauge) -> Result<Slot<'a>, Refusal> {
        let mut taken = self.taken();
        if taken.total >= self.max {
            return Err(Gateway::unavailable(
                "too many calls are in flight",
                "`maxConcurrentCalls` is reached",
            ));
        }
        let own = taken.by_namespace.entry(namespace.into()).or_default();
        if *own >= self.max_for_namespace {
            return Err(Gateway::unavailable(
                "too many of this namespace's calls are in flight",
                "`maxConcurrentCallsPerNamespace` is reached",
            ));
        }
        *own += 1;
        taken.total += 1;
        gauge.inc();
        Ok(Slot { slots: self, namespace, gauge })
    }

    fn taken(&self) -> MutexGuard<'_, Taken> {
        self.taken.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Slot<'_> {
    fn drop(&mut self) {
        let mut taken = self.slots.taken();
        taken.total -= 1;
        match taken.by_namespace.get_mut(self.namespace) {
            Some(own) if *own > 1 => *own -= 1,
            _ => drop(taken.by_namespace.remove(self.namespace)),
        }
        self.gauge.dec();
    }
}
