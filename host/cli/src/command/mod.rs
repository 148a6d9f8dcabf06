//! The commands, a file each.

mod batch;
#[cfg(feature = "services")]
mod check_executor;
mod component;
mod conformance;
mod context;
#[cfg(feature = "services")]
mod demo;
mod eval;
mod inspect;
mod issue;
mod keygen;
#[cfg(feature = "services")]
mod ledger;
#[cfg(feature = "services")]
mod serve;
mod verdict;
mod verify;

use anyhow::Result;
use celln_authz::Component;

use crate::output::Output;

/// The exit status. Of several results, the highest counts.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Status {
    Allowed = 0,
    Refused = 1,
    NoAnswer = 2,
}

impl Status {
    pub fn of(is_allowed: bool) -> Self {
        if is_allowed { Self::Allowed } else { Self::Refused }
    }
}

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show the decision that each AgentRun would get, or every reason why not
    Eval(eval::Arguments),
    /// Make a signing key, and print its public key set
    Keygen(keygen::Arguments),
    /// Sign a credential for a decision
    Issue(issue::Arguments),
    /// Print the context in which a decision would be accepted, to edit for a trial
    Context(context::Arguments),
    /// Verify a credential and its decision, or a stream of them
    Verify(verify::Arguments),
    /// Show a credential's header and claims, without verifying them
    Inspect(inspect::Arguments),
    /// Check a conformance bundle and run its cases
    Conformance(conformance::Arguments),
    /// Describe or export the WebAssembly component
    #[command(subcommand)]
    Component(component::Arguments),
    /// Run a service
    #[cfg(feature = "services")]
    #[command(subcommand)]
    Serve(serve::Arguments),
    /// Read the budget ledger
    #[cfg(feature = "services")]
    #[command(subcommand)]
    Ledger(ledger::Arguments),
    /// Test an executor against the guarantees that admission relies on
    #[cfg(feature = "services")]
    CheckExecutor(check_executor::Arguments),
    /// Take a run through all three services, on loopback
    #[cfg(feature = "services")]
    Demo,
}

impl Command {
    pub fn run(self, component: &Component, output: &mut Output) -> Result<Status> {
        match self {
            Self::Eval(arguments) => arguments.run(component, output),
            Self::Keygen(arguments) => arguments.run(component, output),
            Self::Issue(arguments) => arguments.run(component, output),
            Self::Context(arguments) => arguments.run(component, output),
            Self::Verify(arguments) => arguments.run(component, output),
            Self::Inspect(arguments) => arguments.run(component, output),
            Self::Conformance(arguments) => arguments.run(component, output),
            Self::Component(arguments) => arguments.run(component, output),
            #[cfg(feature = "services")]
            Self::Serve(arguments) => arguments.run(component, output),
            #[cfg(feature = "services")]
            Self::Ledger(arguments) => arguments.run(output),
            #[cfg(feature = "services")]
            Self::CheckExecutor(arguments) => arguments.run(output),
            #[cfg(feature = "services")]
            Self::Demo => demo::run(component, output),
        }
    }
}
