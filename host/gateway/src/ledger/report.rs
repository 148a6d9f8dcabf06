//! Each run's budget, with its turns and calls.

use anyhow::Result;
use celln_authz_store::Row;

use crate::ledger::rows::{ReservationRow, RunRow, TurnRow};
use crate::ledger::{BudgetId, Ledger, RunUid};

const PAGE: usize = 500;

/// What the ledger holds about one run.
pub struct RunReport {
    /// The run's own row.
    pub run: RunRow,
    /// The rows of the run's turns.
    pub turns: Vec<TurnRow>,
    /// The rows of the run's calls, which are read only if the run was asked for by its UID.
    pub calls: Option<Vec<ReservationRow>>,
}

impl Ledger {
    /// Calls `show` with each run in the order of their budget IDs, or only with the run that has this UID.
    ///
    /// # Errors
    /// The store is unavailable, or `show` fails.
    pub async fn report(
        &self,
        run_uid: Option<&RunUid>,
        mut show: impl FnMut(RunReport) -> Result<()>,
    ) -> Result<()> {
        let store = &self.store;
        let filter = if run_uid.is_some() { "AND run_uid = $2" } else { "" };
        let page = RunRow::select(&format!(
            "WHERE budget_id > $1 {filter} ORDER BY budget_id LIMIT {PAGE}"
        ));
        let mut last = BudgetId::new("");
        loop {
            let parameters = [last.as_str()]
                .into_iter()
                .chain(run_uid.map(RunUid::as_str))
                .map(Into::into)
                .collect();
            let runs: Vec<RunRow> = store.query(page.clone(), parameters).await?;
            let Some(final_run) = runs.last() else { return Ok(()) };
            last.clone_from(&final_run.budget_id);
            for run in runs {
                let of_run = "WHERE budget_id = $1 ORDER BY turn_key";
                let id = vec![run.budget_id.as_str().into()];
                let turns = store.query(TurnRow::select(of_run), id.clone()).await?;
                let calls = match run_uid {
                    Some(_) => Some(store.query(ReservationRow::select(of_run), id).await?),
                    None => None,
                };
                show(RunReport { run, turns, calls })?;
            }
        }
    }
}
