//! The manifests that a command is pointed at.

use anyhow::Result;
use celln_authz::Component;
use celln_authz_manifests::{Manifests, Options, Sources};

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
