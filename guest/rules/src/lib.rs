//! Implements every rule of the Celln authorisation contract, with no I/O, clock or randomness.
//!
//! Each public function is one export of `wit/authz.wit`, which documents it. `docs/rules.md` lists the rules by name,
//! with their code and their tests. Shipped hosts never link this crate: they run it as the WebAssembly component.

#![deny(unsafe_code)]
#![deny(clippy::expect_used, clippy::indexing_slicing, clippy::panic, clippy::unwrap_used)]

mod admission;
mod compare;
mod credential;
mod decision;
mod digest;
mod field_error;
mod gateway;
mod json;
mod ledger;
mod limits;
mod objects;
mod pattern;
mod protocol;
mod quota;
mod recheck;
mod resolve;

pub use admission::{
    SignedDescriptors, check_access, check_closure_policy, check_prepared, check_start, check_turn,
    check_work,
};
pub use bindings::exports::celln::authz::rules as api;
pub use credential::{SIGNATURES_FOR_A_TABLE, Verifier, check_keys, inspect, signing_input};
pub use decision::{access_decision, check_decision, request_digest};
pub use gateway::{
    check_destination, check_follow_up, check_model_answer, check_model_request, check_route,
    pin_route,
};
pub use json::canonicalize;
pub use ledger::{reserve, take_turn};
pub use quota::{
    hold_quotas, price_usage, quota_states, read_quotas, select_quotas, settle_quotas, worst_case,
};
pub use recheck::recheck;
pub use resolve::{
    classify_origins, effective, outline_policy, relevant_policies, resolve, revalidate,
    survey_objects,
};

#[cfg(feature = "parsers")]
pub mod parsers {
    pub use crate::objects::duration::whole_seconds;
    pub use crate::objects::origin::{Origin, OriginPattern};
}

pub const INTERFACE_DIGEST: &str = env!("INTERFACE_DIGEST");

#[allow(unsafe_code, clippy::all, clippy::restriction, reason = "generated")]
pub mod bindings {
    wit_bindgen::generate!({
        path: "../../wit",
        additional_derives: [PartialEq],
        pub_export_macro: true,
    });
}
