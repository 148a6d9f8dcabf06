//! `run` takes one run through services that are already running.

use std::path::PathBuf;

use anyhow::{Context, Result};
use celln_authz::Escaped;
use celln_authz_demo::Step;

use super::Status;
use crate::output::{Output, faint, strong};

#[derive(clap::Args)]
#[command(
    after_help = "It really starts the run, so its model calls are charged, and each AgentRun can be used once.
Exit status: 0 the run succeeded and was cleaned up, 1 it was refused or failed, 2 a service gave no answer."
)]
pub struct Arguments {
    /// An AgentRun that the resolver can read
    #[arg(value_name = "NS/NAME")]
    run: String,
    /// The services' URLs and tokens, as `init --services` writes them and `schema run` describes them
    #[arg(long, value_name = "FILE", default_value = "run.yaml")]
    config: PathBuf,
}

impl Arguments {
    pub fn run(self, output: &mut Output) -> Result<Status> {
        let (namespace, name) =
            self.run.split_once('/').context("name the run as `NAMESPACE/NAME`")?;
        celln_authz_demo::run(&self.config, namespace, name, &mut printer(output)).map(Status::of)
    }
}

/// Returns a function that prints each step as it comes, under its chapter's heading.
pub fn printer(output: &mut Output) -> impl FnMut(Step) -> Result<()> {
    let mut chapter = "";
    move |step| {
        let is_new = std::mem::replace(&mut chapter, step.chapter) != step.chapter;
        output.result(&step, || {
            let heading =
                if is_new { format!("{}\n", strong(step.chapter)) } else { String::new() };
            format!(
                "{heading}  {} {}  {}",
                faint(format_args!("{:<18}", step.call)),
                step.status,
                Escaped(&step.says)
            )
        })?;
        Ok(output.flush()?)
    }
}
