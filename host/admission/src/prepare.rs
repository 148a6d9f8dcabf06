//! Prepare: storing an operation's material. It needs no permit, and grants nothing.

use std::sync::atomic::{AtomicUsize, Ordering};

use celln_authz::{CLOCK_SKEW_SECONDS, MAX_ADMISSION_WINDOW_SECONDS, Prepared, sha256};
use celln_authz_executor::Executor;
use celln_authz_store::RowRequest;
use serde::Serialize;

use crate::front::Placement;
use crate::rows::{Entry, Identity, MaterialRow, OperationRow, Rows};
use crate::{Admission, Backend, Error, Phase};

#[derive(Clone, Debug, Serialize)]
pub struct Enrolled {
    pub id: String,
    pub owner: String,
}

impl<E: Executor> Admission<E> {
    /// `body` is `{operation, decision}`. An equal repeat gets the first answer.
    pub async fn prepare(&self, body: &[u8], now: i64) -> Result<Enrolled, Error> {
        let prepared = self.component.check_prepared(body, &self.options.cluster_id)?;
        let mut operation = row(&prepared, now);
        let (key, start_key) = (operation.key(), operation.identity.start_key());
        let wanted =
            RowRequest::default().row::<OperationRow>(key.clone()).row::<Entry>(start_key.clone());
        let look = move |rows: &mut Rows| {
            Ok::<_, Error>((
                rows.operations.get(&key).cloned(),
                rows.journal.get(&start_key).cloned(),
            ))
        };
        let (known, start) = self.store.transact(wanted, look).await?;
        if let Some(known) = known {
            return enrolled(&known, &operation);
        }

        let _place = self.take_place(&operation, now).await?;
        let parent = match start.filter(|_| operation.identity.is_turn()) {
            Some(parent) => Some(self.recorded(&parent.operation_id).await?.0),
            None => None,
        };
        let mut refusal = None;
        operation.owner = match (&self.backend, parent) {
            // Also after the executor has changed: the turn's start then finds its parent lost.
            (Backend::Executor(_), Some(parent)) => parent.owner,
            (Backend::Executor(_), None) => self.describe().await?.owner,
            // Celln would refuse it, and it has never seen this operation, so nothing of it can run there.
            (Backend::Celln(_), parent) if prepared.is_erased => {
                refusal = Some(operation.admitted(now).never_run(Phase::Cancelled, None, now));
                parent.map_or_else(no_node, |parent| parent.owner)
            }
            (Backend::Celln(celln), parent) => match celln.prepare(body).await? {
                Placement::Bound(Enrolled { id, owner }) => {
                    operation.id = id;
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
        let wanted = operation.wanted().row::<MaterialRow>(operation.key());
        self.store.transact(wanted, move |rows| store(rows, operation)).await
    }

    /// One whose window has closed takes none: the controller prepares it only to clean it up.
    async fn take_place(
        &self,
        operation: &OperationRow,
        now: i64,
    ) -> Result<Option<Place<'_>>, Error> {
        if operation.idle_since <= Some(now) {
            return Ok(None);
        }
        let (others, place) =
            (self.preparing.fetch_add(1, Ordering::Relaxed), Place(&self.preparing));
        let is_full = match self.options.max_prepared.checked_sub(others + 1) {
            Some(room) => {
                let past_room =
                    "SELECT id FROM celln_authz_operations WHERE idle_since > $1 LIMIT 1 OFFSET $2";
                let parameters = vec![now.into(), (room as i64).into()];
                !self.store.query::<String>(past_room.into(), parameters).await?.is_empty()
            }
            None => true,
        };
        if is_full {
            Err(Error::full("too many operations are prepared and not started"))
        } else {
            Ok(Some(place))
        }
    }
}

/// Counts an operation that is not in the store yet.
struct Place<'a>(&'a AtomicUsize);

impl Drop for Place<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Ordering::Relaxed);
    }
}

/// The owner of an operation that no node of Celln has.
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
    Ok(Enrolled { id: known.id.clone(), owner: known.owner.clone() })
}

/// With no owner yet.
fn row(
    Prepared { id, body, decision, closure_hash, is_erased, .. }: &Prepared,
    now: i64,
) -> OperationRow {
    let parent = decision.parent.clone();
    OperationRow {
        id: id.clone(),
        identity: Identity {
            cluster_id: decision.cluster_id.clone(),
            namespace_uid: decision.run.namespace_uid.clone(),
            run_uid: decision.run.uid.clone(),
            turn_id: parent.clone().and_then(|parent| parent.turn_id).unwrap_or_default(),
        },
        incarnation: parent.map(|parent| parent.incarnation),
        owner: String::new(),
        body_digest: if *is_erased { String::new() } else { body.digest.clone() },
        decision_digest: decision.digest.clone(),
        // It is anyone's text until a start has judged it, and a store cannot hold a NUL.
        closure_hash: closure_hash.replace('\0', ""),
        admission_deadline: decision.windows.admission_deadline,
        parent_deadline: decision.budget.parent_deadline,
        max_turns: decision.budget.max_turns,
        // Nothing is signed yet, so a window far in the future must not hold a place until then.
        idle_since: Some(
            (decision.windows.admission_deadline + CLOCK_SKEW_SECONDS)
                .clamp(now, now + MAX_ADMISSION_WINDOW_SECONDS + 2 * CLOCK_SKEW_SECONDS),
        ),
        has_entry: 0,
    }
}
