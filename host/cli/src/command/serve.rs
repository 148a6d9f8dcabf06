use std::path::PathBuf;

use anyhow::Result;
use celln_authz::Component;
use celln_authz_services::gateway;
use serde_json::json;

use super::Status;
use crate::output::Output;

#[derive(clap::Subcommand)]
pub enum Arguments {
    /// The model gateway: verifies each model call, charges it to the ledger and adds the provider's key
    Gateway {
        /// Its settings, in JSON or YAML
        #[arg(long, value_name = "FILE")]
        config: PathBuf,
    },
}

impl Arguments {
    pub fn run(self, component: &Component, output: &mut Output) -> Result<Status> {
        let Self::Gateway { config } = self;
        gateway::serve(&config, component, |url| {
            output.json(&json!({"listening": url}))?;
            Ok(output.flush()?)
        })?;
        Ok(Status::Allowed)
    }
}
