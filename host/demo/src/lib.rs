//! Takes a run through the three services, the example executor and a scripted provider, all on
//! loopback and with fresh keys. Every step is a real reply, and an unexpected one is an error.

mod cluster;
mod controller;
mod stage;
mod story;

use std::collections::BTreeMap;

use anyhow::Result;
use celln_authz::Component;
use serde::Serialize;

#[derive(Serialize)]
pub struct Step {
    pub chapter: &'static str,
    /// The service and its endpoint.
    pub call: &'static str,
    pub status: u16,
    pub says: String,
}

/// Returns the component's digest as each service reported it. The services end with the process.
pub fn run(
    component: &Component,
    mut tell: impl FnMut(Step) -> Result<()>,
) -> Result<BTreeMap<&'static str, String>> {
    tokio::runtime::Runtime::new()?.block_on(async {
        let stage = stage::Stage::set(component).await?;
        story::tell(&stage, &mut tell).await
    })
}
