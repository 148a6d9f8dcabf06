//! Where each quota stands, in each of its pools.

use std::collections::{BTreeMap, HashMap, HashSet};

use anyhow::Result;
use celln_authz::{Label, Quota, QuotaScope, QuotaState, Quotas};
use celln_authz_store::{Key, Row};

use crate::ledger::pools::{NAMESPACE, Pools, StoredTally};
use crate::ledger::rows::{PoolRow, RunRow};
use crate::ledger::{Ledger, RunUid};

/// The state of one quota in one of its pools.
pub struct QuotaLine {
    /// The quota that the line is about.
    pub quota: Quota,
    /// The pool's namespace. It is `None` for a shared pool, and for a quota under which nothing has been used yet.
    pub namespace: Option<String>,
    /// The run that the line is about, if the quota's `per` is `run`.
    pub run_uid: Option<RunUid>,
    /// What the pool has spent and holds, and when it resets.
    pub state: QuotaState,
}

impl Ledger {
    /// Returns a line for each shared pool, each namespace that has ever made a call, and each open run. A namespace is
    /// selected by the labels that it had at its latest call.
    ///
    /// # Errors
    /// The store is unavailable, a namespace's stored labels are damaged, or a call to the component fails.
    pub async fn quota_lines(&self, quotas: &Quotas, now: i64) -> Result<Vec<QuotaLine>> {
        let rows: Vec<PoolRow> = self.store.query(PoolRow::select(""), Vec::new()).await?;
        let pools: HashMap<Key, _> =
            rows.iter().map(|row| (PoolRow::key(&row.scope, &row.name), row.pool())).collect();
        let line = |quota: &Quota, namespace: Option<&str>, run: Option<&RunRow>| {
            let keys = Pools::new(
                namespace.unwrap_or_default(),
                (quota.per == QuotaScope::All).then_some(&*quota.name).into_iter(),
            );
            let accounts = keys
                .accounts(run.map_or_else(StoredTally::default, |run| run.tally), |key| {
                    pools.get(key).copied()
                });
            let state =
                self.component.quota_states(std::slice::from_ref(quota), &accounts, now)?.remove(0);
            let run_uid = run.map(|run| run.run_uid.clone());
            anyhow::Ok(QuotaLine {
                quota: quota.clone(),
                namespace: namespace.map(Into::into),
                run_uid,
                state,
            })
        };

        let mut open_runs = HashMap::<_, Vec<_>>::new();
        if quotas.book().quotas.iter().any(|entry| entry.quota.per == QuotaScope::Run) {
            let open = RunRow::select("WHERE deadline > $1 AND fenced_at IS NULL");
            for run in self.store.query::<RunRow>(open, vec![now.into()]).await? {
                open_runs.entry(run.namespace.clone()).or_default().push(run);
            }
        }
        let namespaces = Vec::from_iter(rows.iter().filter(|row| row.scope == NAMESPACE));
        let labels = namespaces.iter().map(|row| {
            let labels: BTreeMap<String, String> = serde_json::from_str(&row.labels)?;
            Ok(labels.into_iter().map(|(key, value)| Label { key, value }).collect())
        });
        let mut lines = Vec::new();
        for (row, selected) in
            namespaces.iter().zip(quotas.select(&labels.collect::<Result<Vec<_>>>()?)?)
        {
            for quota in &selected {
                match quota.per {
                    QuotaScope::Namespace => lines.push(line(quota, Some(&row.name), None)?),
                    QuotaScope::Run => {
                        for run in open_runs.get(&row.name).into_iter().flatten() {
                            lines.push(line(quota, Some(&row.name), Some(run))?);
                        }
                    }
                    QuotaScope::All => {}
                }
            }
        }
        let shown = HashSet::<_>::from_iter(lines.iter().map(|line| line.quota.name.clone()));
        for entry in quotas.book().quotas.iter().filter(|entry| !shown.contains(&entry.quota.name))
        {
            lines.push(line(&entry.quota, None, None)?);
        }
        lines.sort_by_cached_key(|line| {
            (line.quota.name.clone(), line.namespace.clone(), line.run_uid.clone())
        });
        Ok(lines)
    }
}
