//! The runs that the ledger remembers: exporting them, and dropping the detail of old ones.

use anyhow::Result;
use celln_authz_store::Cell;

use crate::ledger::{Ledger, NamespaceUid, RunUid};

const PAGE: usize = 500;
/// The number of runs that are pruned in one transaction. An SQLite ledger takes no other write meanwhile.
const PRUNE_PAGE: usize = 100;
const STARTS: &str =
    "celln_authz_starts starts JOIN celln_authz_runs runs ON runs.budget_id = starts.budget_id";

celln_authz_store::columns! {
    struct Start {
        cluster_id: String,
        namespace_uid: NamespaceUid,
        run_uid: RunUid,
        value: String,
    }
}

/// What pruning dropped.
#[derive(Default)]
pub struct Pruned {
    /// The number of runs whose decision was dropped.
    pub runs: u64,
    /// The number of calls that were dropped.
    pub calls: u64,
}

impl Ledger {
    /// Calls `show` with the decision of each registered start that was issued at `since` or later.
    ///
    /// # Errors
    /// The store is unavailable, or `show` fails.
    pub async fn export(&self, since: i64, mut show: impl FnMut(&str) -> Result<()>) -> Result<()> {
        let mut page = Vec::new();
        loop {
            page =
                self.starts_after(page.last(), "decision", "started_at >= $4", since, PAGE).await?;
            if page.is_empty() {
                return Ok(());
            }
            page.iter().try_for_each(|start| show(&start.value))?;
        }
    }

    /// Drops the calls and the decision of each run that was closed, or reached its deadline, before this time.
    /// Such a run can reserve nothing, so forgetting its request IDs lets none be used again.
    ///
    /// # Errors
    /// The store is unavailable. Pruning again finishes the work.
    pub async fn prune(&self, before: i64, now: i64) -> Result<Pruned> {
        // Another replica's clock may be a little behind ours, and it would then take the run for open.
        let is_over = format!("(fenced_at < $4 OR (deadline < $4 AND deadline < {}))", now - 60);
        let is_finished = format!(
            "{is_over} AND NOT EXISTS (SELECT 1 FROM celln_authz_reservations calls WHERE calls.budget_id = runs.budget_id AND state = 'in_flight')"
        );
        let mut page = Vec::new();
        let mut pruned = Pruned::default();
        loop {
            page = self
                .starts_after(page.last(), "runs.budget_id", &is_finished, before, PRUNE_PAGE)
                .await?;
            if page.is_empty() {
                return Ok(pruned);
            }
            let marks = Vec::from_iter((1..=page.len()).map(|position| format!("${position}")));
            let calls = format!(
                "DELETE FROM celln_authz_reservations WHERE budget_id IN ({})",
                marks.join(", ")
            );
            let ids = page.iter().map(|start| Cell::from(&*start.value)).collect();
            pruned.calls += self.store.execute(calls, ids).await?;
            // The decision goes last, because it is what marks a run as still to be pruned.
            let is_listed = Vec::from_iter((0..page.len()).map(|row| {
                format!(
                    "(cluster_id = ${} AND namespace_uid = ${} AND run_uid = ${})",
                    3 * row + 1,
                    3 * row + 2,
                    3 * row + 3
                )
            }));
            let decisions = format!(
                "UPDATE celln_authz_starts SET decision = NULL WHERE {}",
                is_listed.join(" OR ")
            );
            pruned.runs +=
                self.store.execute(decisions, page.iter().flat_map(Start::key).collect()).await?;
        }
    }

    /// Returns the next page of the starts that still have their decision and meet a condition on the time `$4`.
    async fn starts_after(
        &self,
        last: Option<&Start>,
        value: &str,
        condition: &str,
        time: i64,
        limit: usize,
    ) -> Result<Vec<Start>> {
        let key = "cluster_id, namespace_uid, starts.run_uid";
        let sql = format!(
            "SELECT {key}, {value} FROM {STARTS} WHERE ({key}) > ($1, $2, $3) AND decision IS NOT NULL AND {condition} ORDER BY {key} LIMIT {limit}"
        );
        let after = last.map_or_else(|| [""; 3].map(Cell::from), Start::key);
        Ok(self.store.query(sql, after.into_iter().chain([time.into()]).collect()).await?)
    }
}

impl Start {
    fn key(&self) -> [Cell<'static>; 3] {
        [self.cluster_id.as_str(), self.namespace_uid.as_str(), self.run_uid.as_str()]
            .map(Cell::from)
    }
}
