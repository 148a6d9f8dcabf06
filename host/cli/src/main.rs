//! The `celln-authz` command.

#![deny(clippy::expect_used, clippy::indexing_slicing, clippy::panic, clippy::unwrap_used)]

#[cfg(feature = "services")]
mod allocator;
mod codes;
mod command;
mod diagnostic;
#[cfg(not(feature = "services"))]
mod full_build;
mod input;
#[cfg(feature = "services")]
mod live;
mod loading;
mod manifests;
mod output;
mod places;
mod progress;
mod quotas;
mod reports;
mod resolved;
mod saving;
mod table;
mod time;
mod units;

use std::io::ErrorKind;
use std::process::ExitCode;

use anyhow::{Result, bail};
use celln_authz::Escaped;
use celln_authz_manifests::InputError;
use clap::{ArgMatches, CommandFactory, FromArgMatches, Parser};

use command::{Command, Status};
use diagnostic::Diagnostic;
use output::{Format, Output};

/// Evaluate Celln policies, and issue and verify credentials, with the component that the services run
#[derive(Parser)]
#[command(
    name = "celln-authz",
    version,
    after_help = "Exit status: 0 allowed or passed, 1 refused or failed, 2 no answer."
)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    /// How to print the result
    #[arg(long, global = true, value_enum, default_value_t, help_heading = "Global options")]
    format: Format,
    #[command(flatten)]
    loading: loading::Arguments,
}

fn main() -> ExitCode {
    let status = parse().and_then(|matches| run(&matches)).unwrap_or_else(|error| {
        report(&error);
        Status::NoAnswer
    });
    ExitCode::from(status as u8)
}

#[cfg(feature = "services")]
fn parse() -> Result<ArgMatches> {
    Ok(Arguments::command().get_matches())
}

#[cfg(not(feature = "services"))]
fn parse() -> Result<ArgMatches> {
    let command = Arguments::command();
    let help = format!(
        "{}\n\n{}",
        full_build::HELP,
        command.get_after_help().cloned().unwrap_or_default()
    );
    match command.after_help(help).try_get_matches() {
        // Completions and man pages must describe every command.
        Ok(matches)
            if matches!(matches.subcommand_name(), Some("completions" | "man"))
                && full_build::is_available() =>
        {
            full_build::run()
        }
        Ok(matches) => Ok(matches),
        Err(error) if full_build::is_needed_for(&error) => full_build::run(),
        Err(error) => error.exit(),
    }
}

fn run(matches: &ArgMatches) -> Result<Status> {
    let Arguments { command, format, loading } = Arguments::from_arg_matches(matches)?;
    let words = std::iter::successors(matches.subcommand(), |(_, matches)| matches.subcommand());
    let name = Vec::from_iter(words.map(|(word, _)| word)).join(" ");
    if let Some(only) = format.only_for().filter(|only| !only.contains(&&*name)) {
        let verb = if only.len() == 1 { "has" } else { "have" };
        bail!(
            "only `{}` {verb} this `--format`; every command has `text` and `json`",
            only.join("` and `")
        );
    }
    let component = loading.load()?;
    let mut output = Output::new(format);
    let status = command.run(&component, &mut output);
    let input_error = status.as_ref().err().and_then(|error| error.downcast_ref::<InputError>());
    if let Some(input_error) = input_error.filter(|_| format == Format::Github) {
        output.text(reports::github::annotation(&input_error.into()))?;
    }
    output.flush()?;
    status
}

fn report(error: &anyhow::Error) {
    if let Some(input_error) = error.downcast_ref::<InputError>() {
        anstream::eprintln!("{}", Diagnostic::from(input_error).render());
    } else if error
        .downcast_ref::<std::io::Error>()
        .is_none_or(|error| error.kind() != ErrorKind::BrokenPipe)
    {
        anstream::eprintln!("{}: {}", output::bad("error"), Escaped(&format!("{error:#}")));
    }
}
