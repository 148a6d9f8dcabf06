//! Ways to try the services: a folder of settings that work together, one run taken through running services,
//! and a demo that does both in one process.

#![deny(clippy::expect_used, clippy::indexing_slicing, clippy::panic, clippy::unwrap_used)]
#![deny(missing_docs, clippy::missing_errors_doc)]

mod cluster;
mod controller;
pub mod example_executor;
pub mod example_provider;
mod run;
mod scenario;
mod servers;
mod setup;

use std::collections::BTreeMap;

use anyhow::Result;
use celln_authz::Component;
use serde::Serialize;

pub use controller::Settings;
pub use run::run;
pub use setup::{SERVERS, write_services};

/// One call to a service, and what came of it.
#[derive(Serialize)]
pub struct Step {
    /// A heading that several steps may share.
    pub chapter: &'static str,
    /// The service and its endpoint.
    pub call: &'static str,
    /// The HTTP status.
    pub status: u16,
    /// What the reply means, in a few words. The text is not escaped for a terminal.
    pub says: String,
}

/// A function that is called with each step as it happens.
pub type Observer<'a> = &'a mut dyn FnMut(Step) -> Result<()>;

/// Takes runs through the three services, the example executor and the example provider, all on loopback and with
/// fresh keys. Returns the component's digest as each service reported it. The services end with the process.
///
/// # Errors
/// A server does not start, or a reply is not the one that the demo expects.
pub fn demo(
    component: &Component,
    observer: Observer<'_>,
) -> Result<BTreeMap<&'static str, String>> {
    let servers = servers::Servers::start(component)?;
    tokio::runtime::Runtime::new()?.block_on(scenario::play(&servers, observer))
}
