//! Recording how a model call ended, and what it is charged.

use celln_authz::{Component, Quantities, Usage};
use celln_authz_store::Row;

use crate::ledger::outage::retry_during_outage;
use crate::ledger::pools::{Pools, StoredTally};
use crate::ledger::rows::{Allowance, ReservationRow, Rows, RunRow, State};
use crate::ledger::usage::{Totals, UsageRow};
use crate::ledger::{Error, Ledger, Reservation, TurnKey};

/// How long past its turn's deadline a call has to record its own outcome.
const GRACE_SECONDS: i64 = 60;
/// The largest number that an integer column holds.
const MAX_TOTAL: u64 = i64::MAX.unsigned_abs();

#[derive(Clone, Copy)]
pub struct Outcome {
    pub state: State,
    /// A word for operators, such as `accepted` or `timeout`.
    pub name: &'static str,
    /// What the provider reported.
    pub usage: Usage,
    pub provider_attempted: bool,
    /// Whether the provider turned the request down or never got it, so that it costs no tokens.
    pub did_no_work: bool,
}

impl Outcome {
    /// Returns the outcome of a call that the provider may have worked on, and whose usage is unknown.
    pub fn attempted(state: State, name: &'static str) -> Self {
        Self { state, name, usage: Usage::UNKNOWN, provider_attempted: true, did_no_work: false }
    }
}

impl Ledger {
    /// Records a call's outcome, and returns what the call adds to the bill. The call is already paid for, so the write
    /// is retried through an outage of up to 30 seconds. That is safe, because recording the same outcome twice counts
    /// once.
    pub(crate) async fn settle(
        &self,
        reservation: &Reservation,
        outcome: Outcome,
    ) -> Result<Totals, Error> {
        retry_during_outage(|| self.record(reservation.clone(), outcome)).await
    }

    /// Marks as uncertain up to 256 of the calls that a crash left in flight, and returns how many it marked.
    pub(crate) async fn sweep(&self, now: i64) -> Result<usize, Error> {
        let overdue =
            ReservationRow::select("WHERE state = 'in_flight' AND deadline <= $1 LIMIT 256");
        let abandoned = Outcome::attempted(State::Uncertain, "abandoned");
        let mut swept = 0;
        for row in
            self.store.query::<ReservationRow>(overdue, vec![(now - GRACE_SECONDS).into()]).await?
        {
            let run = self.store.query::<RunRow>(
                RunRow::select("WHERE budget_id = $1"),
                vec![row.budget_id.as_str().into()],
            );
            let run = run.await?.pop().ok_or(Error::NotRegistered)?;
            let reservation = Reservation {
                pools: Pools::new(&run.namespace, row.shared_pools.split_whitespace()),
                held_at: row.time(),
                price: None,
                output_tokens: row.reserved_tokens,
                deadline: row.deadline,
                turn: TurnKey { budget_id: row.budget_id, turn: row.turn_key },
                request_id: row.request_id,
            };
            match self.record(reservation, abandoned).await {
                Ok(_) => swept += 1,
                Err(Error::OtherOutcome) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(swept)
    }

    async fn record(&self, reservation: Reservation, outcome: Outcome) -> Result<Totals, Error> {
        let Reservation { turn, request_id, pools, held_at, .. } = &reservation;
        let request = turn
            .request_for_call(request_id)
            .row::<UsageRow>(UsageRow::key(&turn.budget_id, *held_at));
        let request = pools.add_rows(request.lock(turn.run_row()));
        let component = self.component.clone();
        self.store
            .transact(request, move |rows| settle(rows, &reservation, outcome, &component))
            .await
    }
}

fn settle(
    rows: &mut Rows,
    reservation: &Reservation,
    outcome: Outcome,
    component: &Component,
) -> Result<Totals, Error> {
    let key = &reservation.turn;
    let row = rows.reservations.get(&key.call_row(&reservation.request_id)).cloned();
    let (row, mut run) =
        row.zip(rows.runs.get(&key.run_row()).cloned()).ok_or(Error::NotRegistered)?;
    let observed_tokens = outcome.usage.output_tokens.map(|tokens| tokens.min(MAX_TOTAL));
    if row.state != State::InFlight {
        let is_same = (row.state, row.outcome.as_deref(), row.observed_tokens)
            == (outcome.state, Some(outcome.name), observed_tokens);
        return if is_same { Ok(row.totals()) } else { Err(Error::OtherOutcome) };
    }

    // The component is asked before anything is written, since what is written stays even after an error.
    let usage = if outcome.did_no_work { Usage::NOTHING } else { outcome.usage };
    let worst_case = Quantities {
        requests: 1,
        input_tokens: row.held_input_tokens,
        output_tokens: row.reserved_tokens,
        cost: row.cost,
    };
    let charge = component.price_usage(worst_case, reservation.price.as_ref(), usage)?;
    if let Some(held_at) = row.held_at {
        let accounts = component.settle_quotas(
            &reservation.pools.read(rows, run.tally),
            worst_case,
            charge,
            held_at,
        )?;
        run.tally = StoredTally(accounts.run);
        reservation.pools.write(rows, accounts, None);
    }
    if let Some(tokens) = observed_tokens {
        observe(&mut run.allowance, tokens, row.reserved_tokens);
        rows.turns.change(&key.turn_row(), |turn| {
            observe(&mut turn.allowance, tokens, row.reserved_tokens)
        });
    }
    let row = ReservationRow {
        state: outcome.state,
        outcome: Some(outcome.name.into()),
        observed_tokens,
        provider_attempted: outcome.provider_attempted.into(),
        cost: charge.cost,
        input_tokens: usage.input_tokens.map(|_| charge.input_tokens),
        cached_input_tokens: usage
            .cached_input_tokens
            .min(usage.input_tokens.unwrap_or(0))
            .min(MAX_TOTAL),
        did_no_work: outcome.did_no_work.into(),
        ..row
    };
    let totals = row.totals();
    rows.add_usage(&run, &row);
    rows.runs.put(run);
    rows.reservations.put(row);
    Ok(totals)
}

/// Adds a call's reported tokens to an allowance. Usage above the reservation was spent all the same, so it is charged,
/// even past a cap.
fn observe(allowance: &mut Allowance, tokens: u64, reserved: u64) {
    let add = |total: &mut u64, more: u64| *total = total.saturating_add(more).min(MAX_TOTAL);
    add(&mut allowance.reserved_tokens, tokens.saturating_sub(reserved));
    add(&mut allowance.observed_requests, 1);
    add(&mut allowance.observed_tokens, tokens);
}
