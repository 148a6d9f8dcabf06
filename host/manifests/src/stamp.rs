//! Tells whether a folder has changed, without reading it.

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use crate::InputError;
use crate::walk::walk;

/// A snapshot of the file system's metadata for a folder's manifests. Two stamps differ after any edit, unless the
/// edit came too soon after the one before for the file system's clock to tell them apart.
#[derive(PartialEq)]
pub struct Stamp(Vec<(PathBuf, u64, u64, Duration)>);

impl Stamp {
    /// Takes a stamp of the manifests at any depth under a folder.
    ///
    /// # Errors
    /// Fails if a folder or a file's metadata cannot be read, or if a link is broken or leads outside the folder.
    pub fn of(folder: &Path) -> Result<Self, InputError> {
        use cap_std::fs::MetadataExt;
        let mut files = Vec::new();
        walk(
            folder,
            |_, _| Ok(false),
            |name, metadata, _| {
                // The time of the last status change is used because, unlike the time of modification, it cannot be
                // set back.
                let changed =
                    Duration::new(metadata.ctime().unsigned_abs(), metadata.ctime_nsec() as u32);
                files.push((name.into(), metadata.ino(), metadata.len(), changed));
                Ok(())
            },
        )?;
        Ok(Self(files))
    }

    /// Returns the time of the latest change to any manifest, or `None` if there is no manifest.
    pub fn last_change(&self) -> Option<SystemTime> {
        self.0.iter().map(|(.., changed)| UNIX_EPOCH + *changed).max()
    }

    /// Returns the number of manifest files.
    pub fn files(&self) -> usize {
        self.0.len()
    }

    /// Returns the path of a manifest file that has no content, if there is one.
    pub fn empty_file(&self) -> Option<&Path> {
        self.0.iter().find(|(_, _, bytes, _)| *bytes == 0).map(|(name, ..)| name.as_path())
    }
}
