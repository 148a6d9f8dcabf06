//! Checks a conformance bundle of the Celln authorisation contract, and runs its cases through the
//! component.

mod bundle;
mod cases;
mod context;
mod inventory;
mod run;

pub use bundle::Bundle;
pub use cases::{Cases, MAX_FILE_BYTES};
pub use context::WireContext;
pub use run::{Answer, Report};
