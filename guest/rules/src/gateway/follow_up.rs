//! Compares the decision of a follow-up turn with the decision that started its run.

use bumpalo::Bump;

use crate::api::{Check, Failure, Lifecycle, Operation, Reason};
use crate::decision::{Decision, FIXED_FOR_A_RUN};
use crate::field_error::{Checked, Verdict, between, equal};

pub fn check_follow_up(start: &[u8], turn: &[u8]) -> Result<(), Failure> {
    let arena = Bump::new();
    let (start, start_json) = Decision::parse(start, &arena)?;
    let (turn, turn_json) = Decision::parse(turn, &arena)?;
    within(start.members(), turn.members())
        .and_then(|()| turn_json.value.check_same_in(start_json.value, &FIXED_FOR_A_RUN))
        .or_refuse(Check::FollowUp, Reason::ModelAuthForbidden)
}

/// Checks that `turn` is a turn of an enduring start, and that its turn cap is within the start's. The turn's deadline
/// needs no check here: `decision-turns` keeps it within the parent deadline, which a turn may not change.
fn within(start: &Decision<'_>, turn: &Decision<'_>) -> Checked {
    equal("/start/lifecycle", start.lifecycle, Lifecycle::EnduringInitial.name())?;
    equal("/operation", turn.operation, Operation::Turn.name())?;
    let cap = turn.budget.turn_cap;
    let initial = start.budget.turn_cap;
    between("/budget/turnCap/requests", cap.requests, 1..=initial.requests)?;
    between("/budget/turnCap/outputTokens", cap.output_tokens, 1..=initial.output_tokens)
}
