//! The reservation rule. The host keeps the rows; this decides what to write to them.

use crate::api::{Amount, Charge, Check, Expectation, Failure, Reason, Reservation};
use crate::flaw::{Flaw, Verdict, at_least, equal, signed};

pub fn reserve(reservation: &Reservation) -> Result<Charge, Failure> {
    // A repeat was paid for already, so it is recovered even when the budget is spent.
    if let Some(known) = &reservation.known_digest {
        equal("/digest", &reservation.digest, known)
            .or_refuse(Check::RequestId, Reason::RequestIdConflict)?;
        return Err(Failure::Recovered);
    }
    at_least("/outputTokens", reservation.output_tokens, 0).or_blame("reservation")?;
    let tokens = reservation.output_tokens.unsigned_abs();
    Ok(Charge {
        run: charge("runCap", reservation.run_reserved, reservation.run_cap, tokens)?,
        turn: charge("turnCap", reservation.turn_reserved, reservation.turn_cap, tokens)?,
    })
}

fn charge(name: &str, reserved: Amount, cap: Amount, tokens: u64) -> Result<Amount, Failure> {
    let add = |member: &str, reserved: u64, more: u64, cap: u64| {
        reserved.checked_add(more).filter(|total| *total <= cap).ok_or_else(|| {
            let total = u128::from(reserved) + u128::from(more);
            Flaw::number(format_args!("/{name}/{member}"), Expectation::AtMost(signed(cap)), total)
                .refusal(Check::Allowance, Reason::BudgetExhausted)
        })
    };
    Ok(Amount {
        requests: add("requests", reserved.requests, 1, cap.requests)?,
        output_tokens: add("outputTokens", reserved.output_tokens, tokens, cap.output_tokens)?,
    })
}
