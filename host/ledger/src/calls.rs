//! Reserving for a model call, and recording how it ended.

use std::time::{Duration, Instant};

use celln_authz::{Amount, Component};
use celln_authz_store::{Key, Row, Wanted};

use crate::rows::{Allowance, ReservationRow, Rows, State};
use crate::standing::{Duplicate, Standing, Verdict};
use crate::{Error, Ledger, TurnKey};

/// How long past its turn's deadline a call has to record its own outcome.
const GRACE_SECONDS: i64 = 60;
/// How long an outcome is offered to a store that is unavailable, and the pause between offers.
const SETTLE_TIME: Duration = Duration::from_secs(30);
const SETTLE_PAUSE: Duration = Duration::from_millis(100);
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
    Duplicate(Duplicate),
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

    /// The call is paid for, so this outlasts an outage of up to 30 seconds. That is safe because
    /// recording the same outcome twice counts once.
    pub async fn settle(&self, ticket: &Ticket, outcome: Outcome) -> Result<(), Error> {
        let started = Instant::now();
        loop {
            match self.record(ticket.turn.clone(), &ticket.request_id, outcome).await {
                Err(Error::Store(_)) if started.elapsed() < SETTLE_TIME => {
                    tokio::time::sleep(SETTLE_PAUSE).await
                }
                recorded => return recorded,
            }
        }
    }

    /// Marks as uncertain some of the calls that a crash left in flight, and says how many.
    pub async fn sweep(&self, now: i64) -> Result<usize, Error> {
        let overdue =
            ReservationRow::select("WHERE state = 'in_flight' AND deadline <= $1 LIMIT 256");
        let overdue =
            self.store.query::<ReservationRow>(overdue, vec![(now - GRACE_SECONDS).into()]);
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
        let key = turn.call_row(request_id);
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
    let standing = Standing::of(rows, &call.turn, &call.decision_digest, &call.request_id)?;
    let charge = match standing.judge(&call, component, now)? {
        Verdict::New(charge) => charge,
        Verdict::Duplicate(duplicate) => return Ok(Reserved::Duplicate(duplicate)),
    };
    let [run, turn] = standing.allowances();
    let Call { turn: key, request_id, request_digest, .. } = call;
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
    rows.reservations.put(row);
    Ok(Reserved::New(Ticket { turn: key, request_id, output_tokens, deadline: turn.deadline }))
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
    rows.reservations.put(ReservationRow {
        state: outcome.state,
        outcome: Some(outcome.name.into()),
        observed_tokens,
        provider_attempted,
        ..row
    });
    Ok(())
}

fn put_allowances(rows: &mut Rows, key: &TurnKey, [for_run, for_turn]: [Allowance; 2]) {
    rows.runs.change(&key.run_row(), |run| run.allowance = for_run);
    rows.turns.change(&key.turn_row(), |turn| turn.allowance = for_turn);
}

fn rows_of(turn: &TurnKey, request_id: &str) -> Wanted {
    turn.want_call(request_id).lock(turn.run_row())
}
