use std::path::PathBuf;

use anyhow::Result;
use celln_authz::Component;
use celln_authz_services::{
    admission, example_executor, exit_on_panic, gateway, resolver, start_logging,
};
use serde_json::json;

use super::Status;
use crate::output::Output;

#[derive(clap::Subcommand)]
pub enum Arguments {
    /// The resolver: turns live objects into a stored, signed decision
    Resolver(Config),
    /// Admission: verifies an operation, records it and hands it to an executor at most once
    Admission(Config),
    /// The model gateway: verifies each model call, charges it to the ledger and adds the provider's key
    Gateway(Config),
    /// An executor for trials. It runs no guest code, and relays each task to the gateway
    ExampleExecutor(Config),
}

#[derive(clap::Args)]
pub struct Config {
    /// Its settings, in JSON or YAML
    #[arg(long, value_name = "FILE")]
    config: PathBuf,
}

impl Arguments {
    pub fn run(self, component: &Component, output: &mut Output) -> Result<Status> {
        let announce = |url: &str| {
            output.json(&json!({"listening": url}))?;
            Ok(output.flush()?)
        };
        start_logging();
        exit_on_panic();
        match self {
            Self::Resolver(Config { config }) => resolver::serve(&config, component, announce),
            Self::Admission(Config { config }) => admission::serve(&config, component, announce),
            Self::Gateway(Config { config }) => gateway::serve(&config, component, announce),
            Self::ExampleExecutor(Config { config }) => {
                example_executor::serve(&config, component, announce)
            }
        }?;
        Ok(Status::Allowed)
    }
}
