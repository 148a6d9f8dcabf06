//! An operation's status, with only the keys that upstream's controller accepts.

use celln_authz::Reason;
use celln_authz_executor::Evidence;
use serde::{Deserialize, Serialize};

use crate::Error;
use crate::rows::{Entry, OperationRow, Rows};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub enum Phase {
    Prepared,
    /// Only Celln reports this.
    Admitting,
    Admitted,
    Running,
    Cancelling,
    Uncertain,
    Succeeded,
    Failed,
    Refused,
    Cancelled,
}

/// Answer 200 if `cleanup_confirmed`, and else 202.
#[derive(Clone, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    pub id: String,
    pub owner: String,
    pub phase: Phase,
    /// Nothing of this operation runs or ever can.
    #[serde(default)]
    pub cleanup_confirmed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent_incarnation: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub turn_id: Option<String>,
    #[serde(flatten)]
    pub evidence: Evidence,
}

impl Rows {
    pub fn status(&self, operation: &OperationRow) -> Result<Status, Error> {
        let mut status = Status {
            id: operation.id.clone(),
            owner: operation.owner.clone(),
            phase: Phase::Prepared,
            cleanup_confirmed: false,
            output: None,
            parent_incarnation: operation.incarnation.clone(),
            turn_id: operation.identity.is_turn().then(|| operation.identity.turn_id.clone()),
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
        (status.phase, status.cleanup_confirmed) =
            (phase(entry, operation.is_parent()), entry.confirmed_at.is_some());
        let own_reason = if status.phase == Phase::Cancelling {
            Some("AUTH_CLEANUP_PENDING".into())
        } else {
            entry.reason.clone()
        };
        status.evidence.reason = own_reason.or(status.evidence.reason);
        Ok(status)
    }
}

/// A parent's outcome is only that of its initial task.
fn phase(entry: &Entry, is_parent: bool) -> Phase {
    match entry.outcome {
        // Celln's own final word.
        Some(outcome) if outcome == entry.progress => outcome,
        Some(Phase::Succeeded | Phase::Failed) if is_parent && entry.confirmed_at.is_some() => {
            Phase::Cancelled
        }
        _ if entry.fenced_at.is_some() && entry.confirmed_at.is_none() => Phase::Cancelling,
        Some(Phase::Succeeded) if is_parent => entry.progress,
        outcome => outcome.unwrap_or(entry.progress),
    }
}
