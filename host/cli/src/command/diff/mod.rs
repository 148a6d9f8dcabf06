//! `diff`: what an edit allows that was not allowed before, and the reverse.

mod json;
mod words;

use std::path::PathBuf;

use anyhow::Result;
use celln_authz::Component;
use celln_authz_manifests::Options;
use celln_authz_workbench::Folder;
use celln_authz_workbench::diff::{Direction, diff};

use super::Status;
use crate::output::{Format, Output};
use crate::{input, manifests, progress};

#[derive(clap::Args)]
#[command(after_help = "Exit status: 0 equal or narrower, 1 wider or mixed, 2 cannot decide.")]
pub struct Arguments {
    /// The manifests before the edit: a file, a folder or `-`
    old: PathBuf,
    /// The manifests after it
    new: PathBuf,
    /// Manifests that are on both sides, such as the catalogue; may be repeated
    #[arg(long, value_name = "PATH")]
    with: Vec<PathBuf>,
    #[command(flatten)]
    reading: manifests::Reading,
    #[command(flatten)]
    default: manifests::Namespace,
}

impl Arguments {
    pub fn run(self, component: &Component, output: &mut Output) -> Result<Status> {
        let all = [&self.old, &self.new].into_iter().chain(&self.with).chain(&self.with);
        input::ensure_one_stdin(&Vec::from_iter(all.map(PathBuf::as_path)))?;
        let read = |side| self.reading.read(&Vec::from_iter([side].into_iter().chain(&self.with)));
        let ((old, ignored_before), (new, ignored_after)) = (read(&self.old)?, read(&self.new)?);
        ignored_before.check_same_as(&ignored_after)?;
        let old = manifests::load(&old, &self.default.options(), component)?;
        // Applying a draft keeps the `uid` of the object that it replaces.
        let new = manifests::load(
            &new,
            &Options { uids: old.written_uids(), ..self.default.options() },
            component,
        )?;
        let diff = diff(
            &Folder::new(component, &old),
            &Folder::new(component, &new),
            &mut progress::bar(),
        )?;
        match output.format {
            Format::Json => output.json(&json::line(&diff)?)?,
            Format::Markdown => output.text(words::markdown(&diff))?,
            _ => output.text(words::text(&diff))?,
        }
        Ok(Status::of(!diff.has(Direction::Wider)))
    }
}
