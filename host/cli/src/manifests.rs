//! The manifests that a command is pointed at.

use std::path::Path;

use anyhow::Result;
use celln_authz::Component;
use celln_authz_manifests::{Ignored, Manifests, Options, Repository, Sources};

use crate::output::note;

#[derive(clap::Args)]
pub struct Namespace {
    /// The namespace of objects that name none
    #[arg(short, long, value_name = "NS", default_value = "default", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    pub namespace: String,
}

impl Namespace {
    pub fn options(&self) -> Options {
        Options::drafts(&self.namespace)
    }
}

#[derive(clap::Args)]
pub struct Reading {
    /// Leave out what matches this pattern in each folder, as .celln-authzignore does; may be repeated
    #[arg(long, value_name = "GLOB")]
    exclude: Vec<String>,
    /// Let Kustomize fetch the remote resources that a kustomization names
    #[arg(long)]
    allow_remote: bool,
}

impl Reading {
    pub fn read(&self, paths: &[impl AsRef<Path>]) -> Result<(Sources, Ignored)> {
        Ok(Repository { exclude: self.exclude.clone(), allows_remote: self.allow_remote }
            .read(paths)?)
    }
}

pub fn load<'s>(
    sources: &'s Sources,
    options: &Options,
    component: &Component,
) -> Result<Manifests<'s>> {
    let manifests = Manifests::load(sources, options)?;
    manifests.check_dialect(component.dialect())?;
    for file in manifests.foreign_files() {
        note(&format!("passed over `{file}`, which holds no Kubernetes object"));
    }
    Ok(manifests)
}
