//! Keeps an entry in step with what the executor reports. Nothing here can launch anything.

use celln_authz::Reason;
use celln_authz_executor::{Executor, Name, Outcome, Report, State};
use celln_authz_store::{Key, RowRequest};
use serde_json::json;

use crate::rows::{JournalEntry, OperationId, OperationRow, ResultRow, Rows};
use crate::{Admission, Error, Phase, Status, ask};

/// How long another process's hand-off may take to reach the executor.
const HAND_OFF_SECONDS: i64 = 15;

impl<E: Executor> Admission<E> {
    pub(crate) async fn entry(&self, key: Key) -> Result<Option<JournalEntry>, Error> {
        self.store
            .transact(RowRequest::default().row::<JournalEntry>(key.clone()), move |rows| {
                Ok(rows.journal.get(&key).cloned())
            })
            .await
    }

    pub(crate) async fn refresh_by_id(&self, id: &OperationId, now: i64) -> Result<(), Error> {
        let (operation, _) = self.recorded(id).await?;
        let entry =
            self.entry(operation.identity.key()).await?.ok_or_else(|| Error::corrupt(id))?;
        self.refresh(&operation, &entry, now).await.map(drop)
    }

    /// Asks the executor about an operation, and records its report. For a fenced entry it sends a stop instead, so
    /// that a stop which a crash left unsent is still delivered.
    pub(crate) async fn refresh(
        &self,
        operation: &OperationRow,
        entry: &JournalEntry,
        now: i64,
    ) -> Result<Status, Error> {
        let name = entry.name(operation);
        let report = match entry {
            JournalEntry { confirmed_at: Some(_), .. } => {
                return self.change(operation.clone(), |entry, _| entry).await;
            }
            JournalEntry { fenced_at: Some(_), .. } => ask(self.executor()?.stop(&name)).await?,
            _ => ask(self.executor()?.report(&name)).await?,
        };
        let own = operation.clone();
        self.change(operation.clone(), move |entry, rows| apply(entry, report, &own, rows, now))
            .await
    }

    /// Changes an operation's entry under the run's lock. A confirmed entry is final, and is left as it is.
    pub(crate) async fn change(
        &self,
        operation: OperationRow,
        change: impl FnOnce(JournalEntry, &mut Rows) -> JournalEntry + Send + 'static,
    ) -> Result<Status, Error> {
        let request = operation.row_request();
        let change = move |rows: &mut Rows| {
            let entry = rows
                .journal
                .get(&operation.identity.key())
                .ok_or_else(|| Error::corrupt(&operation.id))?;
            if entry.confirmed_at.is_none() {
                let changed = change(entry.clone(), rows);
                rows.record(&operation, changed);
            }
            rows.status(&operation)
        };
        self.store.transact(request, change).await
    }
}

impl JournalEntry {
    pub fn name(&self, operation: &OperationRow) -> Name {
        Name {
            id: operation.id.to_string(),
            owner: operation.owner.clone(),
            parent: self.parent_id.as_ref().map(OperationId::to_string),
        }
    }
}

/// Returns the entry as it stands after the executor's report.
fn apply(
    mut entry: JournalEntry,
    report: Report,
    operation: &OperationRow,
    rows: &mut Rows,
    now: i64,
) -> JournalEntry {
    // Only the executor that took the work can say how it ended. Another can only say that it is gone.
    let is_owner = report.owner == operation.owner;
    if let Some(outcome) = report.outcome.filter(|_| is_owner) {
        record_outcome(&mut entry, outcome, rows);
    }
    let is_lost = match report.state {
        _ if !is_owner || (operation.is_parent() && now >= operation.parent_deadline) => true,
        State::Running => false,
        State::Unknown => now > entry.recorded_at + HAND_OFF_SECONDS,
        State::Gone => true,
    };
    entry.lost_at = entry.lost_at.or(is_lost.then_some(now));
    if entry.lost_at.is_some() {
        entry.progress = Phase::Uncertain;
    } else if report.state == State::Running {
        entry.progress = Phase::Running;
    }
    // The controller takes a cancelled parent for a failure, so only its own cleanup may end one.
    if report.state == State::Gone
        && (entry.fenced_at.is_some() || (is_owner && !operation.is_parent()))
    {
        entry.outcome.get_or_insert(Phase::Cancelled);
        entry.confirmed_at = Some(now);
    }
    entry
}

fn record_outcome(entry: &mut JournalEntry, outcome: Outcome, rows: &mut Rows) {
    let id = entry.operation_id.clone();
    let phase = if outcome.succeeded { Phase::Succeeded } else { Phase::Failed };
    let result = ResultRow {
        id: id.clone(),
        evidence: json!(outcome.evidence).to_string(),
        output: outcome.output.as_ref().map(|text| json!(text).to_string()),
    };
    match rows.results.get(&id.key()) {
        Some(first)
            if (entry.outcome, &first.evidence, &first.output)
                != (Some(phase), &result.evidence, &result.output) =>
        {
            tracing::error!(event = "outcome-conflict", id = id.as_str());
        }
        _ if entry.outcome.is_some() => {}
        _ if outcome.is_well_formed(entry.output_bytes, entry.identity.is_turn()) => {
            entry.outcome = Some(phase);
            rows.results.put(result);
        }
        _ => {
            tracing::error!(event = "outcome-malformed", id = id.as_str());
            entry.outcome = Some(Phase::Failed);
            entry.reason = Some(Reason::ProtocolUnsupported.name().into());
        }
    }
}
