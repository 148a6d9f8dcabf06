//! Tests the cache of compiled code.

#![cfg(unix)]

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use celln_authz::Component;

use crate::*;

/// Loads the component with this folder as its cache, and returns the files that the folder then holds.
fn load(folder: &Path) -> Vec<PathBuf> {
    let verifier = Component::builder().cache_dir(folder).build().unwrap().verifier(JWKS).unwrap();
    verifier.verify(CREDENTIAL, DECISION, &context()).unwrap();
    fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path()).collect()
}

#[test]
#[ignore = "slow, because it compiles the component"]
fn an_entry_is_private_and_reused_until_it_is_damaged_or_exposed() {
    let home = tempfile::tempdir().unwrap();
    let folder = home.path().join("cache");
    let [entry] = &load(&folder)[..] else { panic!("not one entry") };
    let mode = |path: &Path| fs::metadata(path).unwrap().mode() & 0o777;
    let inode = || fs::metadata(entry).unwrap().ino();
    assert_eq!((mode(&folder), mode(entry)), (0o700, 0o600));

    let first = inode();
    load(&folder);
    assert_eq!(inode(), first);

    let mut damaged = fs::read(entry).unwrap();
    let middle = damaged.len() / 2;
    damaged[middle] ^= 1;
    fs::write(entry, &damaged).unwrap();
    load(&folder);
    assert_ne!(fs::read(entry).unwrap(), damaged);

    fs::set_permissions(entry, Permissions::from_mode(0o660)).unwrap();
    load(&folder);
    assert_eq!(mode(entry), 0o600);
}

#[test]
#[ignore = "slow, because it compiles the component"]
fn a_folder_that_others_can_write_is_not_used() {
    let folder = tempfile::tempdir().unwrap();
    fs::set_permissions(&folder, Permissions::from_mode(0o777)).unwrap();
    assert!(load(folder.path()).is_empty());
}

#[test]
#[ignore = "slow, because it compiles the component"]
fn a_folder_that_cannot_be_made_only_costs_time() {
    let file = tempfile::NamedTempFile::new().unwrap();
    assert!(load(&file.path().join("cache")).is_empty());
}
