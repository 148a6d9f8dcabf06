//! Live objects for the services, from a folder of manifests or a Kubernetes API server.
//!
//! A read returns `None` only if the object does not exist. Anything else that goes wrong is an error, which a service
//! must answer as an outage and never as a refusal.

#![deny(clippy::expect_used, clippy::indexing_slicing, clippy::panic, clippy::unwrap_used)]
#![deny(missing_docs, clippy::missing_errors_doc)]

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

const TIME_LIMIT: Duration = Duration::from_secs(5);
/// The most single-object reads that the whole process makes at once, and so roughly the most connections that it keeps
/// to the API server.
const MAX_READS_AT_ONCE: usize = 32;

/// The place from which a service reads its objects.
pub enum Source {
    /// A folder of manifests that stands in for a cluster.
    Folder(Folder),
    /// A Kubernetes API server.
    Kubernetes(Kubernetes),
}

/// A handle for the reads of one request. They see every edit that was made before the handle was taken.
pub enum Reader<'a> {
    /// The objects that a folder held when the handle was taken.
    Folder(Arc<folder::Objects>),
    /// An API server, which is asked at every read.
    Kubernetes(&'a Kubernetes),
}

impl Source {
    /// Returns a reader for one request.
    ///
    /// # Errors
    /// The folder is empty, invalid, unreadable or being written, or reading it takes too long.
    pub async fn reader(&self) -> Result<Reader<'_>> {
        Ok(match self {
            Self::Folder(folder) => Reader::Folder(in_time(folder.objects()).await?),
            Self::Kubernetes(cluster) => Reader::Kubernetes(cluster),
        })
    }

    /// Starts to follow the objects of a cluster-scoped kind. A folder is quick to read and is not watched, so for a
    /// folder [`WatchedList::get`] always returns `None`.
    pub fn watch(&self, kind: Kind) -> WatchedList {
        match self {
            Self::Folder(_) => WatchedList::default(),
            Self::Kubernetes(cluster) => WatchedList::start(cluster.connection(), kind),
        }
    }

    /// Returns whether reads go to another server, and so put load on it.
    pub fn is_remote(&self) -> bool {
        matches!(self, Self::Kubernetes(_))
    }

    /// Checks that these kinds can be read in these namespaces, or in all namespaces if none is given.
    ///
    /// # Errors
    /// The folder cannot be loaded, or the API server denies a permission or does not answer in time.
    pub async fn check_access(&self, kinds: &[Kind], namespaces: &[String]) -> Result<()> {
        match self.reader().await? {
            Reader::Folder(_) => Ok(()),
            Reader::Kubernetes(cluster) => in_time(cluster.check_access(kinds, namespaces)).await,
        }
    }
}

impl Reader<'_> {
    /// Returns an object's JSON, or `None` if the object does not exist.
    ///
    /// # Errors
    /// The kind is Secret, or the API server fails or does not answer in time.
    pub async fn get(&self, kind: Kind, namespace: &str, name: &str) -> Result<Option<Vec<u8>>> {
        ensure!(kind != Kind::Secret, "a Secret's JSON is never handed out");
        self.read(&ObjectKey::new(kind, namespace, name)).await
    }

    /// Returns a Secret, or `None` if it does not exist.
    ///
    /// # Errors
    /// The Secret is malformed, or the API server fails or does not answer in time.
    pub async fn secret(&self, namespace: &str, name: &str) -> Result<Option<Secret>> {
        self.read(&ObjectKey::new(Kind::Secret, namespace, name))
            .await?
            .map(|json| Secret::parse(&json))
            .transpose()
    }

    /// Returns every object of a kind, in one namespace or in all.
    ///
    /// # Errors
    /// The kind is Secret, or the API server cannot give the whole list in time.
    pub async fn list(&self, kind: Kind, namespace: Option<&str>) -> Result<List> {
        ensure!(kind != Kind::Secret, "a Secret's JSON is never handed out");
        let is_listed = |key: &ObjectKey| {
            key.kind == kind && namespace.is_none_or(|namespace| key.namespace == namespace)
        };
        match self {
            Self::Folder(objects) => Ok(objects
                .iter()
                .filter(|(key, _)| is_listed(key))
                .map(|(_, json)| json.clone())
                .collect()),
            Self::Kubernetes(cluster) => cluster
                .list(kind, namespace)
                .await
                .with_context(|| format!("cannot list each {kind}")),
        }
    }

    /// Makes the reads that the component asked for, all at once, and returns what they found.
    ///
    /// # Errors
    /// A lookup asks for a Secret, or one of the reads fails.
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

/// Returns an object's key and UID, if its JSON has them.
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

/// Returns whether a namespace can have this name, which must be a DNS label.
pub fn is_namespace_name(name: &str) -> bool {
    name.len() <= 63 && !name.contains('.') && is_object_name(name)
}

/// Returns whether an object can have this name, which must be a DNS subdomain.
pub fn is_object_name(name: &str) -> bool {
    let is_label = |label: &str| {
        !label.is_empty()
            && label.trim_matches('-') == label
            && label.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
    };
    name.len() <= 253 && name.split('.').all(is_label)
}

async fn in_time<T>(read: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::time::timeout(TIME_LIMIT, read).await.context("the read took too long")?
}
