//! Forwarding a read or a cleanup whose permit has been verified.

use celln_authz_executor::Executor;

use super::{Celln, PATIENCE, acknowledged};
use crate::rows::{Entry, OperationRow, Rows};
use crate::{Access, Admission, Error, ErrorKind, Phase, Status};

impl<E: Executor> Admission<E> {
    /// For an operation that was forwarded and is not final. `recorded` is its status in the journal.
    pub(crate) async fn forward_read(
        &self,
        celln: &Celln,
        access: &Access<'_>,
        operation: OperationRow,
        entry: &Entry,
        recorded: Status,
        now: i64,
    ) -> Result<Status, Error> {
        let told = celln.access("read", access, &operation).await;
        // Celln answers for a start that is still on its way as it does for one that it has lost.
        let has_arrived = told.as_ref().is_ok_and(|status| status.phase != Phase::Prepared);
        if entry.progress == Phase::Uncertain && !has_arrived {
            return Ok(recorded);
        }
        let status = told?;
        if status.cleanup_confirmed
            || (entry.progress != Phase::Running && entry.progress != status.phase)
        {
            let (own, told) = (operation.clone(), status.clone());
            self.change(operation, move |entry, rows| acknowledged(entry, &told, &own, rows, now))
                .await?;
        }
        Ok(status)
    }

    /// It is forwarded even if nothing ran, because Celln still holds what was prepared.
    pub(crate) async fn forward_cleanup(
        &self,
        celln: &Celln,
        access: &Access<'_>,
        operation: OperationRow,
        now: i64,
    ) -> Result<Status, Error> {
        let told = celln.access("cleanup", access, &operation).await;
        let wanted = operation.wanted();
        self.store.transact(wanted, move |rows| record_cleanup(told, &operation, rows, now)).await
    }
}

fn record_cleanup(
    told: Result<Status, Error>,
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
        match (&told, entry) {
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
        return told;
    }
    // Of a final entry, the fence says that Celln has had a cleanup and need not be reached again.
    let was_heard = entry.as_ref().is_some_and(|entry| entry.fenced_at.is_some());
    match told {
        // Work that was started before this front existed is known only to Celln.
        Ok(status) if !status.cleanup_confirmed => Ok(status),
        Err(error) if !was_heard && !is_unknown_there(&error) => Err(error),
        _ => {
            if entry.is_some() && !was_heard {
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
            self.post(call, body.into(), &[("execution", access.permit)], PATIENCE).await?;
        let status = answer.status_of(operation).filter(|_| answer.code.is_success());
        status.ok_or_else(|| answer.refusal())
    }
}
