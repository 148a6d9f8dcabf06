//! Admission in front of an unmodified Celln. The verification and the journal are those of the
//! executor path; this module forwards each call and records what Celln said.
//!
//! A forwarded start's entry is `Uncertain` until Celln has acknowledged it. It is `Prepared` again
//! only if Celln certainly did not take it.

mod access;
mod celln;
mod start;

use std::time::Duration;

use anyhow::anyhow;
use serde_json::{Value, json};

use crate::rows::{JournalEntry, OperationRow, ResultRow, Rows};
use crate::{Enrolled, Error, MAX_ID_BYTES, Phase, Status};
pub use celln::Celln;

/// How long a call to Celln may take. The controller waits only 15 seconds for admission's answer.
const CELLN_TIMEOUT: Duration = Duration::from_secs(10);

/// Celln's answer to a prepare call.
pub enum Placement {
    /// Celln has bound the operation to a node.
    Bound(Enrolled),
    /// Celln does not support the work, for this reason. The run must still be prepared, or it could not be deleted.
    Unsupported(Option<&'static str>),
}

impl Celln {
    /// Forwards a prepare call. Celln's router binds the ID to the exact body, so the body is sent unchanged.
    pub(crate) async fn prepare(&self, body: &[u8]) -> Result<Placement, Error> {
        let answer = self.post("prepare", body.into(), &[], CELLN_TIMEOUT).await?;
        if !answer.code.is_success() {
            let refusal = answer.refusal();
            return if refusal.kind.status() == 422 {
                Ok(Placement::Unsupported(refusal.kind.reason()))
            } else {
                Err(refusal)
            };
        }
        let name = |member| {
            let text = answer.json()[member].as_str();
            text.filter(|text: &&str| {
                (1..=MAX_ID_BYTES).contains(&text.len()) && !text.contains('\0')
            })
            .map(Into::into)
        };
        let enrolled = name("id").zip(name("owner")).map(|(id, owner)| Enrolled { id, owner });
        enrolled
            .map(Placement::Bound)
            .ok_or_else(|| Error::no_celln(anyhow!("its answer to a prepare is malformed")))
    }

    pub(crate) async fn relay_capabilities(&self) -> Result<Value, Error> {
        let answer = self.capabilities(CELLN_TIMEOUT).await?;
        let is_usable = answer.code.is_success() && answer.json().is_object();
        if is_usable { Ok(answer.json().clone()) } else { Err(answer.refusal()) }
    }
}

/// Records that Celln has the operation. A final status is stored in full, because Celln's router may forget it.
fn acknowledged(
    mut entry: JournalEntry,
    status: &Status,
    operation: &OperationRow,
    rows: &mut Rows,
    now: i64,
) -> JournalEntry {
    if !status.cleanup_confirmed {
        entry.progress =
            if status.phase == Phase::Running { Phase::Running } else { Phase::Admitted };
        return entry;
    }
    let result = ResultRow {
        id: operation.id.clone(),
        evidence: json!(status.evidence).to_string(),
        output: status.output.as_ref().map(|text| json!(text).to_string()),
    };
    rows.results.put(result);
    JournalEntry {
        progress: status.phase,
        outcome: Some(status.phase),
        confirmed_at: Some(now),
        ..entry
    }
}
