//! A validating admission webhook. It stops an object with an error at `kubectl apply`, in the words of `lint` and
//! `eval`.
//!
//! It grants nothing: the resolver still judges every run. So wherever the webhook cannot tell, it lets the object
//! through with a warning.

#![deny(clippy::expect_used, clippy::indexing_slicing, clippy::panic, clippy::unwrap_used)]
#![deny(missing_docs, clippy::missing_errors_doc)]

mod checks;
mod cluster;
mod endpoints;
mod objects;
mod review;
mod runs;
mod service;
mod settings;

pub use service::serve;
pub use settings::Settings;
