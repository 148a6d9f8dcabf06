use std::path::PathBuf;

use anyhow::{Context, Result};
use celln_authz::{Component, Escaped};
use celln_authz_conformance::{Bundle, Cases, MAX_FILE_BYTES, Report};

use super::Status;
use crate::input;
use crate::output::{Format, Output, bad, faint, good};

#[derive(clap::Args)]
pub struct Arguments {
    /// The bundle's folder [default: this project's own bundle]
    bundle: Option<PathBuf>,
    /// The digest of the bundle's SHA256SUMS, from a source that you trust
    #[arg(long)]
    pin: Option<String>,
    /// Run only this cases file, and check no pin, manifest or required names
    #[arg(long, value_name = "FILE", requires = "jwks", conflicts_with_all = ["bundle", "pin"])]
    cases: Option<PathBuf>,
    /// The public keys for --cases
    #[arg(long, value_name = "FILE", requires = "cases")]
    jwks: Option<PathBuf>,
}

impl Arguments {
    pub fn run(self, component: &Component, output: &mut Output) -> Result<Status> {
        let reports = self.reports(component)?;
        for report in &reports {
            output.result(report, || line(report))?;
        }
        let failed = reports.iter().filter(|report| !report.passed).count();
        if output.format == Format::Text {
            output.text(format_args!("\n{} passed, {failed} failed", reports.len() - failed))?;
        }
        Ok(Status::of(failed == 0))
    }

    fn reports(&self, component: &Component) -> Result<Vec<Report>> {
        if let (Some(file), Some(jwks)) = (&self.cases, &self.jwks) {
            input::ensure_one_stdin(&[file, jwks])?;
            let cases = Cases::parse(&input::whole(file, MAX_FILE_BYTES as usize)?)
                .with_context(|| format!("`{}` is not a cases file", file.display()))?;
            return Ok(cases.run(&input::verifier(component, jwks)?)?);
        }
        let bundle = match &self.bundle {
            Some(folder) => Bundle::read(folder)
                .with_context(|| format!("cannot read the bundle `{}`", folder.display()))?,
            None => Bundle::own(),
        };
        Ok(bundle.run(component, self.pin.as_deref().map(input::digest).as_deref())?)
    }
}

fn line(Report { name, answer, message, .. }: &Report) -> String {
    match message {
        Some(message) => format!("{} {}: {}", bad("FAIL"), Escaped(name), Escaped(message)),
        None => {
            let answer = answer
                .as_ref()
                .map(|answer| faint(format_args!("  {}", answer.reason.unwrap_or(answer.outcome))));
            format!("{}   {}{}", good("ok"), Escaped(name), answer.unwrap_or_default())
        }
    }
}
