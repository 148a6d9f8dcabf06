use std::path::PathBuf;

use annotate_snippets::Level;
use anyhow::{Result, ensure};
use celln_authz::{Component, Kind};
use celln_authz_manifests::Sources;
use celln_authz_workbench::Folder;
use celln_authz_workbench::lint::{is_error, lint};

use super::Status;
use crate::output::{Format, Output, count};
use crate::places::Places;
use crate::reports::{Rated, github, sarif};
use crate::{manifests, progress};

#[derive(clap::Args)]
#[command(
    after_help = "To silence a warning, give its object the annotation `celln-authz/allow: CODE, CODE`."
)]
pub struct Arguments {
    /// Manifest files, folders or `-`
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,
    #[command(flatten)]
    default: manifests::Namespace,
    /// Exit 1 on a warning too
    #[arg(long)]
    strict: bool,
}

impl Arguments {
    pub fn run(self, component: &Component, output: &mut Output) -> Result<Status> {
        let sources = Sources::read(&self.paths)?;
        let manifests = manifests::load(&sources, &self.default.options(), component)?;
        let objects: usize = Kind::ALL.map(|kind| manifests.keys(kind).count()).iter().sum();
        ensure!(
            objects > 0,
            "there is nothing to lint: the files hold no object that the resolver reads"
        );
        let (remarks, places) = (
            lint(&Folder::new(component, &manifests), &mut progress::bar())?,
            Places::new(&manifests),
        );
        let errors = remarks.iter().filter(|remark| is_error(remark)).count();

        let mut rated = remarks.iter().map(|remark| Rated {
            severity: if is_error(remark) { "error" } else { "warning" },
            item: places.item(remark),
        });
        match output.format {
            Format::Json => rated.try_for_each(|finding| output.json(&finding))?,
            Format::Github => {
                rated.try_for_each(|finding| output.text(github::annotation(&finding)))?
            }
            Format::Sarif => output.json(&sarif::log(&Vec::from_iter(rated)))?,
            _ => {
                for remark in &remarks {
                    output.text(
                        places.diagnostic(
                            if is_error(remark) { Level::ERROR } else { Level::WARNING },
                            remark,
                        ) + "\n",
                    )?;
                }
                output.text(format_args!(
                    "{}: {}, {}",
                    count(objects, "object"),
                    count(errors, "error"),
                    count(remarks.len() - errors, "warning")
                ))?;
            }
        }
        Ok(Status::of(if self.strict { remarks.is_empty() } else { errors == 0 }))
    }
}
