//! Loads the component that the global options choose.

use std::path::PathBuf;

use anyhow::Result;
use celln_authz::{Component, Dialect};

use crate::input;

const MAX_COMPONENT_BYTES: usize = 64 << 20;

#[derive(clap::Args)]
#[command(next_help_heading = "Global options")]
#[group(skip)]
pub struct Arguments {
    /// The rules for resolving and admitting: contract-v1, or sympozium-0.12 for what that release adds
    #[arg(long, global = true, value_name = "NAME", default_value_t = Dialect::ContractV1)]
    dialect: Dialect,
    /// Run this .wasm in place of the built-in one
    #[arg(long, global = true, value_name = "FILE")]
    component: Option<PathBuf>,
    /// Refuse a component with any other digest; repeat it for a rollout
    #[arg(long, global = true, value_name = "DIGEST")]
    component_sha256: Vec<String>,
}

impl Arguments {
    pub fn load(self) -> Result<Component> {
        let mut builder = Component::builder().dialect(self.dialect);
        if let Some(file) = &self.component {
            builder = builder.bytes(input::whole(file, MAX_COMPONENT_BYTES)?);
        }
        if let Some(folder) = dirs::cache_dir() {
            builder = builder.cache_dir(folder.join("celln-authz"));
        }
        Ok(self
            .component_sha256
            .iter()
            .map(|pin| input::digest(pin))
            .fold(builder, |builder, pin| builder.pin(pin))
            .build()?)
    }
}
