//! Derives the decisions to read a run and to clean it up. They consult no policy, so they still work after a policy is
//! withdrawn.

use bumpalo::Bump;

use super::{Decision, MAX_ADMISSION_WINDOW};
use crate::api::{Failure, Operation, Windows};
use crate::field_error::{Verdict, one_of};

pub fn access_decision(decision: &[u8], operation: &str, now: i64) -> Result<String, Failure> {
    one_of("", operation, &[Operation::Read.name(), Operation::Cleanup.name()])
        .or_mistake("operation")?;
    let arena = Bump::new();
    let windows = Windows {
        issued_at: now,
        not_before: now,
        admission_deadline: now.saturating_add(MAX_ADMISSION_WINDOW),
    };
    let access =
        Decision { operation, windows, ..Decision::parse(decision, &arena)?.0.into_members() };
    access.check()?.members().to_json(&arena).canonical().or_mistake("now")
}
