//! Formats quotas for the commands that show them.

use celln_authz::{Measure, Quota, QuotaScope};
use serde_json::{Value, json};

pub fn quota_json(quota: &Quota) -> Value {
    let limits = amounts_json(|measure| measure.limit(quota.limits));
    json!({"quota": quota.name, "per": quota.per.name(), "period": quota.period.map(|period| period.name()), "limits": limits})
}

/// Returns an amount as JSON. Money is a decimal string, so that no reader rounds it.
pub fn amount_json(measure: Measure, amount: u64) -> Value {
    if measure == Measure::Cost { measure.show(amount).into() } else { amount.into() }
}

pub fn amounts_json(amount: impl Fn(Measure) -> Option<u64>) -> Value {
    Measure::ALL
        .into_iter()
        .filter_map(|measure| Some((measure.name(), amount_json(measure, amount(measure)?))))
        .collect()
}

/// Says whose spending a quota adds up, and over what period.
pub fn describe_scope(quota: &Quota) -> String {
    let whose = match quota.per {
        QuotaScope::Run => "for each run",
        QuotaScope::Namespace => "for each namespace",
        QuotaScope::All => "for all its namespaces together",
    };
    quota.period.map_or(whose.into(), |period| format!("{whose}, each {}", period.name()))
}
