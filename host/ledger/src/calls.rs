//! Reserving for a model call, and recording how it ended.

use celln_authz::{Amount, Component, Reason, Reservation};
use celln_authz_store::{Key, Wanted};

use crate::rows::{Allowance, ReservationRow, Rows, State};
use crate::{Error, Ledger, TurnKey};

/// How long past its turn's deadline a call has to record its own outcome.
const GRACE_SECONDS: i64 = 30;
/// The most that a store's integer holds.
const MAX_TOTAL: u64 = i64::MAX.unsigned_abs();

pub struct Call {
    pub turn: TurnKey,
    pub decision_digest: String,
    pub request_id: String,
    pub request_digest: String,
    pub output_tokens: i64,
}

pub enum Reserved {
    /// This call made the reservation, and saw it commit.
    New(Ticket),
    /// It was made before. The provider must not hear of this call.
    Duplicate { row: ReservationRow, is_open: bool },
}

/// Leave to call the provider once. Only a committed reservation makes one.
pub struct Ticket {
    turn: TurnKey,
    request_id: String,
    pub output_tokens: u64,
    pub deadline: i64,
}

#[derive(Clone, Copy)]
pub struct Outcome {
    pub state: State,
    /// A word for operators, such as `accepted` or `timeout`.
    pub name: &'static str,
    pub observed_tokens: Option<u64>,
    pub provider_attempted: bool,
}

impl Ledger {
    /// The clock is read in the transaction, so a call that waited past its deadline costs nothing.
    pub async fn reserve(&self, call: Call, clock: fn() -> i64) -> Result<Reserved, Error> {
        let component = self.component.clone();
        self.store
            .transact(rows_of(&call.turn, &call.request_id), move |rows| {
                reserve(rows, call, &component, clock())
            })
            .await
    }

    /// Recording the same outcome twice counts once.
    pub async fn settle(&self, ticket: &Ticket, outcome: Outcome) -> Result<(), Error> {
        self.record(ticket.turn.clone(), &ticket.request_id, outcome).await
    }

    /// Marks as uncertain some of the calls that a crash left in flight, and says how many.
    pub async fn sweep(&self, now: i64) -> Result<usize, Error> {
        let condition =
            format!("state = 'in_flight' AND deadline <= {} LIMIT 256", now - GRACE_SECONDS);
        let overdue = self.store.select::<ReservationRow>(condition, None);
        let abandoned = Outcome {
            state: State::Uncertain,
            name: "abandoned",
            observed_tokens: None,
            provider_attempted: true,
        };
        let mut swept = 0;
        for row in overdue.await? {
            match self
                .record(
                    TurnKey { budget_id: row.budget_id, turn: row.turn_key },
                    &row.request_id,
                    abandoned,
                )
                .await
            {
                Ok(()) => swept += 1,
                Err(Error::OtherOutcome) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(swept)
    }

    async fn record(&self, turn: TurnKey, request_id: &str, outcome: Outcome) -> Result<(), Error> {
        let key = reservation_key(&turn, request_id);
        self.store
            .transact(rows_of(&turn, request_id), move |rows| settle(rows, &turn, key, outcome))
            .await
    }
}

fn reserve(
    rows: &mut Rows,
    call: Call,
    component: &Component,
    now: i64,
) -> Result<Reserved, Error> {
    let Call { turn: key, request_id, request_digest, .. } = call;
    let both @ [run, turn] = rows.allowances(&key).ok_or(Error::NotRegistered)?;
    // The digest covers the cluster, the run and the route, which were checked at registration.
    if rows
        .turns
        .get(&key.turn_row())
        .is_none_or(|turn| turn.decision_digest != Some(call.decision_digest))
    {
        return Err(Error::NotTheRegistered);
    }
    let known = rows.reservations.get(&reservation_key(&key, &request_id));
    let charge = component.reserve(&Reservation {
        run_cap: run.cap(),
        turn_cap: turn.cap(),
        run_reserved: run.reserved(),
        turn_reserved: turn.reserved(),
        known_digest: known.map(|known| known.request_digest.clone()),
        digest: request_digest.clone(),
        output_tokens: call.output_tokens,
    });
    let open = match both {
        _ if both.iter().any(|allowance| allowance.fenced_at.is_some()) => Err(Error::Closed),
        _ if both.iter().any(|allowance| now >= allowance.deadline) => Err(Error::DeadlineReached),
        _ => Ok(()),
    };
    let charge = match (known, charge) {
        (Some(row), Err(celln_authz::Error::Recovered)) => {
            return Ok(Reserved::Duplicate { row: row.clone(), is_open: open.is_ok() });
        }
        (Some(_), charge) => charge?,
        (None, charge) => open.and_then(|()| charge.map_err(|error| explain(error, run, turn)))?,
    };

    let output_tokens = call.output_tokens.unsigned_abs();
    let charged = |allowance, total: Amount| Allowance {
        reserved_requests: total.requests,
        reserved_tokens: total.output_tokens,
        ..allowance
    };
    put_allowances(rows, &key, [charged(run, charge.run), charged(turn, charge.turn)]);
    let row = ReservationRow {
        budget_id: key.budget_id.clone(),
        turn_key: key.turn.clone(),
        request_id: request_id.clone(),
        request_digest,
        reserved_tokens: output_tokens,
        deadline: turn.deadline,
        state: State::InFlight,
        outcome: None,
        observed_tokens: None,
        provider_attempted: 1,
    };
    rows.reservations.put(reservation_key(&key, &request_id), row);
    Ok(Reserved::New(Ticket { turn: key, request_id, output_tokens, deadline: turn.deadline }))
}

/// Tells money that is held from money that is spent.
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

fn settle(rows: &mut Rows, turn: &TurnKey, key: Key, outcome: Outcome) -> Result<(), Error> {
    let (row, both) = rows
        .reservations
        .get(&key)
        .cloned()
        .zip(rows.allowances(turn))
        .ok_or(Error::NotRegistered)?;
    let observed_tokens = outcome.observed_tokens.map(|tokens| tokens.min(MAX_TOTAL));
    if row.state != State::InFlight {
        let is_same = (row.state, row.outcome.as_deref(), row.observed_tokens)
            == (outcome.state, Some(outcome.name), observed_tokens);
        return if is_same { Ok(()) } else { Err(Error::OtherOutcome) };
    }
    if let Some(tokens) = observed_tokens {
        let add = |total: u64, more: u64| total.saturating_add(more).min(MAX_TOTAL);
        // Usage above the reservation was spent all the same, so it is charged, even past a cap.
        put_allowances(
            rows,
            turn,
            both.map(|allowance| Allowance {
                reserved_tokens: add(
                    allowance.reserved_tokens,
                    tokens.saturating_sub(row.reserved_tokens),
                ),
                observed_requests: allowance.observed_requests + 1,
                observed_tokens: add(allowance.observed_tokens, tokens),
                ..allowance
            }),
        );
    }
    let provider_attempted = outcome.provider_attempted.into();
    rows.reservations.put(
        key,
        ReservationRow {
            state: outcome.state,
            outcome: Some(outcome.name.into()),
            observed_tokens,
            provider_attempted,
            ..row
        },
    );
    Ok(())
}

fn put_allowances(rows: &mut Rows, key: &TurnKey, [for_run, for_turn]: [Allowance; 2]) {
    rows.runs.change(key.run_row(), |run| run.allowance = for_run);
    rows.turns.change(key.turn_row(), |turn| turn.allowance = for_turn);
}

fn rows_of(turn: &TurnKey, request_id: &str) -> Wanted {
    turn.want(Wanted::default())
        .row::<ReservationRow>(reservation_key(turn, request_id))
        .lock(turn.run_row())
}

fn reservation_key(turn: &TurnKey, request_id: &str) -> Key {
    vec![turn.budget_id.clone(), turn.turn.clone(), request_id.into()]
}
