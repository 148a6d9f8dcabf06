//! Forwards a read or a cleanup whose permit has been verified.

use celln_authz_executor::Executor;

use super::{CELLN_TIMEOUT, Celln, acknowledged};
use crate::rows::{JournalEntry, OperationRow, Rows};
use crate::{Access, Admission, Error, ErrorKind, Phase, Status};

impl<E: Executor> Admission<E> {
    /// Reads from Celln an operation that was forwarded and is not final. `recorded` is its status in the journal.
    pub(crate) async fn forward_read(
        &self,
        celln: &Celln,
        access: &Access<'_>,
        operation: OperationRow,
        entry: &JournalEntry,
        recorded: Status,
        now: i64,
    ) -> Result<Status, Error> {
        let reported = celln.access("read", access, &operation).await;
        // Celln gives the same answer for a start that is still on its way as for one that it has lost.
        let has_arrived = reported.as_ref().is_ok_and(|status| status.phase != Phase::Prepared);
        if entry.progress == Phase::Uncertain && !has_arrived {
            return Ok(recorded);
        }
        let status = reported?;
        if status.cleanup_confirmed
            || (entry.progress != Phase::Running && entry.progress != status.phase)
        {
            let own = operation.clone();
            let reported = status.clone();
            self.change(operation, move |entry, rows| {
                acknowledged(entry, &reported, &own, rows, now)
            })
            .await?;
        }
        Ok(status)
    }

    /// Forwards a cleanup. It does so even if nothing ran, because Celln still holds what was prepared.
    pub(crate) async fn forward_cleanup(
        &self,
        celln: &Celln,
        access: &Access<'_>,
        operation: OperationRow,
        now: i64,
    ) -> Result<Status, Error> {
        let reported = celln.access("cleanup", access, &operation).await;
        let request = operation.row_request();
        self.store
            .transact(request, move |rows| record_cleanup(reported, &operation, rows, now))
            .await
    }
}

fn record_cleanup(
    reported: Result<Status, Error>,
    operation: &OperationRow,
    rows: &mut Rows,
    now: i64,
) -> Result<Status, Error> {
    let recorded = rows.status(operation)?;
    let entry = rows
        .journal
        .get(&operation.identity.key())
        .filter(|entry| entry.operation_id == operation.id)
        .cloned();
    let is_unknown_there = |error: &Error| {
        error.kind.status() == 404 || error.kind.reason() == ErrorKind::ContextLost.reason()
    };
    if !recorded.cleanup_confirmed {
        match (&reported, entry) {
            (Ok(status), Some(entry)) => {
                let entry = acknowledged(entry, status, operation, rows, now);
                rows.record(operation, entry);
            }
            // The controller will not ask again, so the time for keeping its prompt starts now.
            (Err(error), _) if is_unknown_there(error) => {
                rows.operations.change(&operation.key(), |row| row.idle_since = Some(now));
            }
            _ => {}
        }
        return reported;
    }
    // On a final entry, the fence records that Celln has received a cleanup and need not be reached again.
    let was_delivered = entry.as_ref().is_some_and(|entry| entry.fenced_at.is_some());
    match reported {
        // Only Celln knows of work that was started before admission was put in front of it.
        Ok(status) if !status.cleanup_confirmed => Ok(status),
        Err(error) if !was_delivered && !is_unknown_there(&error) => Err(error),
        _ => {
            if entry.is_some() && !was_delivered {
                rows.journal.change(&operation.identity.key(), |entry| entry.fenced_at = Some(now));
            }
            Ok(recorded)
        }
    }
}

impl Celln {
    async fn access(
        &self,
        call: &str,
        access: &Access<'_>,
        operation: &OperationRow,
    ) -> Result<Status, Error> {
        // The decision has been verified, so it is one JSON value.
        let body =
            format!(r#"{{"id":{},"decision":{}}}"#, serde_json::json!(access.id), access.decision);
        let answer =
            self.post(call, body.into(), &[("execution", access.permit)], CELLN_TIMEOUT).await?;
        let status = answer.status_of(operation).filter(|_| answer.code.is_success());
        status.ok_or_else(|| answer.refusal())
    }
}
