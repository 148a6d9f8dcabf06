//! Reads a live cluster, and adds each of its objects to the sources as a file of its own.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use celln_authz::{Kind, Lookup, ObjectKey};
use celln_authz_manifests::{Manifests, Options, Sources};
use celln_authz_objects::{Kubernetes, Reader, identify};
use serde_json::Value;

#[derive(clap::Args)]
#[group(skip)]
#[command(group = clap::ArgGroup::new("cluster").args(["kubeconfig", "context"]).multiple(true))]
pub struct Arguments {
    /// Read from this cluster what the files lack, except Secrets
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// Read what the files lack from this context, of `--kubeconfig` or else of kubectl's own file
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
    /// Read every namespace of the cluster, and not only `-n` and those in the files
    #[arg(short = 'A', long, requires = "cluster")]
    pub all_namespaces: bool,
}

/// The JSON of each object that was read.
pub type Objects = Vec<Vec<u8>>;

impl Arguments {
    pub fn is_given(&self) -> bool {
        self.kubeconfig.is_some() || self.context.is_some()
    }

    pub fn read(&self, read: impl AsyncFnOnce(&Reader<'_>) -> Result<Objects>) -> Result<Objects> {
        tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
            let cluster =
                Kubernetes::connect(self.kubeconfig.as_deref(), self.context.clone()).await?;
            read(&Reader::Kubernetes(&cluster)).await
        })
    }

    /// Reads every policy and the catalogue, and the objects of each namespace that is asked for or holds a draft.
    pub fn read_all(
        &self,
        drafted: &BTreeSet<ObjectKey>,
        namespace: &str,
        lists_namespaces: bool,
    ) -> Result<Objects> {
        let names = drafted
            .iter()
            .map(|key| if key.kind == Kind::Namespace { &*key.name } else { &*key.namespace });
        let names = BTreeSet::from_iter(names.chain([namespace]).filter(|name| !name.is_empty()));
        self.read(async |reader| {
            let mut objects = Vec::new();
            for kind in Kind::ALL
                .into_iter()
                .filter(|kind| ![Kind::Secret, Kind::AgentRunTurn].contains(kind))
            {
                if kind == Kind::Namespace && !self.all_namespaces && !lists_namespaces {
                    let lookups =
                        names.iter().map(|name| Lookup::One(ObjectKey::new(kind, "", name)));
                    objects.extend(reader.fetch(&Vec::from_iter(lookups)).await?);
                } else if kind.is_namespaced() && !self.all_namespaces {
                    for name in &names {
                        objects.extend_from_slice(&reader.list(kind, Some(name)).await?);
                    }
                } else {
                    objects.extend_from_slice(&reader.list(kind, None).await?);
                }
            }
            Ok(objects)
        })
    }
}

pub fn drafted(sources: &Sources, namespace: &str) -> Result<BTreeSet<ObjectKey>> {
    let drafts = Manifests::load(sources, &Options::drafts(namespace))?;
    Ok(drafts.objects().map(|(key, _)| key.clone()).collect())
}

/// Adds live objects to the sources. A draft takes the place of the live object with its name, and keeps that object's
/// `uid`.
pub fn add<'o>(
    live: impl IntoIterator<Item = &'o Vec<u8>>,
    drafted: &BTreeSet<ObjectKey>,
    sources: &mut Sources,
    options: &mut Options,
) -> Result<()> {
    for json in live {
        let (key, uid) =
            identify(json).context("the API server returned an object with no name or `uid`")?;
        if drafted.contains(&key) {
            options.uids.insert(key, uid);
        } else {
            let name =
                Path::new("<cluster>").join(&key.namespace).join(key.kind.name()).join(&key.name);
            sources.add(&name, as_file(json)?.as_bytes())?;
        }
    }
    Ok(())
}

/// Formats an object with a line for each field, so that a finding can point at one.
fn as_file(json: &[u8]) -> Result<String> {
    let mut object: Value = serde_json::from_slice(json)?;
    if let Some(Value::Object(metadata)) = object.get_mut("metadata") {
        metadata.insert("managedFields".into(), Value::Null);
    }
    Ok(format!("{object:#}"))
}
