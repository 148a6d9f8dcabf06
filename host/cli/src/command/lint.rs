use std::path::PathBuf;

use annotate_snippets::Level;
use anyhow::{Result, ensure};
use celln_authz::{Component, Kind};
use celln_authz_authoring::Folder;
use celln_authz_authoring::lint::{QuotaFinding, is_error, lint, lint_quotas};

use super::Status;
use crate::diagnostic::Diagnostic;
use crate::output::{Format, Output, count};
use crate::places::{Item, Places};
use crate::reports::{LintFinding, github, sarif};
use crate::{input, manifests, progress};

#[derive(clap::Args)]
#[command(
    after_help = "To silence a warning, give its object the annotation `celln-authz/allow: CODE, CODE`."
)]
pub struct Arguments {
    #[command(flatten)]
    input: manifests::Input,
    #[command(flatten)]
    default: manifests::Namespace,
    /// Exit 1 on a warning too
    #[arg(long)]
    strict: bool,
    /// Also warn of each tool and route that no run used, in what `ledger export` printed
    #[arg(long, value_name = "FILE")]
    history: Option<PathBuf>,
}

impl Arguments {
    pub fn run(self, component: &Component, output: &mut Output) -> Result<Status> {
        let history = input::history(self.history.as_deref(), &self.input.paths)?;
        let (sources, options) = self.input.read(&self.default)?;
        let manifests = manifests::load(&sources, &options, component)?;
        let documents = manifests.quota_documents(component)?;
        let objects = Kind::ALL.map(|kind| manifests.keys(kind).count()).iter().sum::<usize>()
            + documents.count();
        ensure!(
            objects > 0,
            "there is nothing to lint: the files hold no object that the resolver reads"
        );
        let folder = Folder::new(component, &manifests);
        let places = Places::new(&manifests);
        let policy_findings = lint(&folder, history, &mut progress::bar())?;
        let quota_findings = lint_quotas(&folder, &documents)?;
        let are_errors = Vec::from_iter(
            policy_findings
                .iter()
                .map(is_error)
                .chain(quota_findings.iter().map(|finding| finding.is_error)),
        );
        let errors = are_errors.iter().filter(|is_error| **is_error).count();

        let items = policy_findings
            .iter()
            .map(|explained| places.item(explained))
            .chain(quota_findings.iter().map(quota_item));
        let mut findings = items.zip(&are_errors).map(|(item, is_error)| LintFinding {
            severity: if *is_error { "error" } else { "warning" },
            item,
        });
        match output.format {
            Format::Json => findings.try_for_each(|finding| output.json(&finding))?,
            Format::Github => {
                findings.try_for_each(|finding| output.text(github::annotation(&finding)))?
            }
            Format::Sarif => output.json(&sarif::log(&Vec::from_iter(findings)))?,
            _ => {
                for explained in &policy_findings {
                    output.text(places.diagnostic(level(is_error(explained)), explained) + "\n")?;
                }
                for finding in &quota_findings {
                    output.text(quota_diagnostic(finding) + "\n")?;
                }
                output.text(format_args!(
                    "{}: {}, {}",
                    count(objects, "object"),
                    count(errors, "error"),
                    count(are_errors.len() - errors, "warning")
                ))?;
            }
        }
        Ok(Status::of(if self.strict { are_errors.is_empty() } else { errors == 0 }))
    }
}

fn level(is_error: bool) -> Level<'static> {
    if is_error { Level::ERROR } else { Level::WARNING }
}

fn quota_item(QuotaFinding { code, input_error, .. }: &QuotaFinding) -> Item {
    let location = input_error.places.first().map(|(position, _)| position.clone().into());
    Item {
        code,
        message: input_error.message.clone(),
        location,
        help: Some(input_error.help.clone()),
    }
}

fn quota_diagnostic(QuotaFinding { code, is_error, input_error }: &QuotaFinding) -> String {
    let places = input_error.places.iter().map(|(position, label)| (position, *label)).collect();
    Diagnostic {
        level: level(*is_error),
        code: Some(code),
        message: &input_error.message,
        places,
        help: &input_error.help,
    }
    .render()
}
