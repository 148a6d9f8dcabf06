//! The one transaction that decides which call may start an operation.

use celln_authz::{Component, EffectiveLimits};

use crate::rows::{JournalEntry, OperationRow, Rows};
use crate::{Error, ErrorKind, Phase};

/// The verdicts that are reached before the run's lock is taken. `claim` applies them under the lock, in the
/// contract's order.
pub struct StartVerdicts {
    /// Whether a turn belongs to the same run as its parent.
    pub same_run: Result<(), Error>,
    /// The limits for the work, or the reason why this host will not run it.
    pub limits: Result<EffectiveLimits, Error>,
}

/// Permission to hand an operation off once. Only the call that wrote the journal entry, and saw it commit, has one.
pub struct Claim {
    pub entry: JournalEntry,
    pub limits: EffectiveLimits,
}

/// Records the start of an operation. Returns `None` if the start was recorded before.
pub fn claim(
    rows: &mut Rows,
    operation: &OperationRow,
    verdicts: StartVerdicts,
    is_forwarded: bool,
    component: &Component,
    now: i64,
) -> Result<Option<Claim>, Error> {
    let identity = &operation.identity;
    // Reading the status fails if the record is corrupt, and such a record must not be started.
    rows.status(operation)?;
    match rows.journal.get(&identity.key()) {
        Some(entry) if entry.operation_id != operation.id => {
            return Err(Error::conflict("this run was started with another decision"));
        }
        Some(entry) if !entry.is_released() => return Ok(None),
        _ => {}
    }
    let parent = rows.journal.get(&identity.start_key()).filter(|_| identity.is_turn()).cloned();
    if parent.as_ref().is_some_and(is_over) {
        return Err(Error::context_lost("the turn's parent is closed, refused or lost"));
    }
    verdicts.same_run?;

    // The controller sends a start only once, so a refusal from here on is recorded for the read that follows.
    let turns = parent
        .as_ref()
        .map(|parent| take_turn(parent, operation, is_forwarded, component))
        .transpose();
    let (turns, limits) =
        turns.and_then(|turns| Ok((turns, verdicts.limits?))).inspect_err(|refusal| {
            if !refusal.is_outage() {
                rows.record(
                    operation,
                    operation.admitted(now).never_run(Phase::Refused, refusal.kind.reason(), now),
                );
            }
        })?;
    let entry = JournalEntry {
        parent_id: parent.map(|parent| parent.operation_id),
        output_bytes: limits.runtime.output_bytes,
        // After a crash, nobody can know whether a forward went out.
        progress: if is_forwarded { Phase::Uncertain } else { Phase::Admitted },
        ..operation.admitted(now)
    };
    if let Some(turns) = turns {
        rows.journal.change(&identity.start_key(), |parent| {
            parent.turns = turns;
            parent.active_turn = (!is_forwarded).then(|| operation.id.clone());
        });
    }
    rows.record(operation, entry.clone());
    Ok(Some(Claim { entry, limits }))
}

fn is_over(parent: &JournalEntry) -> bool {
    parent.lost_at.or(parent.fenced_at).or(parent.confirmed_at).is_some()
        || parent.is_released()
        || parent.outcome.is_some_and(|outcome| outcome != Phase::Succeeded)
}

/// Returns how many turns the run has had once this one is counted.
fn take_turn(
    parent: &JournalEntry,
    turn: &OperationRow,
    is_forwarded: bool,
    component: &Component,
) -> Result<i64, Error> {
    // In front of Celln, admission learns that work has ended only from a read, so Celln makes this check instead.
    if !is_forwarded && (parent.outcome.is_none() || parent.active_turn.is_some()) {
        return Err(Error::new(ErrorKind::Busy, "the parent has unfinished work"));
    }
    component.take_turn(turn.max_turns, parent.turns).map_err(|error| match error {
        celln_authz::Error::Refused(_) => Error::new(
            ErrorKind::NoTurnsLeft,
            format!("the run has had its {} turns", turn.max_turns),
        ),
        other => other.into(),
    })
}
