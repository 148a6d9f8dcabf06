use std::path::PathBuf;

use anyhow::Result;
use celln_authz::Component;
use celln_authz_demo::{example_executor, example_provider};
use celln_authz_server::{exit_on_panic, start_logging};
use serde_json::json;

use super::Status;
use crate::allocator;
use crate::output::Output;

#[derive(clap::Subcommand)]
pub enum Arguments {
    /// The resolver: turns live objects into a stored, signed decision
    Resolver(Config),
    /// Admission: verifies an operation, records it and hands it to an executor at most once
    Admission(Config),
    /// The model gateway: verifies each model call, charges it to the ledger and adds the provider's key
    Gateway(Config),
    /// A Kubernetes admission webhook: stops a faulty policy or a forbidden run at `kubectl apply`
    Webhook(Config),
    /// An executor for trials. It runs no guest code, and relays each task to the gateway
    ExampleExecutor(Config),
    /// A model provider for trials. It gives every question the same answer
    ExampleProvider(Config),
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
            Self::Resolver(Config { config }) => {
                celln_authz_resolver::serve(&config, component, announce)
            }
            Self::Admission(Config { config }) => {
                celln_authz_admission::serve(&config, component, announce)
            }
            Self::Gateway(Config { config }) => {
                allocator::return_large_bodies();
                celln_authz_gateway::serve(&config, component, announce)
            }
            Self::Webhook(Config { config }) => {
                celln_authz_webhook::serve(&config, component, announce)
            }
            Self::ExampleProvider(Config { config }) => {
                example_provider::serve(&config, component, announce)
            }
            Self::ExampleExecutor(Config { config }) => {
                example_executor::serve(&config, component, announce)
            }
        }?;
        Ok(Status::Allowed)
    }
}
