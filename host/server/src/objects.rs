//! Where a service reads Kubernetes objects.

use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use celln_authz::Dialect;
use celln_authz_objects::{Folder, Kubernetes, Source};
use schemars::JsonSchema;
use serde::Deserialize;

/// The settings that say where a service reads its objects.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ObjectSettings {
    /// A folder of manifests to read in place of a cluster. Each object needs a `uid`, and an edit counts from the
    /// next request.
    objects_dir: Option<PathBuf>,
    /// A kubeconfig for the API server. With neither this nor `objectsDir`, the pod's own service account is used.
    kubeconfig: Option<PathBuf>,
}

impl ObjectSettings {
    /// Returns the source of objects that the settings name.
    ///
    /// # Errors
    /// Both settings are given, `objectsDir` is not a folder, the kubeconfig cannot be used, or neither setting is
    /// given outside a pod.
    pub async fn connect(&self, dialect: Dialect) -> Result<Source> {
        match (&self.objects_dir, &self.kubeconfig) {
            (Some(_), Some(_)) => bail!("`objectsDir` and `kubeconfig` cannot both be set"),
            (Some(folder), None) if !folder.is_dir() => {
                bail!("`objectsDir`: `{}` is not a folder", folder.display())
            }
            (Some(folder), None) => Ok(Source::Folder(Folder::new(folder.clone(), dialect))),
            (None, Some(file)) => Ok(Source::Kubernetes(
                Kubernetes::connect(Some(file), None).await.context("`kubeconfig`")?,
            )),
            (None, None) => Ok(Source::Kubernetes(Kubernetes::in_cluster()?)),
        }
    }
}
