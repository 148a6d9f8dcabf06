//! `erase` removes one run's task, persona and output from the stores, without waiting for its retention to end.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use celln_authz::Escaped;
use celln_authz_admission::Erased;
use celln_authz_server::{StoreSettings, settings};
use serde_json::{Map, Value, json};

use super::Status;
use crate::output::{Output, count, note};

#[derive(clap::Args)]
#[command(
    after_help = "It works while the services run. The run can still be read and cleaned up, but cannot start or take a turn.
Exit status: 0 erased, 1 no store has this run, 2 a store cannot be reached."
)]
pub struct Arguments {
    /// The AgentRun's UID, which the log has as `runUid`
    #[arg(long, value_name = "UID")]
    run: String,
    /// The resolver's configuration, or admission's. Each keeps a copy of the task, so give both
    #[arg(long, value_name = "FILE", required = true)]
    config: Vec<PathBuf>,
}

impl Arguments {
    pub fn run(self, output: &mut Output) -> Result<Status> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let mut found = 0;
        for config in &self.config {
            let erased = runtime.block_on(erase(config, &self.run));
            let (service, Erased { operations, unfinished }) =
                erased.with_context(|| format!("`{}`", config.display()))?;
            let line = json!({"service": service, "runUid": self.run, "operations": operations, "unfinished": unfinished});
            output.result(&line, || {
                format!(
                    "{service}: erased {} of run {}",
                    count(operations, "operation"),
                    Escaped(&self.run)
                )
            })?;
            if unfinished > 0 {
                note(
                    "the run is not cleaned up and may still report output; erase it again once it has been deleted",
                );
            }
            found += operations;
        }
        if found == 0 {
            note(
                "no store has this run; give its UID and not its name, as `kubectl get agentrun -o yaml` or the log's `runUid` shows it",
            );
        }
        Ok(Status::of(found > 0))
    }
}

async fn erase(config: &Path, run_uid: &str) -> Result<(&'static str, Erased)> {
    let keys: Map<String, Value> = settings::read_part(config)?;
    if keys.contains_key("signingKeyFile") {
        let operations = celln_authz_resolver::erase_run(config, run_uid).await?;
        Ok(("resolver", Erased { operations, unfinished: 0 }))
    } else if keys.contains_key("executorUrl") || keys.contains_key("cellnUrl") {
        let journal = settings::read_part::<StoreSettings>(config)?.location()?;
        Ok(("admission", celln_authz_admission::erase_run(journal, run_uid).await?))
    } else {
        bail!(
            "this is neither the resolver's configuration nor admission's, and no other service stores a task"
        )
    }
}
