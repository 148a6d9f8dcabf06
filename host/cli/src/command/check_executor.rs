use std::path::PathBuf;

use anyhow::Result;
use celln_authz::Escaped;
use celln_authz_admission::check_executor;
use serde_json::json;

use super::Status;
use crate::input;
use crate::output::{Output, bad, good};

#[derive(clap::Args)]
pub struct Arguments {
    /// Settings with `executorUrl` and `executorTokenFile`, such as admission's
    #[arg(long, value_name = "FILE")]
    config: PathBuf,
    /// The JSON of a hand-off that succeeds on this executor. It will be run several times
    #[arg(long, value_name = "FILE")]
    work: PathBuf,
}

impl Arguments {
    pub fn run(self, output: &mut Output) -> Result<Status> {
        let results = check_executor(&self.config, &input::text(&self.work)?)?;
        for (name, result) in &results {
            let message = result.as_ref().err().map(|error| format!("{error:#}"));
            output.result(
                &json!({"name": name, "passed": result.is_ok(), "message": message}),
                || match &message {
                    None => format!("{} {name}", good("pass")),
                    Some(message) => format!("{} {name}: {}", bad("FAIL"), Escaped(message)),
                },
            )?;
        }
        Ok(Status::of(results.iter().all(|(_, result)| result.is_ok())))
    }
}
