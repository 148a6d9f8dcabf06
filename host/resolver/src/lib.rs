//! The resolver. It turns live objects into one stored decision for each start and turn, and signs it.

#![deny(clippy::expect_used, clippy::indexing_slicing, clippy::panic, clippy::unwrap_used)]
#![deny(missing_docs, clippy::missing_errors_doc)]

mod decisions;
mod endpoints;
mod pin;
mod reading;
mod retention;
mod service;
mod settings;
mod signer;

pub use retention::erase_run;
pub use service::serve;
pub use settings::Settings;
