//! Where a service keeps its state, and where it reads its objects.

use std::path::Path;

use anyhow::{Context, Result, bail};
use celln_authz::Dialect;
use celln_authz_objects::{Folder, Kubernetes, Source};
use celln_authz_store::Location;

use super::{Settings, client_config};

/// The store that a configuration file names.
pub fn ledger_location(config: &Path) -> Result<Location> {
    Ok(store(&mut Settings::read(config)?)?.1)
}

/// With the key that chose it. There is no fallback to memory.
pub fn store(settings: &mut Settings) -> Result<(&'static str, Location)> {
    let authority = settings.path("databaseCaFile")?;
    match (settings.path("stateDir")?, settings.secret("databaseUrlFile")?) {
        (Some(folder), None) => Ok(("stateDir", Location::Folder(folder))),
        (None, Some(url)) => {
            let tls = client_config(authority.as_deref()).context("`databaseCaFile`")?;
            Ok(("databaseUrlFile", Location::Postgres { url, tls: tls.into() }))
        }
        _ => bail!("exactly one of `stateDir` and `databaseUrlFile` is required"),
    }
}

pub async fn object_source(settings: &mut Settings, dialect: Dialect) -> Result<Source> {
    match (settings.path("objectsDir")?, settings.path("kubeconfig")?) {
        (Some(_), Some(_)) => bail!("`objectsDir` and `kubeconfig` cannot both be set"),
        (Some(folder), None) if !folder.is_dir() => {
            bail!("`objectsDir`: `{}` is not a folder", folder.display())
        }
        (Some(folder), None) => Ok(Source::Folder(Folder::new(folder, dialect))),
        (None, Some(file)) => Ok(Source::Kubernetes(
            Kubernetes::connect(Some(&file), None).await.context("`kubeconfig`")?,
        )),
        (None, None) => Ok(Source::Kubernetes(Kubernetes::in_cluster()?)),
    }
}
