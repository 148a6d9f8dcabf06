//! The rows behind quotas, and holding a call's worst case in them.

use std::sync::Arc;

use anyhow::Result;
use celln_authz::{
    Accounts, Component, Label, Measure, Price, Quantities, Quota, QuotaPool, QuotaScope, Reason,
    Tally,
};
use celln_authz_store::{Cell, Cells, Column, Columns, Key, RowRequest};

use crate::ledger::rows::{PoolRow, Rows};
use crate::ledger::{Error, show_time};

pub(crate) const NAMESPACE: &str = "namespace";
pub(crate) const SHARED: &str = "all";

/// A namespace, and the quotas that select it.
pub struct Team {
    pub namespace: String,
    /// The namespace's labels as a JSON object. They are stored so that a report needs no access to the cluster.
    labels: String,
    pub quotas: Vec<Quota>,
}

impl Team {
    pub fn new(namespace: String, labels: &[Label], quotas: Vec<Quota>) -> Self {
        let labels = labels.iter().map(|label| (label.key.clone(), label.value.clone().into()));
        Self { namespace, labels: serde_json::Value::Object(labels.collect()).to_string(), quotas }
    }

    pub(crate) fn pools(&self) -> Pools {
        let shared = self.quotas.iter().filter(|quota| quota.per == QuotaScope::All);
        Pools::new(&self.namespace, shared.map(|quota| &*quota.name))
    }
}

/// Who pays for a call, and the most that it can use.
#[derive(Clone)]
pub struct Bill {
    pub team: Arc<Team>,
    /// The model's price and its currency. A call keeps the price at which it was held.
    pub price: Option<(Price, String)>,
    pub worst_case: Quantities,
}

/// The pools that a call counts in: its namespace's, and one for each shared quota.
#[derive(Clone)]
pub(crate) struct Pools {
    namespace: String,
    shared: Vec<String>,
}

impl Pools {
    pub fn new<'a>(namespace: &'a str, shared: impl Iterator<Item = &'a str>) -> Self {
        Self { namespace: namespace.into(), shared: shared.map(Into::into).collect() }
    }

    /// Returns the shared pools' names with spaces between them. A quota's name never holds a space.
    pub fn shared_names(&self) -> String {
        self.shared.join(" ")
    }

    /// Returns the scope and name of each pool, starting with the namespace's.
    fn names(&self) -> impl Iterator<Item = (&'static str, &str)> {
        let shared = self.shared.iter().map(|name| (SHARED, name.as_str()));
        [(NAMESPACE, self.namespace.as_str())].into_iter().chain(shared)
    }

    /// Adds each pool's row and lock to a request.
    pub fn add_rows(&self, request: RowRequest) -> RowRequest {
        let keys = self.names().map(|(scope, name)| PoolRow::key(scope, name));
        keys.fold(request, |request, key| request.row::<PoolRow>(key.clone()).lock(key))
    }

    pub fn accounts(&self, run: StoredTally, pool: impl Fn(&Key) -> Option<QuotaPool>) -> Accounts {
        let pool = |scope: &str, name: &str| {
            pool(&PoolRow::key(scope, name)).unwrap_or_else(|| PoolRow::default().pool())
        };
        Accounts {
            run: run.0,
            namespace: pool(NAMESPACE, &self.namespace),
            shared: self.shared.iter().map(|name| pool(SHARED, name)).collect(),
        }
    }

    pub fn read(&self, rows: &Rows, run: StoredTally) -> Accounts {
        self.accounts(run, |key| rows.pools.get(key).map(PoolRow::pool))
    }

    /// Stores the accounts in the pools' rows. If a team is given, also updates the namespace's stored labels.
    pub fn write(&self, rows: &mut Rows, accounts: Accounts, team: Option<&Team>) {
        let pools = [accounts.namespace].into_iter().chain(accounts.shared);
        for ((scope, name), pool) in self.names().zip(pools) {
            let key = &PoolRow::key(scope, name);
            if rows.pools.get(key).is_none() {
                rows.pools.put(PoolRow {
                    scope: scope.into(),
                    name: name.into(),
                    ..PoolRow::default()
                });
            }
            rows.pools.change(key, |row| {
                let QuotaPool { latest, day, week, month } = pool;
                row.latest = latest;
                [row.day, row.week, row.month] = [day, week, month].map(StoredTally);
                if let Some(team) = team.filter(|_| row.scope == NAMESPACE) {
                    row.labels.clone_from(&team.labels);
                }
            });
        }
    }
}

impl PoolRow {
    pub(crate) fn key(scope: &str, name: &str) -> Key {
        vec![scope.into(), name.into()]
    }

    pub(crate) fn pool(&self) -> QuotaPool {
        QuotaPool { latest: self.latest, day: self.day.0, week: self.week.0, month: self.month.0 }
    }
}

/// Holds a worst case, or says which quota has no room for it.
pub(crate) fn hold(
    team: &Team,
    accounts: &Accounts,
    worst_case: Quantities,
    component: &Component,
    now: i64,
) -> Result<celln_authz::Hold, Error> {
    let refusal = match component.hold_quotas(&team.quotas, accounts, worst_case, now) {
        Err(celln_authz::Error::Refused(refusal)) if refusal.reason == Reason::BudgetExhausted => {
            refusal
        }
        other => return Ok(other?),
    };
    let states = component.quota_states(&team.quotas, accounts, now)?;
    let full = refused_quota(&refusal.path).and_then(|(index, member)| {
        let measure = Measure::ALL.into_iter().find(|measure| member.ends_with(measure.name()))?;
        Some((team.quotas.get(index)?, states.get(index)?, measure))
    });
    let Some((quota, state, measure)) = full else {
        return Err(Error::Exhausted(refusal.message()));
    };
    let [spent, held, asked] = [state.tally.spent, state.tally.held, worst_case]
        .map(|amounts| measure.show(measure.of(amounts)));
    let limit = measure.show(measure.limit(quota.limits).unwrap_or(0));
    let reset = state
        .resets_at
        .map_or("it lasts for the run".into(), |time| format!("it resets at {}", show_time(time)));
    Err(Error::Exhausted(format!(
        "quota `{}` limits {} to {limit}: {spent} spent and {held} held, and this needs {asked}; {reset}",
        quota.name,
        measure.name()
    )))
}

/// Returns the position of the quota that a refusal's path names, and the rest of the path.
pub fn refused_quota(path: &str) -> Option<(usize, &str)> {
    let (index, rest) = path.strip_prefix("/quotas/")?.split_once('/')?;
    Some((index.parse().ok()?, rest))
}

/// A tally that is stored as eight columns. Their names start with the field's, as in `day_spent_cost`, except that a
/// run's `tally` field adds no prefix.
#[derive(Clone, Copy, Debug, Default)]
pub struct StoredTally(pub Tally);

impl Columns for StoredTally {
    fn describe(field: &str, columns: &mut Vec<Column>) {
        let prefix = if field == "tally" { String::new() } else { format!("{field}_") };
        for part in ["spent", "held"] {
            for measure in ["requests", "input_tokens", "output_tokens", "cost"] {
                u64::describe(&format!("{prefix}{part}_{measure}"), columns);
            }
        }
    }

    fn read(cells: &mut Cells) -> Result<Self> {
        let mut part = || {
            let mut next = || u64::read(cells);
            anyhow::Ok(Quantities {
                requests: next()?,
                input_tokens: next()?,
                output_tokens: next()?,
                cost: next()?,
            })
        };
        Ok(Self(Tally { spent: part()?, held: part()? }))
    }

    fn write<'a>(&'a self, cells: &mut Vec<Cell<'a>>) {
        for Quantities { requests, input_tokens, output_tokens, cost } in
            [&self.0.spent, &self.0.held]
        {
            [requests, input_tokens, output_tokens, cost]
                .into_iter()
                .for_each(|amount| amount.write(cells));
        }
    }
}
