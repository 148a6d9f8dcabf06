//! Values that come from files, and that follow those files when they change.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError, RwLock};

use anyhow::Result;

use crate::read_up_to;

/// The most bytes of a file that are compared. No loader accepts a larger file.
const MAX_FILE_BYTES: usize = 64 << 20;

/// The last good value that some files gave.
pub struct Watched<T>(Arc<Source<T>>);

struct Source<T> {
    files: Vec<PathBuf>,
    load: Box<dyn Fn() -> Result<T> + Send + Sync>,
    /// What the files held when `current` was loaded. Its lock keeps an older load from replacing a newer one.
    loaded_from: Mutex<Snapshot>,
    current: RwLock<Arc<T>>,
}

/// The mode and the content of each file, if it can be read. Times are not compared, because they are too coarse.
#[derive(PartialEq)]
pub(crate) struct Snapshot(Vec<Option<(u32, Vec<u8>)>>);

impl Snapshot {
    pub fn of(files: &[PathBuf]) -> Self {
        let read = |file: &PathBuf| {
            Some((file.metadata().ok()?.mode(), read_up_to(file, MAX_FILE_BYTES).ok()?))
        };
        Self(files.iter().map(read).collect())
    }
}

impl<T> Watched<T> {
    /// Returns the last good value, without checking the files.
    pub fn get(&self) -> Arc<T> {
        Arc::clone(&self.0.current.read().unwrap_or_else(PoisonError::into_inner))
    }

    /// Loads the value again if its files have changed.
    ///
    /// # Errors
    /// The changed files cannot be loaded. The old value then stays in force.
    pub fn refresh(&self) -> Result<()> {
        let mut loaded_from = self.0.loaded_from.lock().unwrap_or_else(PoisonError::into_inner);
        let snapshot = Snapshot::of(&self.0.files);
        if snapshot != *loaded_from {
            let value = Arc::new((self.0.load)()?);
            *self.0.current.write().unwrap_or_else(PoisonError::into_inner) = value;
            *loaded_from = snapshot;
            self.0.files.iter().take(1).for_each(|file| log_reloaded(file));
        }
        Ok(())
    }

    /// Returns what the files give now, or the old value if they are bad. The [`Watcher`] reports that error.
    pub fn latest(&self) -> Arc<T> {
        self.refresh().ok();
        self.get()
    }
}

impl<T> Clone for Watched<T> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

pub(crate) fn log_reloaded(file: &Path) {
    tracing::info!(event = "reloaded", file = %celln_authz::Escaped(&file.display().to_string()));
}

/// All the watched values of one service.
#[derive(Default)]
pub struct Watcher(Vec<Box<dyn Fn() -> Result<()> + Send + Sync>>);

impl Watcher {
    /// Calls `load` now, and again whenever one of the files has changed.
    ///
    /// # Errors
    /// The first call of `load` fails.
    pub fn watch<T: Send + Sync + 'static>(
        &mut self,
        files: Vec<PathBuf>,
        load: impl Fn() -> Result<T> + Send + Sync + 'static,
    ) -> Result<Watched<T>> {
        let loaded_from = Mutex::new(Snapshot::of(&files));
        let current = RwLock::new(Arc::new(load()?));
        let watched =
            Watched(Arc::new(Source { files, load: Box::new(load), loaded_from, current }));
        let own = watched.clone();
        self.0.push(Box::new(move || own.refresh()));
        Ok(watched)
    }

    /// Refreshes every value, even after one has failed, and returns the cause of each error.
    pub(crate) fn refresh(&self) -> Vec<String> {
        self.0
            .iter()
            .filter_map(|refresh| refresh().err())
            .map(|error| format!("{error:#}"))
            .collect()
    }
}
