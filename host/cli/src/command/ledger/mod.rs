//! `ledger` reads the gateway's records, and stops and resumes model calls. Each subcommand works while gateways run.

mod quotas;
mod show;
mod stop;
mod usage;

use std::path::PathBuf;

use anyhow::Result;
use celln_authz::Component;
use celln_authz_gateway::configured_quotas;
use celln_authz_gateway::ledger::{Ledger, Pruned};
use celln_authz_server::{StoreSettings, settings};
use serde_json::json;
use serde_json::value::RawValue;

use super::Status;
use crate::output::{Output, count};
use crate::time;

#[derive(clap::Subcommand)]
pub enum Arguments {
    /// Show each run's caps, what it has reserved, and what providers said that it used
    Show {
        #[command(flatten)]
        gateway: Gateway,
        /// Show only this run, with each of its calls
        #[arg(long, value_name = "UID")]
        run: Option<String>,
    },
    /// Add up the requests, tokens and cost of the calls that have ended
    Usage {
        #[command(flatten)]
        gateway: Gateway,
        #[command(flatten)]
        query: usage::Query,
    },
    /// Show what is spent and held under each quota
    Quotas(Gateway),
    /// Abort the calls of a run, a namespace or everything, and refuse new ones
    Stop {
        #[command(flatten)]
        gateway: Gateway,
        #[command(flatten)]
        target: stop::TargetOptions,
        /// The reason, which is logged and shown to the callers that are refused
        #[arg(long, value_name = "TEXT", default_value = "", hide_default_value = true)]
        why: String,
    },
    /// Undo a stop. A run that was closed stays closed
    Resume {
        #[command(flatten)]
        gateway: Gateway,
        #[command(flatten)]
        target: stop::TargetOptions,
    },
    /// List the stops that are in force
    Stops(Gateway),
    /// Print the decision of each registered start, as a line of JSON
    Export {
        #[command(flatten)]
        gateway: Gateway,
        /// Only runs that started at this time or later
        #[arg(long, value_name = "T", value_parser = time::parse_day_or_time)]
        since: Option<i64>,
    },
    /// Drop the calls and decisions of finished runs. Totals and fences stay
    Prune {
        #[command(flatten)]
        gateway: Gateway,
        /// Only runs that were closed, or reached their deadline, before this time
        #[arg(long, value_name = "T", value_parser = time::parse_day_or_time)]
        before: i64,
    },
}

#[derive(clap::Args)]
pub struct Gateway {
    /// The gateway's settings
    #[arg(long, value_name = "FILE")]
    config: PathBuf,
}

impl Arguments {
    pub fn run(self, component: &Component, output: &mut Output) -> Result<Status> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        runtime.block_on(self.work(component, output)).map(|()| Status::Allowed)
    }

    async fn work(self, component: &Component, output: &mut Output) -> Result<()> {
        let open = |gateway: &Gateway| {
            Ledger::open_existing(
                settings::read_part::<StoreSettings>(&gateway.config)?.location()?,
                component.clone(),
            )
        };
        match self {
            Self::Show { gateway, run } => {
                show::show(&open(&gateway)?, run.as_deref(), output).await
            }
            Self::Usage { gateway, query } => query.print(&open(&gateway)?, output).await,
            Self::Quotas(gateway) => {
                quotas::print(
                    &open(&gateway)?,
                    &configured_quotas(&gateway.config, component)?,
                    output,
                )
                .await
            }
            Self::Stop { gateway, target, why } => {
                stop::stop(&open(&gateway)?, target, why, output).await
            }
            Self::Resume { gateway, target } => {
                stop::resume(&open(&gateway)?, target, output).await
            }
            Self::Stops(gateway) => stop::list(&open(&gateway)?, output).await,
            Self::Export { gateway, since } => {
                #[derive(serde::Serialize)]
                struct Line<'a> {
                    decision: &'a RawValue,
                }
                let show =
                    |text: &str| Ok(output.json(&Line { decision: serde_json::from_str(text)? })?);
                open(&gateway)?.export(since.unwrap_or(i64::MIN), show).await
            }
            Self::Prune { gateway, before } => {
                let Pruned { runs, calls } = open(&gateway)?.prune(before, time::now()).await?;
                let text = || {
                    format!(
                        "pruned {} of {}",
                        count(calls as usize, "call"),
                        count(runs as usize, "run")
                    )
                };
                Ok(output.result(&json!({"runs": runs, "calls": calls}), text)?)
            }
        }
    }
}
