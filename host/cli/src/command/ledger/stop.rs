//! `ledger stop`, `ledger resume` and `ledger stops` halt model calls, allow them again and list what is halted.

use anyhow::{Result, ensure};
use celln_authz::Escaped;
use celln_authz_gateway::STOP_DELAY;
use celln_authz_gateway::ledger::{Ledger, RunUid, Stop, Target};
use celln_authz_objects::is_namespace_name;
use clap::builder::NonEmptyStringValueParser;
use serde_json::json;

use crate::output::{Output, note};
use crate::time;

const MAX_REASON_BYTES: usize = 1024;

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
pub struct TargetOptions {
    /// One run, by the UID that `ledger show` prints
    #[arg(long, value_name = "UID", value_parser = NonEmptyStringValueParser::new())]
    run: Option<String>,
    /// Every run of a namespace, including later ones
    #[arg(short, long, value_name = "NS")]
    namespace: Option<String>,
    /// Every run
    #[arg(long)]
    all: bool,
}

impl TargetOptions {
    fn target(self) -> Result<Target> {
        ensure!(
            self.namespace.as_deref().is_none_or(is_namespace_name),
            "no namespace can have that name"
        );
        Ok(self
            .run
            .map(|uid| Target::Run(RunUid::new(uid)))
            .or(self.namespace.map(Target::Namespace))
            .unwrap_or(Target::All))
    }
}

pub async fn stop(
    ledger: &Ledger,
    options: TargetOptions,
    why: String,
    output: &mut Output,
) -> Result<()> {
    ensure!(why.len() <= MAX_REASON_BYTES, "`--why` may have at most {MAX_REASON_BYTES} bytes");
    let target = options.target()?;
    let stop = ledger.stop(&target, why, time::now()).await?;
    // After this wait, no replica can let a call through on what it knew before the stop.
    tokio::time::sleep(STOP_DELAY).await;
    print(&stop, output)?;
    output.flush()?;
    if !ledger.knows(&target).await? {
        note(
            "the ledger has no run that this stops yet; check the spelling, and give a run's UID and not its name",
        );
    }
    Ok(())
}

pub async fn resume(ledger: &Ledger, options: TargetOptions, output: &mut Output) -> Result<()> {
    match ledger.resume(&options.target()?, time::now()).await? {
        Some(stop) => {
            tokio::time::sleep(STOP_DELAY).await;
            print(&stop, output)?;
        }
        None => note("there was no such stop"),
    }
    if !ledger.stops().await?.0.is_empty() {
        note("other stops are still in force, which `ledger stops` lists");
    }
    Ok(())
}

pub async fn list(ledger: &Ledger, output: &mut Output) -> Result<()> {
    let stops = ledger.stops().await?.0;
    if stops.is_empty() {
        note("nothing is stopped");
    }
    stops.iter().try_for_each(|stop| print(stop, output))
}

fn print(
    Stop { scope, name, why, stopped_at, resumed_at }: &Stop,
    output: &mut Output,
) -> Result<()> {
    let line = json!({"scope": scope, "name": name, "why": why, "stoppedAt": stopped_at, "resumedAt": resumed_at});
    Ok(output.result(&line, || {
        let what = if name.is_empty() {
            "everything".into()
        } else {
            format!("{scope} {}", Escaped(name))
        };
        let why = if why.is_empty() { String::new() } else { format!(": {}", Escaped(why)) };
        let verb = if resumed_at.is_some() { "is resumed; it was" } else { "is" };
        format!("{what} {verb} stopped since {}{why}", time::show(*stopped_at))
    })?)
}
