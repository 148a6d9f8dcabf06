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

use crate::rows::{Entry, OperationRow, ResultRow, Rows};
use crate::{Enrolled, Error, MAX_ID_BYTES, Phase, Status};
pub use celln::Celln;

/// The controller waits 15 seconds for an answer.
const PATIENCE: Duration = Duration::from_secs(10);

/// What Celln made of a prepare call.
pub enum Placement {
    Bound(Enrolled),
    /// It does not support the work. The run must be prepared all the same, or it could not be deleted.
    Unsupported(Option<&'static str>),
}

impl Celln {
    /// The router binds the ID to this very body, so it is sent unchanged.
    pub(crate) async fn prepare(&self, body: &[u8]) -> Result<Placement, Error> {
        let answer = self.post("prepare", body.into(), &[], PATIENCE).await?;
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
        let answer = self.capabilities(PATIENCE).await?;
        let is_whole = answer.code.is_success() && answer.json().is_object();
        if is_whole { Ok(answer.json().clone()) } else { Err(answer.refusal()) }
    }
}

/// Notes that Celln has the operation. A final status is kept whole, since the router may forget it.
fn acknowledged(
    mut entry: Entry,
    status: &Status,
    operation: &OperationRow,
    rows: &mut Rows,
    now: i64,
) -> Entry {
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
    Entry { progress: status.phase, outcome: Some(status.phase), confirmed_at: Some(now), ..entry }
}
