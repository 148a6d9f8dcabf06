//! Metrics of what teams spend. Tenants choose namespaces and models, so the number of series is bounded.

use std::collections::{BTreeMap, HashSet};
use std::sync::atomic::AtomicU64;
use std::sync::{Mutex, PoisonError};

use celln_authz::{Decision, Measure};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

use crate::ledger::{QuotaLine, Totals};

/// The most series that each metric may have.
const MAX_SERIES: usize = 1000;
/// The label for every namespace and model that is first seen after the limit is reached. No namespace has this name.
const OTHERS: &str = "(other)";

type Labels = [(&'static str, String); 2];

#[derive(Default)]
pub struct Spending {
    known: Mutex<HashSet<Labels>>,
    input: Family<Labels, Counter>,
    cached_input: Family<Labels, Counter>,
    output: Family<Labels, Counter>,
    cost: Family<Labels, Counter<f64, AtomicU64>>,
    quota_used: Family<Labels, Gauge<f64, AtomicU64>>,
}

impl Spending {
    pub fn register(registry: &mut Registry) -> Self {
        let spending = Self::default();
        registry.register(
            "input_tokens",
            "Input tokens that providers reported",
            spending.input.clone(),
        );
        registry.register(
            "cached_input_tokens",
            "The input tokens that came from a cache",
            spending.cached_input.clone(),
        );
        registry.register(
            "output_tokens",
            "Output tokens that providers reported",
            spending.output.clone(),
        );
        registry.register(
            "cost",
            "What calls were charged, in the currency of the prices",
            spending.cost.clone(),
        );
        registry.register(
            "quota_used_ratio",
            "The share of a quota's fullest limit that is spent or held",
            spending.quota_used.clone(),
        );
        spending
    }

    pub fn count(&self, Decision { run, route, .. }: &Decision, call: Totals) {
        let labels = |namespace: &str, model: &str| {
            [("namespace", namespace.into()), ("model", model.into())]
        };
        let mut own: Labels = labels(&run.namespace, &route.model);
        let mut known = self.known.lock().unwrap_or_else(PoisonError::into_inner);
        if !known.contains(&own) {
            if known.len() < MAX_SERIES {
                known.insert(own.clone());
            } else {
                own = labels(OTHERS, OTHERS);
            }
        }
        drop(known);
        self.input.get_or_create(&own).inc_by(call.input_tokens);
        self.cached_input.get_or_create(&own).inc_by(call.cached_input_tokens);
        self.output.get_or_create(&own).inc_by(call.output_tokens);
        self.cost.get_or_create(&own).inc_by(call.cost as f64 / 1e6);
    }

    /// Sets the gauge of the fullest pools. For a quota on each run, a namespace shows the fullest of its runs.
    pub fn show_quotas(&self, lines: Vec<QuotaLine>) {
        let mut shares = BTreeMap::<Labels, f64>::new();
        for QuotaLine { quota, namespace, state, .. } in lines {
            let share = |measure: Measure| {
                let used =
                    measure.of(state.tally.spent) as f64 + measure.of(state.tally.held) as f64;
                measure
                    .limit(quota.limits)
                    .map(|limit| if limit == 0 { 1.0 } else { used / limit as f64 })
            };
            let labels =
                [("quota", quota.name.clone()), ("namespace", namespace.unwrap_or_default())];
            let fullest = shares.entry(labels).or_default();
            *fullest = Measure::ALL.into_iter().filter_map(share).fold(*fullest, f64::max);
        }
        let mut shares = Vec::from_iter(shares);
        shares.sort_by(|(_, one), (_, other)| other.total_cmp(one));
        self.quota_used.clear();
        for (labels, share) in shares.into_iter().take(MAX_SERIES) {
            self.quota_used.get_or_create(&labels).set(share);
        }
    }
}
