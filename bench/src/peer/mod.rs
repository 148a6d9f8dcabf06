//! Holds the peers, which are what a team would use in place of celln-authz.

pub mod nginx;
pub mod rego;
pub mod store;
pub mod verifier;
