//! Tells whether a folder has changed, without reading it.

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use crate::InputError;
use crate::walk::walk;

/// What the file system says of a folder's manifests. It differs after any edit that the file
/// system's clock can tell from the one before.
#[derive(PartialEq)]
pub struct Stamp(Vec<(PathBuf, u64, u64, Duration)>);

impl Stamp {
    pub fn of(folder: &Path) -> Result<Self, InputError> {
        use cap_std::fs::MetadataExt;
        let mut files = Vec::new();
        walk(
            folder,
            |_, _| Ok(false),
            |name, metadata, _| {
                // Unlike the time of modification, this one cannot be set back.
                let changed =
                    Duration::new(metadata.ctime().unsigned_abs(), metadata.ctime_nsec() as u32);
                files.push((name.into(), metadata.ino(), metadata.len(), changed));
                Ok(())
            },
        )?;
        Ok(Self(files))
    }

    /// None if there is no manifest.
    pub fn last_change(&self) -> Option<SystemTime> {
        self.0.iter().map(|(.., changed)| UNIX_EPOCH + *changed).max()
    }

    pub fn files(&self) -> usize {
        self.0.len()
    }

    pub fn empty_file(&self) -> Option<&Path> {
        self.0.iter().find(|(_, _, bytes, _)| *bytes == 0).map(|(name, ..)| name.as_path())
    }
}
