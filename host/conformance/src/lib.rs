//! Checks a conformance bundle of the Celln authorisation contract, and runs its cases through the
//! component.

#![deny(clippy::expect_used, clippy::indexing_slicing, clippy::panic, clippy::unwrap_used)]
#![deny(missing_docs, clippy::missing_errors_doc)]

mod bundle;
mod cases;
mod context;
mod inventory;
mod run;

pub use bundle::Bundle;
pub use cases::{Cases, MAX_FILE_BYTES};
pub use context::WireContext;
pub use run::{Answer, Report};
