//! Writes a set of generated files, or compares them with the committed ones.

use std::collections::BTreeMap;
use std::fs;

use anyhow::{Context, Result, ensure};

use crate::repository;

/// The content of each generated file, by its path from the repository's root.
pub struct Generated(pub BTreeMap<String, Vec<u8>>);

impl Generated {
    pub fn write(&self) -> Result<()> {
        for path in self.stale() {
            let file = repository().join(path);
            fs::create_dir_all(file.parent().context("a file has a folder")?)?;
            fs::write(file, &self.0[path]).with_context(|| format!("cannot write {path}"))?;
            println!("wrote {path}");
        }
        Ok(())
    }

    pub fn check(&self) -> Result<()> {
        let stale = self.stale().collect::<Vec<_>>().join(", ");
        ensure!(stale.is_empty(), "out of date: {stale}. Run the same command without --check");
        println!("{} generated files are up to date", self.0.len());
        Ok(())
    }

    fn stale(&self) -> impl Iterator<Item = &str> {
        let is_current =
            |path, bytes| fs::read(repository().join(path)).is_ok_and(|old| &old == bytes);
        self.0
            .iter()
            .filter(move |(path, bytes)| !is_current(*path, *bytes))
            .map(|(path, _)| path.as_str())
    }
}
