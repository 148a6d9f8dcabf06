//! Where a service keeps its state, and how it follows a change to its database URL.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use celln_authz_store::Location;
use rustls::ClientConfig;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::watched::{Snapshot, log_reloaded};
use crate::{Server, Service, Watcher, client_config, read_secret};

/// The settings that say where a service keeps its state.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct StoreSettings {
    /// A folder in which to keep an SQLite database, which suits one process. Give this or `databaseUrlFile`.
    state_dir: Option<PathBuf>,
    /// A file with the URL of a PostgreSQL database, which any number of replicas can share.
    database_url_file: Option<PathBuf>,
    /// Certificate authorities to trust for the database, besides the system's.
    database_ca_file: Option<PathBuf>,
}

impl StoreSettings {
    /// Opens a service's store with `open`. The server then calls [`Service::reconnect`] when the URL changes.
    ///
    /// # Errors
    /// The settings name no store or two, a file that they name cannot be used, or `open` fails.
    pub fn open<T>(
        &self,
        server: &mut Server,
        open: impl FnOnce(Location) -> Result<T>,
    ) -> Result<T> {
        let location = self.location_in(&mut server.files)?;
        if let (Some(url_file), Location::Postgres { tls, .. }) =
            (&self.database_url_file, &location)
        {
            let in_force = fingerprint(&location);
            server.database =
                Some(WatchedDatabase { url_file: url_file.clone(), tls: tls.clone(), in_force });
        }
        open(location).context(if self.state_dir.is_some() {
            "`stateDir`"
        } else {
            "`databaseUrlFile`"
        })
    }

    /// Returns the store's location, for a command that works beside the service.
    ///
    /// # Errors
    /// The settings name no store or two, or a file that they name cannot be used.
    pub fn location(&self) -> Result<Location> {
        self.location_in(&mut Watcher::default())
    }

    fn location_in(&self, files: &mut Watcher) -> Result<Location> {
        match (&self.state_dir, &self.database_url_file) {
            (Some(folder), None) => Ok(Location::Folder(folder.clone())),
            (None, Some(url_file)) => {
                let tls = client_config("databaseCaFile", self.database_ca_file.as_deref(), files)?;
                postgres(url_file, tls.into())
            }
            _ => bail!("exactly one of `stateDir` and `databaseUrlFile` is required"),
        }
    }
}

pub struct WatchedDatabase {
    url_file: PathBuf,
    tls: Box<ClientConfig>,
    in_force: Fingerprint,
}

/// The URL, and the certificates and keys that it names.
type Fingerprint = Option<(String, Snapshot)>;

impl WatchedDatabase {
    /// Moves the service to the URL in the file, if the URL or its TLS files have changed. After an error the service
    /// still uses the old URL, and the next call tries the new one again.
    pub async fn refresh(&mut self, service: &impl Service) -> Result<()> {
        let location = postgres(&self.url_file, self.tls.clone())?;
        let latest = fingerprint(&location);
        if latest != self.in_force {
            service
                .reconnect(location)
                .await
                .context("`databaseUrlFile`: cannot use the new URL")?;
            self.in_force = latest;
            log_reloaded(&self.url_file);
        }
        Ok(())
    }
}

fn postgres(url_file: &Path, tls: Box<ClientConfig>) -> Result<Location> {
    Ok(Location::Postgres { url: read_secret("databaseUrlFile", url_file)?, tls })
}

fn fingerprint(location: &Location) -> Fingerprint {
    let Location::Postgres { url, .. } = location else { return None };
    Some((url.clone(), Snapshot::of(&location.tls_files())))
}
