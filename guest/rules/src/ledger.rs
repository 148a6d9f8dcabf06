//! Holds the rules for reserving a model call and for counting a turn. The host keeps the rows, and these rules decide
//! what to write to them.

use crate::api::{Amount, Charge, Check, Expectation, Failure, Reason, Reservation};
use crate::field_error::{FieldError, Verdict, at_least, at_most, equal, signed};

pub fn reserve(reservation: &Reservation) -> Result<Charge, Failure> {
    // A repeated request has already been paid for, so it is recovered even when the budget is spent.
    if let Some(known) = &reservation.known_digest {
        equal("/digest", &reservation.digest, known)
            .or_refuse(Check::RequestId, Reason::RequestIdConflict)?;
        return Err(Failure::Recovered);
    }
    at_least("/outputTokens", reservation.output_tokens, 0).or_mistake("reservation")?;
    let tokens = reservation.output_tokens.unsigned_abs();
    Ok(Charge {
        run: charge("runCap", reservation.run_reserved, reservation.run_cap, tokens)?,
        turn: charge("turnCap", reservation.turn_reserved, reservation.turn_cap, tokens)?,
    })
}

pub fn take_turn(max_turns: i64, turns: i64) -> Result<i64, Failure> {
    at_least("", turns, 0).or_mistake("turns")?;
    let next = turns.saturating_add(1);
    at_most("/maxTurns", next, max_turns).or_refuse(Check::Allowance, Reason::BudgetExhausted)?;
    Ok(next)
}

fn charge(name: &str, reserved: Amount, cap: Amount, tokens: u64) -> Result<Amount, Failure> {
    let add = |member: &str, reserved: u64, more: u64, cap: u64| {
        reserved.checked_add(more).filter(|total| *total <= cap).ok_or_else(|| {
            let total = u128::from(reserved) + u128::from(more);
            FieldError::number(
                format_args!("/{name}/{member}"),
                Expectation::AtMost(signed(cap)),
                total,
            )
            .refusal(Check::Allowance, Reason::BudgetExhausted)
        })
    };
    Ok(Amount {
        requests: add("requests", reserved.requests, 1, cap.requests)?,
        output_tokens: add("outputTokens", reserved.output_tokens, tokens, cap.output_tokens)?,
    })
}
