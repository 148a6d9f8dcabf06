//! Declares the commands, each of which has a module of its own.

mod batch;
#[cfg(feature = "services")]
mod check_executor;
mod component;
mod conformance;
mod context;
#[cfg(feature = "services")]
mod demo;
mod diff;
mod effective;
#[cfg(feature = "services")]
mod erase;
mod eval;
mod explain;
mod help;
mod init;
mod inspect;
mod issue;
mod keygen;
#[cfg(feature = "services")]
mod ledger;
mod lint;
#[cfg(feature = "services")]
mod run;
mod schema;
#[cfg(feature = "services")]
mod serve;
mod test;
mod verdict;
mod verify;
mod who_can;

use anyhow::Result;
use celln_authz::Component;

use crate::output::Output;

/// The exit status. When a command has several results, it exits with the highest status.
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
    /// Write a policy folder to start from, with its tests, or with `--services` a trial of the services
    Init(init::Arguments),
    /// Run the test cases that are kept beside the policies
    Test(test::Arguments),
    /// Find faults and hazards in policies, with no run needed
    Lint(lint::Arguments),
    /// Show what each namespace may use once its policies are intersected
    Effective(effective::Arguments),
    /// Show whether an edit allows more or less, in any namespace that could exist
    Diff(diff::Arguments),
    /// Show which namespaces can use a tool, a model, an origin or a host, and which labels would allow it
    WhoCan(who_can::Arguments),
    /// Print a JSON Schema, for completion in an editor
    Schema(schema::Arguments),
    /// Say what a reason or a finding's code means
    Explain(explain::Arguments),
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
    /// Take one run through running services and show each step, as a smoke test
    #[cfg(feature = "services")]
    Run(run::Arguments),
    /// Erase one run's task, persona and output now
    #[cfg(feature = "services")]
    Erase(erase::Arguments),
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
    /// Print completions for a shell
    Completions { shell: clap_complete::Shell },
    /// Write a man page for each command
    Man {
        /// Such as /usr/local/share/man/man1
        #[arg(value_name = "DIR")]
        folder: std::path::PathBuf,
    },
}

impl Command {
    pub fn run(self, component: &Component, output: &mut Output) -> Result<Status> {
        match self {
            Self::Eval(arguments) => arguments.run(component, output),
            Self::Init(arguments) => arguments.run(output),
            Self::Test(arguments) => arguments.run(component, output),
            Self::Lint(arguments) => arguments.run(component, output),
            Self::Effective(arguments) => arguments.run(component, output),
            Self::Diff(arguments) => arguments.run(component, output),
            Self::WhoCan(arguments) => arguments.run(component, output),
            Self::Schema(arguments) => arguments.run(output),
            Self::Explain(arguments) => arguments.run(output),
            Self::Completions { shell } => help::completions(shell, output),
            Self::Man { folder } => help::man(&folder, output),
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
            Self::Run(arguments) => arguments.run(output),
            #[cfg(feature = "services")]
            Self::Erase(arguments) => arguments.run(output),
            #[cfg(feature = "services")]
            Self::Ledger(arguments) => arguments.run(component, output),
            #[cfg(feature = "services")]
            Self::CheckExecutor(arguments) => arguments.run(output),
            #[cfg(feature = "services")]
            Self::Demo => demo::run(component, output),
        }
    }
}
