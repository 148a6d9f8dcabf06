//! What happens with no call: catching up after a crash, and erasing what is no longer needed.

use celln_authz_executor::Executor;

use crate::rows::{Entry, MaterialRow, OperationRow, Rows};
use crate::{Admission, Error};

const PAGE: usize = 256;

impl<E: Executor> Admission<E> {
    pub async fn sweep(&self, now: i64) -> Result<(), Error> {
        let erased = self.erase(now - self.options.retention_seconds).await;
        self.catch_up(now).await.and(erased)
    }

    /// Asks about each operation that is not over. It never hands one off.
    async fn catch_up(&self, now: i64) -> Result<(), Error> {
        let (mut last, mut result) = (String::new(), Ok(()));
        loop {
            let condition = format!(
                "confirmed_at IS NULL AND operation_id > $1 ORDER BY operation_id LIMIT {PAGE}"
            );
            let entries = self.store.select::<Entry>(condition, Some(last.clone())).await?;
            let Some(final_entry) = entries.last() else { return result };
            last.clone_from(&final_entry.operation_id);
            // So that an outage costs one wait, and not one for each entry.
            self.describe().await?;
            for entry in entries {
                result = result.and(self.refresh_by_id(&entry.operation_id, now).await);
            }
        }
    }

    /// What stays still answers every call, and still bars a replay.
    async fn erase(&self, idle_before: i64) -> Result<(), Error> {
        loop {
            let due = self
                .store
                .select::<OperationRow>(format!("idle_since < {idle_before} LIMIT {PAGE}"), None)
                .await?;
            if due.is_empty() {
                return Ok(());
            }
            for operation in due {
                let (key, wanted) =
                    (operation.key(), operation.wanted().row::<MaterialRow>(operation.key()));
                let erase = move |rows: &mut Rows| {
                    if rows
                        .operations
                        .get(&key)
                        .is_some_and(|row| row.idle_since == operation.idle_since)
                    {
                        rows.materials.change(key.clone(), |material| material.body = None);
                        rows.results.change(key.clone(), |result| result.output = None);
                        rows.operations.change(key, |row| row.idle_since = None);
                    }
                    Ok::<_, Error>(())
                };
                self.store.transact(wanted, erase).await?;
            }
        }
    }
}
