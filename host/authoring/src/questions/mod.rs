//! Exact answers about every namespace that could exist: who can use something, and whether an invariant holds.
//!
//! Namespaces fall into the same classes as in `diff`. A class is said to have a capability only after the
//! resolver has accepted a run that uses it.

mod capability;
mod invariants;
mod prover;
mod who_can;

pub use capability::Capability;
pub use invariants::{Claim, Proof, Violation, prove};
pub use who_can::{Access, who_can};
