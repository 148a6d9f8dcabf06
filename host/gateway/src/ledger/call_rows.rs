//! The ledger's rows for one call, and whether they allow a reservation.

use celln_authz::{Charge, Component, Reason, Reservation};

use crate::ledger::rows::{Allowance, ReservationRow, Rows, TurnRow};
use crate::ledger::{Call, Error, Ledger, RequestId, TurnKey};

/// The most output tokens that any connection lets one request ask for.
pub const MAX_REQUEST_TOKENS: u64 = 4096;

/// The rows behind one call, at one moment.
pub struct CallRows {
    pub turn: TurnRow,
    run: Allowance,
    known: Option<ReservationRow>,
}

/// A request that was made before. The provider must not hear of it again.
pub struct Duplicate {
    pub row: ReservationRow,
    pub is_open: bool,
}

pub(crate) enum Verdict {
    New(Charge),
    Duplicate(Box<Duplicate>),
}

impl Ledger {
    /// Reads a call's rows without taking a lock or charging anything. The turn must have been registered with the
    /// decision that has this digest.
    pub(crate) async fn call_rows(
        &self,
        turn: TurnKey,
        decision_digest: String,
        request_id: RequestId,
    ) -> Result<CallRows, Error> {
        let request = turn.request_for_call(&request_id);
        self.store
            .transact(request, move |rows| CallRows::of(rows, &turn, &decision_digest, &request_id))
            .await
    }
}

impl CallRows {
    pub(crate) fn of(
        rows: &Rows,
        key: &TurnKey,
        decision_digest: &str,
        request_id: &RequestId,
    ) -> Result<Self, Error> {
        // The digest covers the cluster, the run and the route, which were checked at registration.
        let turn = rows.turns.get(&key.turn_row());
        let turn = turn.filter(|turn| turn.decision_digest.as_deref() == Some(decision_digest));
        Ok(Self {
            turn: turn.cloned().ok_or(Error::NotTheRegistered)?,
            run: rows.runs.get(&key.run_row()).ok_or(Error::NotRegistered)?.allowance,
            known: rows.reservations.get(&key.call_row(request_id)).cloned(),
        })
    }

    /// Returns the run's allowance and then the turn's.
    pub(crate) fn allowances(&self) -> [Allowance; 2] {
        [self.run, self.turn.allowance]
    }

    /// Returns whether the turn is open, with room for one more request of this size.
    pub fn has_room_for(&self, tokens: u64, now: i64) -> bool {
        let has_room = |allowance: &Allowance| {
            allowance.reserved_requests < allowance.cap_requests
                && allowance.cap_tokens.saturating_sub(allowance.reserved_tokens) >= tokens
        };
        self.check_open(now).is_ok() && self.allowances().iter().all(has_room)
    }

    /// Returns the duplicate or the refusal that reserving would have given when the rows were read. Allowance only
    /// shrinks, so such a refusal still holds.
    pub fn precheck(
        &self,
        call: &Call,
        component: &Component,
        now: i64,
    ) -> Result<Option<Duplicate>, Error> {
        Ok(match self.judge(call, component, now)? {
            Verdict::New(_) => None,
            Verdict::Duplicate(duplicate) => Some(*duplicate),
        })
    }

    pub(crate) fn judge(
        &self,
        call: &Call,
        component: &Component,
        now: i64,
    ) -> Result<Verdict, Error> {
        let [run, turn] = self.allowances();
        let charge = component.reserve(&Reservation {
            run_cap: run.cap(),
            turn_cap: turn.cap(),
            run_reserved: run.reserved(),
            turn_reserved: turn.reserved(),
            known_digest: self.known.as_ref().map(|known| known.request_digest.clone()),
            digest: call.request_digest.clone(),
            output_tokens: call.output_tokens,
        });
        let open = self.check_open(now);
        match (&self.known, charge) {
            (Some(row), Err(celln_authz::Error::Recovered)) => {
                Ok(Verdict::Duplicate(Duplicate { row: row.clone(), is_open: open.is_ok() }.into()))
            }
            (Some(_), charge) => Ok(Verdict::New(charge?)),
            (None, charge) => {
                open.and(charge.map(Verdict::New).map_err(|error| explain(error, run, turn)))
            }
        }
    }

    fn check_open(&self, now: i64) -> Result<(), Error> {
        match self.allowances() {
            both if both.iter().any(|allowance| allowance.fenced_at.is_some()) => {
                Err(Error::Closed)
            }
            both if both.iter().any(|allowance| now >= allowance.deadline) => {
                Err(Error::DeadlineReached)
            }
            _ => Ok(()),
        }
    }
}

/// Rewrites a refusal for a spent budget so that it shows the cap, and tells reserved tokens from observed ones.
fn explain(error: celln_authz::Error, run: Allowance, turn: Allowance) -> Error {
    let celln_authz::Error::Refused(
        refusal @ celln_authz::Refusal { reason: Reason::BudgetExhausted, .. },
    ) = &error
    else {
        return error.into();
    };
    let (name, allowance) =
        if refusal.path.starts_with("/runCap") { ("run", run) } else { ("turn", turn) };
    let Allowance {
        cap_requests,
        cap_tokens,
        reserved_requests,
        reserved_tokens,
        observed_tokens,
        ..
    } = allowance;
    Error::Exhausted(format!(
        "the {name}'s cap is {cap_requests} requests and {cap_tokens} output tokens; \
         reserved {reserved_requests} requests and {reserved_tokens} tokens; observed {observed_tokens} tokens"
    ))
}
