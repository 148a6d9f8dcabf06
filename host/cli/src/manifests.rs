//! Reads the manifests that a command's arguments name.

use std::path::{Path, PathBuf};

use anyhow::Result;
use celln_authz::Component;
use celln_authz_manifests::{Ignored, Manifests, Options, Repository, Sources};

#[cfg(feature = "services")]
use crate::live;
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
pub struct Input {
    /// Files, folders (searched for .yaml, .yml and .json) or `-`
    #[arg(value_name = "PATH")]
    #[cfg_attr(feature = "services", arg(required_unless_present = "cluster"))]
    #[cfg_attr(not(feature = "services"), arg(required = true))]
    pub paths: Vec<PathBuf>,
    #[command(flatten)]
    pub reading: Reading,
}

impl Input {
    /// Reads the files. If a cluster was named, this adds the cluster's objects that the files lack.
    pub fn read(&self, default: &Namespace) -> Result<(Sources, Options)> {
        let files = (self.reading.read(&self.paths)?.0, default.options());
        #[cfg(feature = "services")]
        if self.reading.live.is_given() {
            let (mut sources, mut options) = files;
            let drafted = live::drafted(&sources, &default.namespace)?;
            let objects = self.reading.live.read_all(&drafted, &default.namespace, false)?;
            live::add(&objects, &drafted, &mut sources, &mut options)?;
            return Ok((sources, options));
        }
        Ok(files)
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
    #[cfg(feature = "services")]
    #[command(flatten)]
    pub live: live::Arguments,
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
