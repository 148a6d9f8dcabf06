//! Erases each run's tasks and persona when their retention is over. The rest of its record stays, because a
//! controller may read or clean up a run at any time.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use celln_authz::{Component, Decision, Escaped};
use celln_authz_server::{now, settings};
use celln_authz_store::{Error, Key, RowRequest, Store};
use futures_util::future::join_all;
use serde_json::Value;

use crate::Settings;
use crate::decisions::{DecisionRow, Decisions, Rows, RunUid, TurnId};
use crate::service::Resolver;

const SWEEP_EVERY: Duration = Duration::from_secs(5);
const PAGE: usize = 256;

celln_authz_store::columns! {
    struct RowId {
        cluster_id: String,
        run_uid: RunUid,
        turn_id: TurnId,
    }
}

/// Erases one run now, in the store that a resolver's configuration names, and returns how many starts and turns
/// the store has for it. It works while the resolver runs.
///
/// # Errors
/// The configuration is invalid, or the store cannot be reached or has not been migrated yet.
pub async fn erase_run(config: &Path, run_uid: &str) -> Result<usize> {
    let settings: Settings = settings::read(config)?;
    let store = Store::open_existing(settings.store.location()?)?;
    let decisions = Decisions { store, cluster_id: settings.cluster_id.0 };
    let of_run = "SELECT cluster_id, run_uid, turn_id FROM celln_authz_decisions \
                  WHERE cluster_id = $1 AND run_uid = $2";
    let rows: Vec<RowId> = decisions
        .store
        .query(of_run.into(), vec![decisions.cluster_id.as_str().into(), run_uid.into()])
        .await?;
    // A row that cannot be read must not keep the text of the others.
    let erased = join_all(rows.iter().map(|row| decisions.change(row, erase))).await;
    decisions.store.purge_log().await?;
    erased.into_iter().collect::<Result<()>>()?;
    Ok(rows.len())
}

pub async fn erase_when_due(resolver: Arc<Resolver>) {
    let decisions = &resolver.decisions;
    // An earlier process may have stopped between erasing and purging.
    let mut must_purge = true;
    loop {
        let before = now() - resolver.retention_seconds;
        let mut swept = decisions.sweep(before, &resolver.component, &mut must_purge).await;
        if must_purge {
            let purged = decisions.store.purge_log().await;
            must_purge = purged.is_err();
            swept = swept.and(purged.map_err(Into::into));
        }
        if let Err(error) = swept {
            tracing::error!(event = "cannot-sweep", cause = %Escaped(&format!("{error:#}")));
        }
        tokio::time::sleep(SWEEP_EVERY).await;
    }
}

/// Returns the time after which nothing of the run can start or go on. A turn's decision holds its parent's deadline
/// too.
pub fn last_deadline(Decision { budget, windows, .. }: &Decision) -> i64 {
    budget.parent_deadline.max(budget.turn_deadline).max(windows.admission_deadline)
}

impl Decisions {
    /// Starts the retention of a run and all its turns, unless an earlier cleanup has done so.
    pub async fn note_cleanup(&self, run_uid: &RunUid, now: i64) -> Result<()> {
        let start = RowId {
            cluster_id: self.cluster_id.clone(),
            run_uid: run_uid.clone(),
            turn_id: TurnId::new(""),
        };
        let note = move |row: &mut DecisionRow| Ok(*row.cleanup_at.get_or_insert(now));
        let first = self.change(&start, note).await?;
        // A turn that is stored from now on takes the time from the start's row.
        let all = "UPDATE celln_authz_decisions SET cleanup_at = $1, retained_from = $1 \
                   WHERE cluster_id = $2 AND run_uid = $3 AND retained_from <> $1";
        self.store
            .execute(
                all.into(),
                vec![first.into(), self.cluster_id.as_str().into(), run_uid.as_str().into()],
            )
            .await?;
        Ok(())
    }

    /// Erases the rows whose retention began before this time. A row that cannot be read does not hold up the others.
    async fn sweep(&self, before: i64, component: &Component, has_erased: &mut bool) -> Result<()> {
        let due = format!(
            "SELECT cluster_id, run_uid, turn_id FROM celln_authz_decisions \
             WHERE retained_from < $1 AND cluster_id = $2 ORDER BY retained_from LIMIT {PAGE} OFFSET $3"
        );
        let mut errors = Vec::new();
        loop {
            // A row from format version 1 has the time 0. It must be selected and given its real time even if
            // `before` is not positive.
            let parameters = vec![
                before.max(1).into(),
                self.cluster_id.as_str().into(),
                i64::try_from(errors.len())?.into(),
            ];
            let rows: Vec<RowId> = self.store.query(due.clone(), parameters).await?;
            if rows.is_empty() {
                return errors.pop().map_or(Ok(()), Err);
            }
            *has_erased = true;
            let changes = rows.iter().map(|row| {
                let component = component.clone();
                self.change(row, move |row| erase_if_due(row, before, &component))
            });
            errors.extend(join_all(changes).await.into_iter().filter_map(Result::err));
        }
    }

    async fn change<T: Send + 'static>(
        &self,
        RowId { run_uid, turn_id, .. }: &RowId,
        change: impl FnOnce(&mut DecisionRow) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let key: Key = self.key(run_uid, Some(turn_id));
        let request =
            RowRequest::default().row::<DecisionRow>(key.clone()).lock(self.key(run_uid, None));
        let apply = move |rows: &mut Rows| {
            let mut row = rows.decisions.get(&key).cloned().context("the decision has vanished")?;
            let result = change(&mut row)?;
            rows.decisions.put(row);
            anyhow::Ok(result)
        };
        let result = self.store.transact(request, move |rows| Ok::<_, Error>(apply(rows))).await?;
        result.with_context(|| format!("run {run_uid}"))
    }
}

fn erase_if_due(row: &mut DecisionRow, before: i64, component: &Component) -> Result<()> {
    if row.retained_from == Some(0) {
        row.retained_from = Some(last_deadline(&component.check_decision(&row.decision)?));
    }
    if row.retained_from.is_some_and(|since| since < before) { erase(row) } else { Ok(()) }
}

/// Removes a row's task and persona, and marks its operation as erased. Admission prepares such an operation, so that
/// it can be cleaned up, but never starts it.
fn erase(row: &mut DecisionRow) -> Result<()> {
    // The parser's message could quote the task.
    let mut operation: Value =
        row.operation.parse().ok().context("its stored operation is corrupt")?;
    let execution = operation.pointer_mut("/resolution/execution").and_then(Value::as_object_mut);
    let execution = execution.context("its stored operation is corrupt")?;
    for (name, value) in
        [("payload", Value::from("")), ("systemPrompt", "".into()), ("erased", true.into())]
    {
        execution.insert(name.into(), value);
    }
    row.operation = operation.to_string();
    row.retained_from = None;
    Ok(())
}
