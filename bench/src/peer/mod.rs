//! What a team would use instead.

pub mod nginx;
pub mod rego;
pub mod store;
pub mod verifier;
