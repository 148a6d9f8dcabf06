//! Background work that catches up after a crash. A record that cannot be read does not hold up the others.

use celln_authz_executor::Executor;

use crate::rows::OperationId;
use crate::{Admission, Backend, Error};

const PAGE: usize = 256;

impl<E: Executor> Admission<E> {
    /// Erases what is past its retention, and asks the executor about every operation that is not over.
    ///
    /// # Errors
    /// The journal or the executor is unavailable, or a record is corrupt. All the other records are still swept.
    pub async fn sweep(&self, now: i64) -> Result<(), Error> {
        let erased = self.erase_expired(now).await;
        self.catch_up(now).await.and(erased)
    }

    /// Asks the executor about each operation that is not over. It never hands one off.
    pub(crate) async fn catch_up(&self, now: i64) -> Result<(), Error> {
        // Celln answers only a call that has a permit, and admission never stores one.
        if matches!(self.backend, Backend::Celln(_)) {
            return Ok(());
        }
        let mut last = OperationId::new("");
        let mut result = Ok(());
        loop {
            let unconfirmed = format!(
                "SELECT operation_id FROM celln_authz_journal \
                 WHERE confirmed_at IS NULL AND operation_id > $1 ORDER BY operation_id LIMIT {PAGE}"
            );
            let entries: Vec<OperationId> =
                self.store.query(unconfirmed, vec![last.as_str().into()]).await?;
            if entries.is_empty() {
                return result;
            }
            // Asking this first means that an outage costs one timeout, and not one for each entry.
            self.describe().await?;
            for operation_id in entries {
                result = result.and(self.refresh_by_id(&operation_id, now).await);
                last = operation_id;
            }
        }
    }
}
