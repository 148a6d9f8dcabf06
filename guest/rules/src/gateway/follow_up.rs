//! A follow-up turn beside its run's start.

use bumpalo::Bump;

use crate::api::{Check, Failure, Lifecycle, Operation, Reason};
use crate::decision::{Decision, FIXED_FOR_A_RUN};
use crate::field_error::{Checked, Verdict, between, equal};

pub fn check_follow_up(start: &[u8], turn: &[u8]) -> Result<(), Failure> {
    let arena = Bump::new();
    let ((start, start_json), (turn, turn_json)) =
        (Decision::parse(start, &arena)?, Decision::parse(turn, &arena)?);
    within(start.members(), turn.members())
        .and_then(|()| turn_json.value.check_same_in(start_json.value, &FIXED_FOR_A_RUN))
        .or_refuse(Check::FollowUp, Reason::ModelAuthForbidden)
}

/// D6 holds the turn's deadline within its parent's, which is fixed.
fn within(start: &Decision<'_>, turn: &Decision<'_>) -> Checked {
    equal("/start/lifecycle", start.lifecycle, Lifecycle::EnduringInitial.name())?;
    equal("/operation", turn.operation, Operation::Turn.name())?;
    let (cap, initial) = (turn.budget.turn_cap, start.budget.turn_cap);
    between("/budget/turnCap/requests", cap.requests, 1..=initial.requests)?;
    between("/budget/turnCap/outputTokens", cap.output_tokens, 1..=initial.output_tokens)
}
