//! Live objects for the services, from a folder of manifests or a Kubernetes API server.
//!
//! None means that an object does not exist. Any other failure is an error, which a service must
//! answer as an outage and never as a refusal.

mod folder;
mod kubernetes;
mod secret;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use celln_authz::{Kind, ObjectKey};

pub use folder::Folder;
pub use kubernetes::Kubernetes;
pub use secret::Secret;

const PATIENCE: Duration = Duration::from_secs(5);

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
        self.read(kind, namespace, name).await
    }

    pub async fn secret(&self, namespace: &str, name: &str) -> Result<Option<Secret>> {
        self.read(Kind::Secret, namespace, name).await?.map(|json| Secret::parse(&json)).transpose()
    }

    async fn read(&self, kind: Kind, namespace: &str, name: &str) -> Result<Option<Vec<u8>>> {
        // No object has such a name, and it must not become part of a URL.
        if !is_namespace_name(namespace) || !is_object_name(name) {
            return Ok(None);
        }
        let key = ObjectKey::new(kind, namespace, name);
        match self {
            Self::Folder(objects) => Ok(objects.get(&key).cloned()),
            Self::Kubernetes(cluster) => {
                in_time(cluster.get(&key)).await.with_context(|| format!("cannot read {key}"))
            }
        }
    }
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
