//! The prepare call, which stores an operation's material. It needs no permit and grants nothing.

use std::sync::atomic::{AtomicUsize, Ordering};

use celln_authz::{CLOCK_SKEW_SECONDS, MAX_ADMISSION_WINDOW_SECONDS, Prepared, sha256};
use celln_authz_executor::Executor;
use celln_authz_store::RowRequest;
use serde::Serialize;

use crate::front::Placement;
use crate::rows::{
    Identity, JournalEntry, MaterialRow, NamespaceUid, OperationId, OperationRow, Rows, RunUid,
    TurnId,
};
use crate::{Admission, Backend, Error, Phase};

/// The answer to a prepare call, which the start must repeat.
#[derive(Clone, Debug, Serialize)]
pub struct Enrolled {
    /// The operation ID.
    pub id: String,
    /// The executor or Celln node for which the operation was prepared.
    pub owner: String,
}

impl<E: Executor> Admission<E> {
    /// Stores an operation for a later start. `body` is `{operation, decision}`. Repeating the same body returns the
    /// first answer.
    ///
    /// # Errors
    /// The body is malformed, too large or at odds with its decision; the operation was prepared with other content;
    /// too many operations are waiting; Celln refuses the call; or the journal, the component or the back end is
    /// unavailable.
    pub async fn prepare(&self, body: &[u8], now: i64) -> Result<Enrolled, Error> {
        let prepared = self.component.check_prepared(body, &self.options.cluster_id)?;
        let mut operation = row(&prepared, now);
        let key = operation.key();
        let start_key = operation.identity.start_key();
        let request = RowRequest::default()
            .row::<OperationRow>(key.clone())
            .row::<JournalEntry>(start_key.clone());
        let read = move |rows: &mut Rows| {
            Ok::<_, Error>((
                rows.operations.get(&key).cloned(),
                rows.journal.get(&start_key).cloned(),
            ))
        };
        let (known, start) = self.store.transact(request, read).await?;
        if let Some(known) = known {
            return enrolled(&known, &operation);
        }

        let _slot = self.reserve_slot(&operation, now).await?;
        let parent = match start.filter(|_| operation.identity.is_turn()) {
            Some(parent) => Some(self.recorded(&parent.operation_id).await?.0),
            None => None,
        };
        let mut refusal = None;
        operation.owner = match (&self.backend, parent) {
            // A turn keeps its parent's owner even if the executor has changed. Its start then finds the parent lost.
            (Backend::Executor(_), Some(parent)) => parent.owner,
            (Backend::Executor(_), None) => self.describe().await?.owner,
            // Celln would refuse an erased operation. It has never seen this one, so nothing of it can run there.
            (Backend::Celln(_), parent) if prepared.is_erased => {
                refusal = Some(operation.admitted(now).never_run(Phase::Cancelled, None, now));
                parent.map_or_else(no_node, |parent| parent.owner)
            }
            (Backend::Celln(celln), parent) => match celln.prepare(body).await? {
                Placement::Bound(Enrolled { id, owner }) => {
                    operation.id = OperationId::new(id);
                    owner
                }
                Placement::Unsupported(reason) => {
                    refusal = Some(operation.admitted(now).never_run(Phase::Refused, reason, now));
                    parent.map_or_else(no_node, |parent| parent.owner)
                }
            },
        };
        let material = MaterialRow {
            id: operation.id.clone(),
            decision: prepared.decision_text,
            body: (!prepared.is_erased).then_some(prepared.body.text),
        };
        let store = move |rows: &mut Rows, operation: OperationRow| {
            if let Some(known) = rows.operations.get(&operation.key()) {
                return enrolled(known, &operation);
            }
            rows.materials.put(material);
            rows.operations.put(operation.clone());
            if let Some(refusal) =
                refusal.filter(|_| rows.journal.get(&operation.identity.key()).is_none())
            {
                rows.record(&operation, refusal);
            }
            enrolled(&operation, &operation)
        };
        let request = operation.row_request().row::<MaterialRow>(operation.key());
        self.store.transact(request, move |rows| store(rows, operation)).await
    }

    /// Reserves one of the `max_prepared` slots. An operation whose window has closed needs none, because the
    /// controller prepares it only to clean it up.
    async fn reserve_slot(
        &self,
        operation: &OperationRow,
        now: i64,
    ) -> Result<Option<PrepareSlot<'_>>, Error> {
        if operation.idle_since <= Some(now) {
            return Ok(None);
        }
        let others = self.preparing.fetch_add(1, Ordering::Relaxed);
        let slot = PrepareSlot(&self.preparing);
        let is_full = match self.options.max_prepared.checked_sub(others + 1) {
            Some(room) => {
                let past_room =
                    "SELECT id FROM celln_authz_operations WHERE idle_since > $1 LIMIT 1 OFFSET $2";
                let parameters = vec![now.into(), (room as i64).into()];
                !self.store.query::<OperationId>(past_room.into(), parameters).await?.is_empty()
            }
            None => true,
        };
        if is_full {
            Err(Error::full("too many operations are prepared and not started"))
        } else {
            Ok(Some(slot))
        }
    }
}

/// A reservation that counts an operation which is not in the store yet.
struct PrepareSlot<'a>(&'a AtomicUsize);

impl Drop for PrepareSlot<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Ordering::Relaxed);
    }
}

/// Returns the owner to record for an operation that no node of Celln has.
fn no_node() -> String {
    sha256("no node")
}

fn enrolled(known: &OperationRow, asked: &OperationRow) -> Result<Enrolled, Error> {
    // An erased body has no digest. The decision then says whether this is the same operation.
    let is_erased = known.body_digest.is_empty() || asked.body_digest.is_empty();
    let is_same = if is_erased {
        known.decision_digest == asked.decision_digest
    } else {
        known.body_digest == asked.body_digest
    };
    if !is_same {
        return Err(Error::conflict("this operation was prepared with other content"));
    }
    Ok(Enrolled { id: known.id.to_string(), owner: known.owner.clone() })
}

/// Builds the row for a prepared operation. The caller fills in the owner.
fn row(
    Prepared { id, body, decision, closure_hash, is_erased, .. }: &Prepared,
    now: i64,
) -> OperationRow {
    let parent = decision.parent.clone();
    OperationRow {
        id: OperationId::new(id),
        identity: Identity {
            cluster_id: decision.cluster_id.clone(),
            namespace_uid: NamespaceUid::new(&decision.run.namespace_uid),
            run_uid: RunUid::new(&decision.run.uid),
            turn_id: TurnId::new(
                parent.clone().and_then(|parent| parent.turn_id).unwrap_or_default(),
            ),
        },
        incarnation: parent.map(|parent| parent.incarnation),
        owner: String::new(),
        body_digest: if *is_erased { String::new() } else { body.digest.clone() },
        decision_digest: decision.digest.clone(),
        // The hash is unchecked text until a start has judged it, and a store cannot hold a NUL.
        closure_hash: closure_hash.replace('\0', ""),
        admission_deadline: decision.windows.admission_deadline,
        parent_deadline: decision.budget.parent_deadline,
        max_turns: decision.budget.max_turns,
        // Nothing is signed yet, so a window far in the future must not hold a slot until then.
        idle_since: Some(
            (decision.windows.admission_deadline + CLOCK_SKEW_SECONDS)
                .clamp(now, now + MAX_ADMISSION_WINDOW_SECONDS + 2 * CLOCK_SKEW_SECONDS),
        ),
        has_entry: 0,
    }
}
