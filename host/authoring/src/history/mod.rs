//! Compares policies with the runs that a ledger has recorded.

mod impact;
mod record;
mod replay;
mod unused;

pub use impact::{AffectedRun, Impact, impact};
pub use record::History;
pub use replay::{Cause, Effect};
pub use unused::unused_grants;
