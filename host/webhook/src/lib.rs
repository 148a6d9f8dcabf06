//! A validating admission webhook. It stops a mistake at `kubectl apply`, in the words of `lint` and `eval`.
//!
//! It grants nothing: the resolver still judges every run. So wherever the webhook cannot tell, it lets the object
//! through with a warning.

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
