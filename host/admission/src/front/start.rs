//! Forwards a start to Celln, so that Celln takes it at most once.

use std::time::Duration;

use celln_authz::Escaped;
use celln_authz_executor::Executor;
use serde_json::json;
use tokio::time::{Instant, sleep};

use super::celln::{Answer, NoAnswer};
use super::{CELLN_TIMEOUT, Celln, acknowledged};
use crate::ErrorKind;
use crate::rows::{JournalEntry, OperationRow, Rows};
use crate::{Admission, Error, Phase, Start, Status};

/// The pause before each retry of a start that Celln did not take. Admission retries because the controller sends a
/// start only once.
const PAUSES: [Duration; 4] = [
    Duration::from_millis(50),
    Duration::from_millis(200),
    Duration::from_millis(500),
    Duration::from_secs(1),
];

enum Forwarded {
    Answered(Answer),
    /// Celln certainly did not take the start, so it may be sent again.
    NotTaken(Error),
    /// Celln may have taken the start, so it must not be sent again.
    Unknown(Error),
}

impl<E: Executor> Admission<E> {
    /// Forwards a start whose claim has been committed. `recorded` is its status after the claim, which is
    /// `Uncertain`.
    pub(crate) async fn forward_start(
        &self,
        celln: &Celln,
        start: &Start<'_>,
        operation: OperationRow,
        recorded: Status,
        now: i64,
    ) -> Result<Status, Error> {
        let unknown = |error: Error| {
            tracing::error!(event = "forward-unknown", id = recorded.id, cause = %Escaped(&error.to_string()));
            Ok(recorded.clone())
        };
        let answer = match celln.start(start).await {
            Forwarded::Answered(answer) => answer,
            Forwarded::Unknown(error) => return unknown(error),
            Forwarded::NotTaken(error) => {
                self.change(operation, move |entry, rows| released(entry, rows, now)).await?;
                return Err(error);
            }
        };
        let refusal = answer.refusal();
        match answer.status_of(&operation) {
            Some(status) => {
                let own = operation.clone();
                let reported = status.clone();
                self.change(operation, move |entry, rows| {
                    if reported.phase == Phase::Refused && reported.cleanup_confirmed {
                        give_turn_back(&entry, rows);
                    }
                    acknowledged(entry, &reported, &own, rows, now)
                })
                .await?;
                if answer.code.is_success() || refusal.cause.is_some() {
                    Ok(status)
                } else {
                    Err(refusal)
                }
            }
            None if refusal.cause.is_none() || answer.code.is_client_error() => {
                // Celln would answer a later read with AUTH_CONTEXT_LOST, so the refusal is recorded here.
                let reason = refusal.kind.reason();
                self.change(operation, move |entry, rows| {
                    give_turn_back(&entry, rows);
                    entry.never_run(Phase::Refused, reason, now)
                })
                .await?;
                Err(refusal)
            }
            None => unknown(refusal),
        }
    }
}

impl Celln {
    async fn start(&self, start: &Start<'_>) -> Forwarded {
        let body = json!({"id": start.id, "owner": start.owner}).to_string();
        let model = start.model_permit.map(|permit| ("model", permit));
        let permits =
            Vec::from_iter([("execution", start.execution_permit)].into_iter().chain(model));
        let deadline = Instant::now() + CELLN_TIMEOUT;
        let mut pauses = PAUSES.into_iter();
        loop {
            let error = match self
                .post("start", body.clone().into(), &permits, deadline - Instant::now())
                .await
            {
                Ok(answer) => match answer.refusal() {
                    refusal if refusal.kind.reason() == Some("AUTH_UNAVAILABLE") => {
                        let kind =
                            ErrorKind::Relayed { status: 503, reason: refusal.kind.reason() };
                        Error { kind, ..refusal }
                    }
                    _ => return Forwarded::Answered(answer),
                },
                Err(unsent @ NoAnswer::Unsent(_)) => unsent.into(),
                Err(unknown) => return Forwarded::Unknown(unknown.into()),
            };
            // A try with little time left would only end as unknown.
            match pauses
                .next()
                .filter(|pause| Instant::now() + *pause + CELLN_TIMEOUT / 2 < deadline)
            {
                Some(pause) => sleep(pause).await,
                None => return Forwarded::NotTaken(error),
            }
        }
    }
}

/// Gives up the claim, so that the same start may be sent again unless it was cleaned up meanwhile.
fn released(entry: JournalEntry, rows: &mut Rows, now: i64) -> JournalEntry {
    give_turn_back(&entry, rows);
    match entry.fenced_at {
        Some(_) => entry.never_run(Phase::Cancelled, None, now),
        None => JournalEntry { progress: Phase::Prepared, ..entry },
    }
}

fn give_turn_back(turn: &JournalEntry, rows: &mut Rows) {
    if turn.identity.is_turn() {
        rows.journal.change(&turn.identity.start_key(), |parent| parent.turns -= 1);
    }
}
