//! Each run's budget, with its turns and calls.

use anyhow::Result;
use celln_authz_store::Row;

use crate::ledger::Ledger;
use crate::ledger::rows::{ReservationRow, RunRow, TurnRow};

const PAGE: usize = 500;

pub struct RunReport {
    pub run: RunRow,
    pub turns: Vec<TurnRow>,
    /// Only for a run that was asked for by its UID.
    pub calls: Option<Vec<ReservationRow>>,
}

impl Ledger {
    /// Shows each run in turn, in the order of their budget IDs.
    pub async fn report(
        &self,
        run_uid: Option<&str>,
        mut show: impl FnMut(RunReport) -> Result<()>,
    ) -> Result<()> {
        let store = &self.store;
        let filter = if run_uid.is_some() { "AND run_uid = $2" } else { "" };
        let page = RunRow::select(&format!(
            "WHERE budget_id > $1 {filter} ORDER BY budget_id LIMIT {PAGE}"
        ));
        let mut last = String::new();
        loop {
            let parameters = [&*last].into_iter().chain(run_uid).map(Into::into).collect();
            let runs: Vec<RunRow> = store.query(page.clone(), parameters).await?;
            let Some(final_run) = runs.last() else { return Ok(()) };
            last.clone_from(&final_run.budget_id);
            for run in runs {
                let (of_run, id) =
                    ("WHERE budget_id = $1 ORDER BY turn_key", vec![run.budget_id.as_str().into()]);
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
