//! Live objects for the services, from a folder of manifests or a Kubernetes API server.
//!
//! None means that an object does not exist. Any other failure is an error, which a service must
//! answer as an outage and never as a refusal.

mod client;
mod folder;
mod kubernetes;
mod proxy;
mod secret;
mod shared;
mod watch;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use celln_authz::{Kind, Lookup, ObjectKey};
use futures_util::future::try_join_all;
use serde::Deserialize;

pub use folder::Folder;
pub use kubernetes::Kubernetes;
pub use secret::Secret;
pub use shared::SharedReads;
pub use watch::WatchedList;

/// The JSON of each object of a kind. Callers that shared a read hold the same list.
pub type List = Arc<[Vec<u8>]>;

const PATIENCE: Duration = Duration::from_secs(5);
/// For the whole process, and so also about the most connections that it keeps to the API server.
const MAX_READS_AT_ONCE: usize = 32;

pub enum Source {
    Folder(Folder),
    Kubernetes(Kubernetes),
}

/// For the reads of one request. They see every edit that was made before it was taken.
pub enum Reader<'a> {
    Folder(Arc<folder::Objects>),
    Kubernetes(&'a Kubernetes),
}

impl Source {
    pub async fn reader(&self) -> Result<Reader<'_>> {
        Ok(match self {
            Self::Folder(folder) => Reader::Folder(in_time(folder.objects()).await?),
            Self::Kubernetes(cluster) => Reader::Kubernetes(cluster),
        })
    }

    /// Starts to follow the objects of a cluster-scoped kind. A folder is quick to read, so its list is always absent.
    pub fn watch(&self, kind: Kind) -> WatchedList {
        match self {
            Self::Folder(_) => WatchedList::default(),
            Self::Kubernetes(cluster) => WatchedList::start(cluster.connection(), kind),
        }
    }

    /// Whether a read costs another server anything.
    pub fn is_remote(&self) -> bool {
        matches!(self, Self::Kubernetes(_))
    }

    /// Whether these kinds can be read in these namespaces, or in all if none is given.
    pub async fn check_access(&self, kinds: &[Kind], namespaces: &[String]) -> Result<()> {
        match self.reader().await? {
            Reader::Folder(_) => Ok(()),
            Reader::Kubernetes(cluster) => in_time(cluster.check_access(kinds, namespaces)).await,
        }
    }
}

impl Reader<'_> {
    /// The object's JSON.
    pub async fn get(&self, kind: Kind, namespace: &str, name: &str) -> Result<Option<Vec<u8>>> {
        ensure!(kind != Kind::Secret, "a Secret's JSON is never handed out");
        self.read(&ObjectKey::new(kind, namespace, name)).await
    }

    pub async fn secret(&self, namespace: &str, name: &str) -> Result<Option<Secret>> {
        self.read(&ObjectKey::new(Kind::Secret, namespace, name))
            .await?
            .map(|json| Secret::parse(&json))
            .transpose()
    }

    /// Every object of a kind, in one namespace or in all.
    pub async fn list(&self, kind: Kind, namespace: Option<&str>) -> Result<List> {
        ensure!(kind != Kind::Secret, "a Secret's JSON is never handed out");
        let is_wanted = |key: &ObjectKey| {
            key.kind == kind && namespace.is_none_or(|namespace| key.namespace == namespace)
        };
        match self {
            Self::Folder(objects) => Ok(objects
                .iter()
                .filter(|(key, _)| is_wanted(key))
                .map(|(_, json)| json.clone())
                .collect()),
            Self::Kubernetes(cluster) => cluster
                .list(kind, namespace)
                .await
                .with_context(|| format!("cannot list each {kind}")),
        }
    }

    /// Makes the reads that the component asked for, all at once, and returns what they found.
    pub async fn fetch(&self, lookups: &[Lookup]) -> Result<Vec<Vec<u8>>> {
        let mut found = Vec::new();
        for lookups in lookups.chunks(MAX_READS_AT_ONCE) {
            found.extend(
                try_join_all(lookups.iter().map(|lookup| self.look_up(lookup)))
                    .await?
                    .into_iter()
                    .flatten(),
            );
        }
        Ok(found)
    }

    async fn look_up(&self, lookup: &Lookup) -> Result<Vec<Vec<u8>>> {
        match lookup {
            Lookup::One(key) => {
                self.get(key.kind, &key.namespace, &key.name).await.map(Vec::from_iter)
            }
            Lookup::All(kind) => Ok(self.list(*kind, None).await?.to_vec()),
        }
    }

    async fn read(&self, key: &ObjectKey) -> Result<Option<Vec<u8>>> {
        match self {
            Self::Folder(objects) => Ok(objects.get(key).cloned()),
            Self::Kubernetes(cluster) => {
                cluster.get(key).await.with_context(|| format!("cannot read {key}"))
            }
        }
    }
}

/// An object's key and UID, if its JSON has them.
pub fn identify(json: &[u8]) -> Option<(ObjectKey, String)> {
    #[derive(Deserialize)]
    struct Object {
        kind: String,
        metadata: Metadata,
    }
    #[derive(Deserialize)]
    struct Metadata {
        name: String,
        #[serde(default)]
        namespace: String,
        uid: String,
    }
    let Object { kind, metadata } = serde_json::from_slice(json).ok()?;
    Some((ObjectKey::new(Kind::named(&kind)?, &metadata.namespace, &metadata.name), metadata.uid))
}

/// A DNS label.
pub fn is_namespace_name(name: &str) -> bool {
    name.len() <= 63 && !name.contains('.') && is_object_name(name)
}

/// A DNS subdomain.
pub fn is_object_name(name: &str) -> bool {
    let is_label = |label: &str| {
        !label.is_empty()
            && label.trim_matches('-') == label
            && label.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
    };
    name.len() <= 253 && name.split('.').all(is_label)
}

async fn in_time<T>(read: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::time::timeout(PATIENCE, read).await.context("the read took too long")?
}
