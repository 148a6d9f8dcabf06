//! What happens with no call: catching up after a crash, and erasing what is no longer needed. One
//! record that cannot be read holds up no other.

use celln_authz_executor::{Evidence, Executor};
use serde_json::json;

use crate::rows::{MaterialRow, Rows};
use crate::{Admission, Backend, Error};

const PAGE: usize = 256;

impl<E: Executor> Admission<E> {
    pub async fn sweep(&self, now: i64) -> Result<(), Error> {
        let erased = self.erase_idle(now - self.options.retention_seconds).await;
        match self.backend {
            Backend::Executor(_) => self.catch_up(now).await.and(erased),
            // Celln answers only to a permit, and none is ever stored.
            Backend::Celln(_) => erased,
        }
    }

    /// Asks about each operation that is not over. It never hands one off.
    async fn catch_up(&self, now: i64) -> Result<(), Error> {
        let (mut last, mut result) = (String::new(), Ok(()));
        loop {
            let unconfirmed = format!(
                "SELECT operation_id FROM celln_authz_journal WHERE confirmed_at IS NULL AND operation_id > $1 ORDER BY operation_id LIMIT {PAGE}"
            );
            let entries: Vec<String> =
                self.store.query(unconfirmed, vec![last.as_str().into()]).await?;
            if entries.is_empty() {
                return result;
            }
            // So that an outage costs one wait, and not one for each entry.
            self.describe().await?;
            for operation_id in entries {
                result = result.and(self.refresh_by_id(&operation_id, now).await);
                last = operation_id;
            }
        }
    }

    async fn erase_idle(&self, before: i64) -> Result<(), Error> {
        let mut failures = Vec::new();
        loop {
            let idle = format!(
                "SELECT id FROM celln_authz_operations WHERE idle_since < $1 ORDER BY idle_since LIMIT {PAGE} OFFSET $2"
            );
            let due: Vec<String> =
                self.store.query(idle, vec![before.into(), (failures.len() as i64).into()]).await?;
            if due.is_empty() {
                return failures.pop().map_or(Ok(()), Err);
            }
            for id in due {
                failures.extend(self.erase(&id, before).await.err());
            }
        }
    }

    /// What stays still answers every call, and still bars a replay.
    async fn erase(&self, id: &str, idle_before: i64) -> Result<(), Error> {
        let (operation, _) = self.recorded(id).await?;
        let (key, wanted) =
            (operation.key(), operation.wanted().row::<MaterialRow>(operation.key()));
        let erase =
            move |rows: &mut Rows| {
                if rows
                    .operations
                    .get(&key)
                    .and_then(|row| row.idle_since)
                    .is_some_and(|since| since < idle_before)
                {
                    rows.materials.change(&key, |material| material.body = None);
                    rows.results.change(&key, |result| {
                        let small = serde_json::from_str(&result.evidence).map(|evidence| {
                            Evidence { execution: None, substrate: None, ..evidence }
                        });
                        (result.output, result.evidence) =
                            (None, small.map_or(String::new(), |small| json!(small).to_string()));
                    });
                    rows.operations.change(&key, |row| row.idle_since = None);
                }
                Ok(())
            };
        self.store.transact(wanted, erase).await
    }
}
