//! Checks that a later call about a run (a turn, a read or a cleanup) does not alter the run.

use bumpalo::Bump;

use super::material::{Body, EXECUTION, Material};
use crate::api::{Check, Failure, Lifecycle, Reason};
use crate::decision::{Decision, FIXED_FOR_A_RUN};
use crate::field_error::{Checked, FieldError, Verdict, at_most, equal};
use crate::json::Value;
use crate::objects::connection::DEFAULT_REQUEST_TOKENS;

pub fn check_turn(parent: &[u8], turn: &[u8]) -> Result<(), Failure> {
    let arena = Bump::new();
    let parent = Body::parse(parent, &arena)?;
    let turn = Body::parse(turn, &arena)?;
    let [start, own] = [&parent, &turn].map(|body| body.document.value.at("/decision"));
    let [start_cap, own_cap] = [&parent, &turn].map(|body| body.decision.members().budget.turn_cap);
    equal("/lifecycle", parent.decision.members().lifecycle, Lifecycle::EnduringInitial.name())
        .and_then(|()| own.check_same_in(start, &FIXED_FOR_A_RUN))
        .and_then(|()| at_most("/budget/turnCap/requests", own_cap.requests, start_cap.requests))
        .and_then(|()| {
            at_most("/budget/turnCap/outputTokens", own_cap.output_tokens, start_cap.output_tokens)
        })
        .map_err(|field_error| field_error.under("/decision"))
        .and_then(|()| {
            check_same_material(&turn.material, &parent.material)
                .map_err(|field_error| field_error.under(EXECUTION))
        })
        .or_refuse(Check::SameRun, Reason::RequestBindingMismatch)
}

fn check_same_material(own: &Material<'_>, parent: &Material<'_>) -> Checked {
    let tokens = |material: &Material<'_>| {
        material.request_tokens.unwrap_or(DEFAULT_REQUEST_TOKENS).to_string()
    };
    equal("/requestOutputTokens", &tokens(own), &tokens(parent))?;
    equal("/systemPrompt", own.persona, parent.persona).map_err(FieldError::without_values)?;
    own.json.check_same_in(parent.json, &["/runtimeLimits", "/tools"])
}

pub fn check_access(stored: &[u8], access: &[u8]) -> Result<(), Failure> {
    let arena = Bump::new();
    let lasting = |text| {
        Ok(Decision::parse(text, &arena)?.1.value.with(&arena, "operation", Value::Null).with(
            &arena,
            "windows",
            Value::Null,
        ))
    };
    lasting(access)?
        .check_same(lasting(stored)?)
        .or_refuse(Check::SameRun, Reason::RequestBindingMismatch)
}
