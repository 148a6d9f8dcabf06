use std::path::PathBuf;

use anyhow::Result;
use celln_authz::{Component, Error, ExpectedRun, Issue, Operation};
use celln_authz_conformance::WireContext;

use super::Status;
use super::verdict::report_refusal;
use crate::output::{Output, note, pretty};
use crate::{input, time};

#[derive(clap::Args)]
#[command(
    after_help = "A real receiver builds its context from its own records, never from the decision that it is sent."
)]
pub struct Arguments {
    /// The decision, as `eval --decision-out` saves it
    #[arg(long, value_name = "FILE")]
    decision: PathBuf,
    /// The endpoint's operation, such as execution.start or model.invoke
    #[arg(long, value_name = "OP")]
    operation: Operation,
    #[command(flatten)]
    clock: time::Clock,
}

impl Arguments {
    pub fn run(self, component: &Component, output: &mut Output) -> Result<Status> {
        let text = input::decision(&self.decision)?;
        let now = self.clock.now();
        let decision = match component.check_decision(&text) {
            Ok(decision) => decision,
            Err(error) => return report_refusal(error, component, output),
        };
        // A context that will be refused is still useful in a trial, so the user only gets a note about it.
        let trial = component.check_issue(&text, Issue::new("trial", self.operation, now));
        if let Err(refused @ Error::Refused(_)) = trial {
            note(&format!(
                "no credential could be issued for this operation at this time. {refused}"
            ));
        }
        let context = WireContext::new(
            self.operation,
            decision.cluster_id.clone(),
            now,
            ExpectedRun::from(&decision),
        );
        output.result(&context, || pretty(&context))?;
        Ok(Status::Allowed)
    }
}
