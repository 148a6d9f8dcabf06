//! The model gateway. It holds the providers' keys, and lets a call through only after the ledger has reserved budget
//! for it.

#![deny(clippy::expect_used, clippy::indexing_slicing, clippy::panic, clippy::unwrap_used)]
#![deny(missing_docs, clippy::missing_errors_doc)]

mod answers;
mod connections;
mod control;
mod echo;
mod in_flight;
mod invoke;
pub mod ledger;
mod live;
mod metrics;
mod names;
mod origins;
mod precheck;
mod provider;
mod quotas;
mod refusals;
mod response;
mod retry;
mod service;
mod settings;
mod slots;
mod spending;
mod stops;

pub use quotas::configured_quotas;
pub use service::serve;
pub use settings::Settings;
pub use stops::STOP_DELAY;
