//! What a team would use instead.

pub mod rego;
pub mod verifier;
