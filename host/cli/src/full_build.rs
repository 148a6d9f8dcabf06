//! Hands a command to the full build, when this build was made without the `services` feature.
//!
//! `cargo host` builds without that feature, because a policy author needs no network or database code and would
//! wait twice as long for it. The rest is built the first time that somebody asks for it, as in `cargo host demo`.

use std::env;
use std::process::Command;

use anyhow::{Context, Result, bail};
use clap::error::{ContextKind, ErrorKind};

/// The commands and options that only the full build has. `scripts/built-once` checks that none is missing.
const ONLY_IN_THE_FULL_BUILD: [&str; 11] = [
    "serve",
    "run",
    "erase",
    "ledger",
    "check-executor",
    "demo",
    "--kubeconfig",
    "--context",
    "-A",
    "--all-namespaces",
    "--services",
];

/// The text that ends the help of a build that lacks those commands.
pub const HELP: &str = "The commands serve, run, erase, ledger, check-executor and demo, and the option --kubeconfig, \
    need the services. `cargo host` builds them when you first use one.";

/// Tells whether the command line was refused only for something that the full build has.
pub fn is_needed_for(error: &clap::Error) -> bool {
    let unknown = match error.kind() {
        ErrorKind::InvalidSubcommand => error.get(ContextKind::InvalidSubcommand),
        ErrorKind::UnknownArgument => error.get(ContextKind::InvalidArg),
        _ => None,
    };
    unknown.is_some_and(|word| ONLY_IN_THE_FULL_BUILD.contains(&word.to_string().as_str()))
}

/// Tells whether Cargo started this build, and so can make the full one.
pub fn is_available() -> bool {
    env::var("CARGO_PKG_NAME").is_ok_and(|name| name == env!("CARGO_PKG_NAME"))
}

/// Runs this same command line in the full build, and ends with its exit status. It returns only on an error.
pub fn run<T>() -> Result<T> {
    let (true, Some(cargo), Some(manifest)) =
        (is_available(), env::var_os("CARGO"), env::var_os("CARGO_MANIFEST_PATH"))
    else {
        bail!(
            "this needs the services, which this build leaves out. Build it again without `--no-default-features`"
        );
    };
    let mut command = Command::new(cargo);
    command.arg("run").arg("--manifest-path").arg(manifest).arg("--").args(env::args_os().skip(1));
    // Some build scripts watch these variables, and would run again if they inherited this process's values.
    for (name, _) in env::vars_os() {
        if ["CARGO_PKG_", "CARGO_MANIFEST_"]
            .iter()
            .any(|prefix| name.to_string_lossy().starts_with(prefix))
        {
            command.env_remove(name);
        }
    }
    replace_this_process(command).context("cannot run Cargo")
}

/// Runs the command in place of this process. A service must get the signals that are sent to this process, so no
/// parent may stay behind.
#[cfg(unix)]
fn replace_this_process<T>(mut command: Command) -> std::io::Result<T> {
    Err(std::os::unix::process::CommandExt::exec(&mut command))
}

#[cfg(not(unix))]
fn replace_this_process<T>(mut command: Command) -> std::io::Result<T> {
    std::process::exit(command.status()?.code().unwrap_or(2))
}
