//! Erases an operation's task, persona and output. What stays still answers every call, and still bars a replay.

use std::sync::atomic::Ordering;

use celln_authz_executor::{Evidence, Executor};
use celln_authz_store::{Location, RowRequest, Store};
use futures_util::future::join_all;
use serde_json::json;

use crate::rows::{MaterialRow, OperationId, OperationRow, Rows};
use crate::{Admission, Error};

const PAGE: usize = 256;

/// What [`erase_run`] found.
pub struct Erased {
    /// How many starts and turns the journal has for the run.
    pub operations: usize,
    /// How many of them are not cleaned up yet. They may still report output, which is then kept for the usual time.
    pub unfinished: usize,
}

/// Erases one run now. It works on a journal that a running admission is using.
///
/// # Errors
/// The journal cannot be reached, or has not been created yet.
pub async fn erase_run(journal: Location, run_uid: &str) -> anyhow::Result<Erased> {
    let store = Store::<Rows>::open_existing(journal)?;
    let of_run = "SELECT id FROM celln_authz_operations WHERE run_uid = $1";
    let ids: Vec<OperationId> = store.query(of_run.into(), vec![run_uid.into()]).await?;
    // A record that cannot be read must not keep the text of the others.
    let erased = join_all(ids.iter().map(|id| erase(&store, id, None))).await;
    store.purge_log().await?;
    let unfinished = erased
        .into_iter()
        .map(|is_unfinished| is_unfinished.map(usize::from))
        .sum::<Result<_, _>>()?;
    Ok(Erased { operations: ids.len(), unfinished })
}

impl<E: Executor> Admission<E> {
    /// Erases every operation whose retention is over. A record that cannot be read does not hold up the others.
    pub(crate) async fn erase_expired(&self, now: i64) -> Result<(), Error> {
        let before = now.saturating_sub(self.options.retention_seconds);
        let idle = format!(
            "SELECT id FROM celln_authz_operations WHERE idle_since < $1 ORDER BY idle_since LIMIT {PAGE} OFFSET $2"
        );
        let mut errors = Vec::new();
        loop {
            let due: Vec<OperationId> = self
                .store
                .query(idle.clone(), vec![before.into(), (errors.len() as i64).into()])
                .await?;
            if due.is_empty() {
                break;
            }
            self.must_purge.store(true, Ordering::Relaxed);
            let erased = join_all(due.iter().map(|id| erase(&self.store, id, Some(before)))).await;
            errors.extend(erased.into_iter().filter_map(Result::err));
        }
        if self.must_purge.swap(false, Ordering::Relaxed) {
            self.store
                .purge_log()
                .await
                .inspect_err(|_| self.must_purge.store(true, Ordering::Relaxed))?;
        }
        errors.pop().map_or(Ok(()), Err)
    }
}

/// Erases an operation's text. If `idle_before` is given, the operation must have been idle since before then.
/// Returns whether the operation was started and is not yet cleaned up.
async fn erase(
    store: &Store<Rows>,
    id: &OperationId,
    idle_before: Option<i64>,
) -> Result<bool, Error> {
    let key = id.key();
    let own = key.clone();
    let find = move |rows: &mut Rows| Ok::<_, Error>(rows.operations.get(&own).cloned());
    let operation =
        store.transact(RowRequest::default().row::<OperationRow>(key.clone()), find).await?;
    let operation = operation.ok_or_else(|| Error::corrupt(id))?;

    let request = operation.row_request().row::<MaterialRow>(key.clone());
    let erase = move |rows: &mut Rows| {
        let idle_since = rows.operations.get(&key).and_then(|row| row.idle_since);
        let is_due = idle_since.zip(idle_before).is_some_and(|(since, before)| since < before);
        if is_due || idle_before.is_none() {
            rows.materials.change(&key, |material| material.body = None);
            rows.results.change(&key, |result| {
                let small = serde_json::from_str(&result.evidence).map(|evidence| Evidence {
                    execution: None,
                    substrate: None,
                    ..evidence
                });
                result.output = None;
                result.evidence = small.map_or(String::new(), |small| json!(small).to_string());
            });
        }
        if is_due {
            rows.operations.change(&key, |row| row.idle_since = None);
        }
        let entry = rows.journal.get(&operation.identity.key());
        Ok(entry.is_some_and(|entry| entry.confirmed_at.is_none()))
    };
    store.transact(request, erase).await
}
