//! An operation's status, with only the keys that upstream's controller accepts.

use celln_authz::Reason;
use celln_authz_executor::Evidence;
use serde::{Deserialize, Serialize};

use crate::Error;
use crate::rows::{JournalEntry, OperationRow, Rows};

/// The stage that an operation has reached.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub enum Phase {
    /// The operation is stored and has not been started.
    Prepared,
    /// Celln is still admitting the operation. Only Celln reports this phase.
    Admitting,
    /// The operation has been handed off.
    Admitted,
    /// The work is running. A parent stays in this phase after its initial task.
    Running,
    /// The operation is fenced, and its teardown is not confirmed yet.
    Cancelling,
    /// The work is lost, or the result of its hand-off is unknown. It is never launched again.
    Uncertain,
    /// The work ended and succeeded.
    Succeeded,
    /// The work ended and did not succeed.
    Failed,
    /// The operation was refused, or was not started within its admission window.
    Refused,
    /// The operation was cleaned up before it had an outcome, or is a parent that has been torn down.
    Cancelled,
}

/// An operation's status. Over HTTP it is a 200 if `cleanup_confirmed` is set, and otherwise a 202.
#[derive(Clone, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    /// The operation ID.
    pub id: String,
    /// The executor or Celln node for which the operation was prepared.
    pub owner: String,
    /// The stage that the operation has reached.
    pub phase: Phase,
    /// Whether it is certain that nothing of this operation runs or ever can.
    #[serde(default)]
    pub cleanup_confirmed: bool,
    /// The work's output, until it is erased.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output: Option<String>,
    /// The incarnation of the parent, if the run is an enduring one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent_incarnation: Option<String>,
    /// The ID of the turn, if the operation is a follow-up turn.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub turn_id: Option<String>,
    /// The reason, the receipt and the back end's other evidence.
    #[serde(flatten)]
    pub evidence: Evidence,
}

impl Rows {
    pub fn status(&self, operation: &OperationRow) -> Result<Status, Error> {
        let mut status = Status {
            id: operation.id.to_string(),
            owner: operation.owner.clone(),
            phase: Phase::Prepared,
            cleanup_confirmed: false,
            output: None,
            parent_incarnation: operation.incarnation.clone(),
            turn_id: operation.identity.is_turn().then(|| operation.identity.turn_id.to_string()),
            evidence: Evidence::default(),
        };
        let Some(entry) = self.journal.get(&operation.identity.key()) else {
            let is_prepared_only =
                self.operations.get(&operation.key()).is_some_and(|row| row.has_entry == 0);
            return if is_prepared_only { Ok(status) } else { Err(Error::corrupt(&operation.id)) };
        };
        if entry.operation_id != operation.id {
            // The run's one start went to another incarnation, so this one never ran and never can.
            status.evidence.reason = Some(Reason::RequestBindingMismatch.name().into());
            return Ok(Status { phase: Phase::Refused, cleanup_confirmed: true, ..status });
        }
        if let Some(result) = self.results.get(&operation.key()) {
            let corrupt = |_| Error::corrupt(&operation.id);
            status.evidence = serde_json::from_str(&result.evidence).map_err(corrupt)?;
            status.output =
                result.output.as_deref().map(serde_json::from_str).transpose().map_err(corrupt)?;
        } else if entry.outcome == Some(Phase::Succeeded) {
            return Err(Error::corrupt(&operation.id));
        }
        status.phase = phase(entry, operation.is_parent());
        status.cleanup_confirmed = entry.confirmed_at.is_some();
        let own_reason = if status.phase == Phase::Cancelling {
            Some("AUTH_CLEANUP_PENDING".into())
        } else {
            entry.reason.clone()
        };
        status.evidence.reason = own_reason.or(status.evidence.reason);
        Ok(status)
    }
}

/// Returns the phase to report. A parent's outcome is only that of its initial task, so a success does not end it.
fn phase(entry: &JournalEntry, is_parent: bool) -> Phase {
    match entry.outcome {
        // Celln itself reported this final phase, so it is passed on unchanged.
        Some(outcome) if outcome == entry.progress => outcome,
        Some(Phase::Succeeded | Phase::Failed) if is_parent && entry.confirmed_at.is_some() => {
            Phase::Cancelled
        }
        _ if entry.fenced_at.is_some() && entry.confirmed_at.is_none() => Phase::Cancelling,
        Some(Phase::Succeeded) if is_parent => entry.progress,
        outcome => outcome.unwrap_or(entry.progress),
    }
}
