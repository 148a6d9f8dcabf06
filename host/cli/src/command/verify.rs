use std::path::PathBuf;

use anyhow::{Context, Result};
use celln_authz::{Component, Escaped, Permit};
use celln_authz_conformance::WireContext;

use super::verdict::Verdict;
use super::{Status, batch};
use crate::output::Output;
use crate::{input, time};

#[derive(clap::Args)]
#[command(override_usage = "\
celln-authz verify --jwks <FILE> --credential <FILE> --decision <FILE> --context <FILE>
       celln-authz verify --jwks <FILE> --batch <FILE>")]
pub struct Arguments {
    /// The public keys to trust
    #[arg(long, value_name = "FILE")]
    jwks: PathBuf,
    #[command(flatten)]
    one: Option<One>,
    /// One {credential, decision, context} per line, where decision is a string holding its text
    #[arg(long, value_name = "FILE", conflicts_with = "One", required_unless_present = "One")]
    batch: Option<PathBuf>,
}

#[derive(clap::Args)]
#[group(requires_all = ["credential", "decision", "context"])]
struct One {
    /// The credential, a compact JWS
    #[arg(long, value_name = "FILE", required = false)]
    credential: PathBuf,
    /// The decision that it was signed for
    #[arg(long, value_name = "FILE", required = false)]
    decision: PathBuf,
    /// What the receiver expects, as the `context` command prints it
    #[arg(long, value_name = "FILE", required = false)]
    context: PathBuf,
}

impl Arguments {
    pub fn run(self, component: &Component, output: &mut Output) -> Result<Status> {
        if let Some(lines) = &self.batch {
            input::ensure_one_stdin(&[&self.jwks, lines])?;
            return batch::run(&input::verifier(component, &self.jwks)?, lines, output);
        }
        let One { credential, decision, context } = self.one.context("nothing to verify")?;
        input::ensure_one_stdin(&[&self.jwks, &credential, &decision, &context])?;
        let verifier = input::verifier(component, &self.jwks)?;
        let expected: WireContext = input::json(&input::text(&context)?)
            .with_context(|| format!("`{}` is not a context", context.display()))?;
        let result = verifier.verify(
            input::credential(&credential)?,
            input::decision(&decision)?,
            &expected.into(),
        );
        let verdict = Verdict::of(&result, component)?;
        output.result(&verdict, || {
            verdict.text() + &result.as_ref().map(describe).unwrap_or_default()
        })?;
        Ok(verdict.status())
    }
}

fn describe(Permit { decision, operation, kid, expires_at, .. }: &Permit) -> String {
    let namespace = Escaped(&decision.run.namespace);
    let name = Escaped(&decision.run.name);
    format!(
        " {operation} for {namespace}/{name}, signed by {kid}, good until {}",
        time::show(*expires_at)
    )
}
