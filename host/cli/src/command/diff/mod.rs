//! `diff` shows what an edit allows that was not allowed before, and the reverse.

mod history;
mod json;
#[cfg(feature = "services")]
mod live;
mod messages;

use std::path::PathBuf;

use anyhow::Result;
use celln_authz::Component;
use celln_authz_authoring::Folder;
use celln_authz_authoring::diff::{Direction, diff};

use celln_authz_authoring::history::impact;

use super::Status;
use crate::output::{Format, Output};
use crate::reports::page;
use crate::{input, manifests, progress};

#[derive(clap::Args)]
#[command(after_help = "Exit status: 0 equal or narrower, 1 wider or mixed, 2 cannot decide.")]
pub struct Arguments {
    /// The manifests before the edit: a file, a folder or `-`. Given alone, they are compared with the cluster
    old: PathBuf,
    /// The manifests after it
    #[cfg_attr(feature = "services", arg(required_unless_present = "cluster"))]
    #[cfg_attr(not(feature = "services"), arg(required = true))]
    new: Option<PathBuf>,
    /// Manifests that are on both sides, such as the catalogue; may be repeated
    #[arg(long, value_name = "PATH")]
    with: Vec<PathBuf>,
    /// Also count the runs that the edit would have refused or reduced, in what `ledger export` printed
    #[arg(long, value_name = "FILE")]
    history: Option<PathBuf>,
    #[command(flatten)]
    reading: manifests::Reading,
    #[command(flatten)]
    default: manifests::Namespace,
}

impl Arguments {
    pub fn run(self, component: &Component, output: &mut Output) -> Result<Status> {
        let [before, after] = match &self.new {
            Some(new) => {
                [&self.old, new].map(|side| [std::slice::from_ref(side), &self.with].concat())
            }
            None => [Vec::new(), [std::slice::from_ref(&self.old), &self.with].concat()],
        };
        input::ensure_one_stdin(&Vec::from_iter(
            before.iter().chain(&after).map(|path| path.as_path()),
        ))?;
        let history = input::history(self.history.as_deref(), &[&before[..], &after].concat())?;
        let (old, ignored_before) = self.reading.read(&before)?;
        let (new, ignored_after) = self.reading.read(&after)?;
        if self.new.is_some() {
            ignored_before.check_same_as(&ignored_after)?;
        }
        let sides = [old, new].map(|sources| (sources, self.default.options()));
        #[cfg(feature = "services")]
        let sides = self.add_live_objects(sides)?;
        let [(old, old_options), (new, mut new_options)] = sides;
        let old = manifests::load(&old, &old_options, component)?;
        // Applying a draft keeps the `uid` of the object that it replaces, so the new side takes the old UIDs.
        new_options.uids.extend(old.written_uids());
        let new = manifests::load(&new, &new_options, component)?;
        let [old, new] = [&old, &new].map(|manifests| Folder::new(component, manifests));
        let mut diff = diff(&old, &new, &mut progress::bar())?;
        let impact = history.map(|history| impact(&old, &new, history)).transpose()?;
        let impact = impact.as_ref();
        if self.new.is_none() && !std::mem::take(&mut diff.quota_changes).is_empty() {
            diff.caveats
                .push("quotas and prices are not kept in the cluster, and are not compared");
        }
        match output.format {
            Format::Json => output.json(&json::line(&diff, impact)?)?,
            Format::Markdown => output.text(messages::markdown(&diff, impact))?,
            Format::Html => output.bytes(
                page::of_diff([&old, &new], messages::for_page(&diff, impact))?.as_bytes(),
            )?,
            _ => output.text(messages::text(&diff, impact))?,
        }
        Ok(Status::of(!diff.has(Direction::Wider)))
    }
}
