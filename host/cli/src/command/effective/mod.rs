//! `effective` shows what each namespace may use.

mod json;
mod text;

use anyhow::{Result, ensure};
use celln_authz::{Component, Kind};
use celln_authz_authoring::Folder;

use super::Status;
use crate::output::{Format, Output, some_of};
use crate::places::Places;
use crate::reports::page;
use crate::{manifests, progress};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    input: manifests::Input,
    /// Show only this namespace. It is also that of objects that name none
    #[arg(short, long, value_name = "NS", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    namespace: Option<String>,
}

impl Arguments {
    pub fn run(self, component: &Component, output: &mut Output) -> Result<Status> {
        let default =
            manifests::Namespace { namespace: self.namespace.clone().unwrap_or("default".into()) };
        let (sources, options) = self.input.read(&default)?;
        let manifests = manifests::load(&sources, &options, component)?;
        let all: Vec<_> = manifests.keys(Kind::Namespace).collect();
        ensure!(
            !all.is_empty(),
            "the files hold no Namespace; add one, since its labels decide which policies apply"
        );
        let wanted: Vec<_> = all
            .iter()
            .copied()
            .filter(|key| self.namespace.as_ref().is_none_or(|name| *name == key.name))
            .collect();
        ensure!(
            !wanted.is_empty(),
            "there is no Namespace `{}`. The files hold {}",
            default.namespace,
            some_of(all.iter().map(|key| &key.name))
        );

        let folder = Folder::new(component, &manifests);
        let places = Places::new(&manifests);
        let mut progress = progress::bar();
        folder.check_catalogue_is_there(&folder)?;
        if output.format == Format::Html {
            output.bytes(page::of_effective(&folder, &wanted)?.as_bytes())?;
            return Ok(Status::Allowed);
        }
        let documents = manifests.quota_documents(component)?.checked()?;
        for (batch, namespaces) in wanted.chunks(Folder::BATCH).enumerate() {
            let labels =
                Vec::from_iter(namespaces.iter().map(|namespace| folder.labels(namespace)));
            let allowed =
                folder.effective_in(namespaces)?.into_iter().zip(documents.quotas.select(&labels)?);
            for (namespace, (permissions, quotas)) in namespaces.iter().zip(allowed) {
                match output.format {
                    Format::Json => {
                        output.json(&json::line(namespace, &permissions, &quotas, places))?
                    }
                    _ => output.text(text::sheet(namespace, &permissions, &quotas, places))?,
                }
            }
            progress(batch * Folder::BATCH, wanted.len());
        }
        Ok(Status::Allowed)
    }
}
