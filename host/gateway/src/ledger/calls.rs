//! Reserving for a model call.

use celln_authz::{Amount, Component, Price};

use crate::ledger::call_rows::{CallRows, Duplicate, Verdict};
use crate::ledger::pools::{Bill, Pools, StoredTally, hold};
use crate::ledger::rows::{Allowance, ReservationRow, Rows, State};
use crate::ledger::{Error, Ledger, RequestId, TurnKey};

pub struct Call {
    pub turn: TurnKey,
    pub decision_digest: String,
    pub request_id: RequestId,
    pub request_digest: String,
    pub output_tokens: i64,
}

pub enum Reserved {
    /// This request made the reservation, and the reservation has committed.
    New(Ticket, Box<Reservation>),
    Duplicate(Box<Duplicate>),
}

/// Permission to call the provider once. Only a committed reservation makes one, it cannot be copied, and sending the
/// call consumes it. So no code can make a call that was not paid for.
pub struct Ticket {
    deadline: i64,
}

impl Ticket {
    /// Uses the ticket up, and returns the time by which the call must end.
    pub fn redeem(self) -> i64 {
        self.deadline
    }
}

/// What was reserved for one call, which is needed again to record how the call ended.
#[derive(Clone)]
pub struct Reservation {
    pub(crate) turn: TurnKey,
    pub(crate) request_id: RequestId,
    pub(crate) pools: Pools,
    /// The time at which the call counts.
    pub(crate) held_at: i64,
    pub(crate) price: Option<Price>,
    pub output_tokens: u64,
    pub deadline: i64,
}

impl Ledger {
    /// Charges the run and its turn, and holds the call's worst case in its quotas, all in one transaction. The clock
    /// is read inside that transaction, so a call that waited past its deadline costs nothing.
    pub(crate) async fn reserve(
        &self,
        call: Call,
        bill: Bill,
        clock: fn() -> i64,
    ) -> Result<Reserved, Error> {
        let component = self.component.clone();
        let pools = bill.team.pools();
        let request =
            pools.add_rows(call.turn.request_for_call(&call.request_id).lock(call.turn.run_row()));
        self.store
            .transact(request, move |rows| reserve(rows, call, bill, pools, &component, clock()))
            .await
    }
}

fn reserve(
    rows: &mut Rows,
    call: Call,
    bill: Bill,
    pools: Pools,
    component: &Component,
    now: i64,
) -> Result<Reserved, Error> {
    let call_rows = CallRows::of(rows, &call.turn, &call.decision_digest, &call.request_id)?;
    let charge = match call_rows.judge(&call, component, now)? {
        Verdict::New(charge) => charge,
        Verdict::Duplicate(duplicate) => return Ok(Reserved::Duplicate(duplicate)),
    };
    let Call { turn: key, request_id, request_digest, output_tokens, .. } = call;
    let tally = rows.runs.get(&key.run_row()).ok_or(Error::NotRegistered)?.tally;
    let held = hold(&bill.team, &pools.read(rows, tally), bill.worst_case, component, now)?;

    let charged = |allowance: &mut Allowance, total: Amount| {
        allowance.reserved_requests = total.requests;
        allowance.reserved_tokens = total.output_tokens;
    };
    rows.runs.change(&key.run_row(), |run| {
        charged(&mut run.allowance, charge.run);
        run.tally = StoredTally(held.accounts.run);
    });
    rows.turns.change(&key.turn_row(), |turn| charged(&mut turn.allowance, charge.turn));
    pools.write(rows, held.accounts, Some(&bill.team));

    let output_tokens = output_tokens.unsigned_abs();
    let deadline = call_rows.turn.allowance.deadline;
    let (price, currency) = bill.price.unzip();
    rows.reservations.put(ReservationRow {
        budget_id: key.budget_id.clone(),
        turn_key: key.turn.clone(),
        request_id: request_id.clone(),
        request_digest,
        reserved_tokens: output_tokens,
        deadline,
        state: State::InFlight,
        outcome: None,
        observed_tokens: None,
        provider_attempted: 1,
        held_at: Some(held.at),
        held_input_tokens: bill.worst_case.input_tokens,
        shared_pools: pools.shared_names(),
        currency,
        cost: bill.worst_case.cost,
        input_tokens: None,
        cached_input_tokens: 0,
        did_no_work: 0,
    });
    Ok(Reserved::New(
        Ticket { deadline },
        Box::new(Reservation {
            turn: key,
            request_id,
            pools,
            held_at: held.at,
            price,
            output_tokens,
            deadline,
        }),
    ))
}
