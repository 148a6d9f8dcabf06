//! A folder of manifests as a cluster. It is parsed again only when the file system says that it
//! has changed.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result, anyhow, bail, ensure};
use celln_authz::{Dialect, ObjectKey};
use celln_authz_manifests::{Manifests, Options, Sources, Stamp};
use tokio::sync::Mutex;

/// The assumed resolution of a file system's clock. A second edit this soon after the first may leave the folder's
/// stamp as it was.
const CLOCK_TICK: Duration = Duration::from_millis(50);
const MAX_QUICK_FILES: usize = 32;

pub type Objects = HashMap<ObjectKey, Vec<u8>>;

/// A folder of manifests, with the objects that it held when it was last read.
pub struct Folder {
    path: PathBuf,
    dialect: Dialect,
    last: Arc<Mutex<Option<Scan>>>,
}

struct Scan {
    started: Instant,
    /// The folder's stamp, or `None` if an equal stamp would not prove that the content is unchanged.
    stamp: Option<Stamp>,
    objects: Result<Arc<Objects>, String>,
}

impl Folder {
    /// Returns a source for the folder at `path`. Nothing is read until a reader is taken.
    pub fn new(path: PathBuf, dialect: Dialect) -> Self {
        Self { path, dialect, last: Arc::default() }
    }

    pub(crate) async fn objects(&self) -> Result<Arc<Objects>> {
        let asked = Instant::now();
        let mut last = Arc::clone(&self.last).lock_owned().await;
        // Every caller who asked before a scan began can share that scan.
        let current = last.as_mut().and_then(|scan| {
            (scan.started >= asked || scan.renew_quickly(&self.path)).then(|| scan.objects.clone())
        });
        let objects = match current {
            Some(objects) => objects,
            None => {
                let path = self.path.clone();
                let dialect = self.dialect;
                let refresh = move || {
                    let scan = scan(&path, dialect, last.take());
                    last.insert(scan).objects.clone()
                };
                tokio::task::spawn_blocking(refresh).await?
            }
        };
        objects.map_err(|cause| anyhow!("cannot load the objects: {cause}"))
    }
}

impl Scan {
    /// Renews the scan of a small folder if its files are unchanged, and returns whether it did. Checking a few files
    /// takes less time than waking another thread.
    fn renew_quickly(&mut self, path: &Path) -> bool {
        let started = Instant::now();
        let stamp = self
            .stamp
            .as_ref()
            .filter(|stamp| stamp.files() <= MAX_QUICK_FILES && self.objects.is_ok());
        let is_same = stamp.is_some_and(|stamp| Stamp::of(path).is_ok_and(|now| now == *stamp));
        self.started = if is_same { started } else { self.started };
        is_same
    }
}

fn scan(path: &Path, dialect: Dialect, last: Option<Scan>) -> Scan {
    let started = Instant::now();
    let now = SystemTime::now();
    let stamp = match Stamp::of(path) {
        Ok(stamp) => stamp,
        Err(input_error) => {
            return Scan { started, stamp: None, objects: Err(input_error.to_string()) };
        }
    };
    if let Some(last) =
        last.filter(|last| last.stamp.as_ref() == Some(&stamp) && last.objects.is_ok())
    {
        return Scan { started, ..last };
    }
    let objects = load(path, dialect, &stamp).map(Arc::new).map_err(|error| format!("{error:#}"));
    let is_settled = stamp.last_change().is_some_and(|change| change + CLOCK_TICK < now);
    Scan { started, stamp: is_settled.then_some(stamp), objects }
}

/// Parses the folder. A folder that is being written or was never mounted is an error, so that it cannot pass for a
/// cluster with fewer objects.
fn load(path: &Path, dialect: Dialect, stamp: &Stamp) -> Result<Objects> {
    stamp.last_change().with_context(|| format!("`{}` holds no manifest", path.display()))?;
    if let Some(file) = stamp.empty_file() {
        bail!("`{}` is empty", file.display());
    }
    let sources = Sources::read(&[path])?;
    ensure!(Stamp::of(path)? == *stamp, "the folder changed while it was read");
    let manifests = Manifests::load(&sources, &Options::exact())?;
    manifests.check_dialect(dialect)?;
    Ok(manifests.objects().map(|(key, json)| (key.clone(), json)).collect())
}

#[cfg(test)]
mod tests {
    use std::{fs, thread};

    use super::*;

    #[test]
    fn only_a_changed_folder_is_parsed_again() {
        let folder = tempfile::tempdir().unwrap();
        let write = |uid| {
            fs::write(
                folder.path().join("a.yaml"),
                format!("{{apiVersion: v1, kind: Namespace, metadata: {{name: a, uid: {uid}}}}}"),
            )
            .unwrap()
        };
        let objects = |scan: &Scan| scan.objects.clone().unwrap();
        write("u1");
        thread::sleep(2 * CLOCK_TICK);
        let first = scan(folder.path(), Dialect::ContractV1, None);
        let parsed = objects(&first);
        let mut last = scan(folder.path(), Dialect::ContractV1, Some(first));
        assert!(Arc::ptr_eq(&parsed, &objects(&last)));

        // These edits have the same size and follow each other as quickly as possible.
        for uid in ["u2", "u3", "u4", "u5"] {
            write(uid);
            last = scan(folder.path(), Dialect::ContractV1, Some(last));
            assert!(
                objects(&last).values().all(|json| str::from_utf8(json).unwrap().contains(uid))
            );
        }
    }
}
