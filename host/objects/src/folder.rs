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

/// A file system's clock ticks slowly, so a second edit this soon after the first may leave the
/// stamp as it was.
const CLOCK_TICK: Duration = Duration::from_millis(50);
const FEW_FILES: usize = 32;

pub type Objects = HashMap<ObjectKey, Vec<u8>>;

pub struct Folder {
    path: PathBuf,
    dialect: Dialect,
    last: Arc<Mutex<Option<Scan>>>,
}

struct Scan {
    started: Instant,
    /// None if it cannot vouch for the content.
    stamp: Option<Stamp>,
    objects: Result<Arc<Objects>, String>,
}

impl Folder {
    pub fn new(path: PathBuf, dialect: Dialect) -> Self {
        Self { path, dialect, last: Arc::default() }
    }

    pub(crate) async fn objects(&self) -> Result<Arc<Objects>> {
        let asked = Instant::now();
        let mut last = Arc::clone(&self.last).lock_owned().await;
        // Everyone who asked before a look began can share it.
        let current = last.as_mut().and_then(|look| {
            (look.started >= asked || look.renew_quickly(&self.path)).then(|| look.objects.clone())
        });
        let objects = match current {
            Some(objects) => objects,
            None => {
                let (path, dialect) = (self.path.clone(), self.dialect);
                let refresh = move || {
                    let look = look(&path, dialect, last.take());
                    last.insert(look).objects.clone()
                };
                tokio::task::spawn_blocking(refresh).await?
            }
        };
        objects.map_err(|cause| anyhow!("cannot load the objects: {cause}"))
    }
}

impl Scan {
    /// Whether a few files are as they were. Asking that takes less than waking another thread.
    fn renew_quickly(&mut self, path: &Path) -> bool {
        let started = Instant::now();
        let stamp =
            self.stamp.as_ref().filter(|stamp| stamp.files() <= FEW_FILES && self.objects.is_ok());
        let is_same = stamp.is_some_and(|stamp| Stamp::of(path).is_ok_and(|now| now == *stamp));
        self.started = if is_same { started } else { self.started };
        is_same
    }
}

fn look(path: &Path, dialect: Dialect, last: Option<Scan>) -> Scan {
    let (started, now) = (Instant::now(), SystemTime::now());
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

/// A folder that is being written or was never mounted must not pass for a cluster with less in it.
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
        let objects = |look: &Scan| look.objects.clone().unwrap();
        write("u1");
        thread::sleep(2 * CLOCK_TICK);
        let first = look(folder.path(), Dialect::ContractV1, None);
        let parsed = objects(&first);
        let mut last = look(folder.path(), Dialect::ContractV1, Some(first));
        assert!(Arc::ptr_eq(&parsed, &objects(&last)));

        // Edits of one size, as close together as they can be.
        for uid in ["u2", "u3", "u4", "u5"] {
            write(uid);
            last = look(folder.path(), Dialect::ContractV1, Some(last));
            assert!(
                objects(&last).values().all(|json| str::from_utf8(json).unwrap().contains(uid))
            );
        }
    }
}
