//! Reading the ledger from outside the service. It creates and changes nothing.

use anyhow::Result;
use celln_authz_store::Location;

use crate::rows::{ReservationRow, Rows, RunRow, TurnRow};

const PAGE: usize = 500;

pub struct RunReport {
    pub run: RunRow,
    pub turns: Vec<TurnRow>,
    /// Only for a run that was asked for by its UID.
    pub calls: Option<Vec<ReservationRow>>,
}

/// Shows each run in turn, in the order of their budget IDs.
pub fn report(
    location: &Location,
    run_uid: Option<&str>,
    mut show: impl FnMut(RunReport) -> Result<()>,
) -> Result<()> {
    let mut store = location.reader::<Rows>()?;
    let filter = if run_uid.is_some() { "AND run_uid = $2" } else { "" };
    let mut last = String::new();
    loop {
        let parameters: Vec<_> = [&*last].into_iter().chain(run_uid).collect();
        let runs: Vec<RunRow> = store.select(
            &format!("budget_id > $1 {filter} ORDER BY budget_id LIMIT {PAGE}"),
            &parameters,
        )?;
        let Some(final_run) = runs.last() else { return Ok(()) };
        last.clone_from(&final_run.budget_id);
        for run in runs {
            let (of_run, id) = ("budget_id = $1 ORDER BY turn_key", [&*run.budget_id]);
            let turns = store.select(of_run, &id)?;
            let calls = run_uid.map(|_| store.select(of_run, &id)).transpose()?;
            show(RunReport { run, turns, calls })?;
        }
    }
}
