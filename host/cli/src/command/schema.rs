use anyhow::{Context, Result};
use celln_authz_authoring::schema::{SCHEMAS, for_kind};

use super::Status;
use crate::output::{Output, pretty};

/// The configuration files that have a schema.
const SETTINGS: [&str; 6] =
    ["resolver", "admission", "gateway", "webhook", "example-executor", "run"];

#[derive(clap::Args)]
pub struct Arguments {
    /// Such as CellnExecutionPolicy, PolicyTest for test files, or `all` for any mix of them. For a configuration
    /// file: resolver, admission, gateway, webhook, example-executor or run
    kind: String,
}

impl Arguments {
    pub fn run(self, output: &mut Output) -> Result<Status> {
        #[cfg(not(feature = "services"))]
        if SETTINGS.contains(&self.kind.as_str()) {
            return crate::full_build::run();
        }
        let kinds = || Vec::from_iter(SCHEMAS.keys().map(String::as_str)).join(", ");
        let schema =
            for_kind(&self.kind).or_else(|| of_settings(&self.kind)).with_context(|| {
                format!(
                    "there is no schema for `{}`. The kinds are {}, and `all`. The configurations are {}",
                    self.kind,
                    kinds(),
                    SETTINGS.join(", ")
                )
            })?;
        output.result(&schema, || pretty(&schema))?;
        Ok(Status::Allowed)
    }
}

#[cfg(feature = "services")]
fn of_settings(name: &str) -> Option<serde_json::Value> {
    use celln_authz_server::settings::schema;
    Some(match name {
        "resolver" => schema::<celln_authz_resolver::Settings>(),
        "admission" => schema::<celln_authz_admission::Settings>(),
        "gateway" => schema::<celln_authz_gateway::Settings>(),
        "webhook" => schema::<celln_authz_webhook::Settings>(),
        "example-executor" => schema::<celln_authz_demo::example_executor::Settings>(),
        "run" => schema::<celln_authz_demo::Settings>(),
        _ => return None,
    })
}

#[cfg(not(feature = "services"))]
fn of_settings(_: &str) -> Option<serde_json::Value> {
    None
}
