//! Installs the one compiler for which the component's bytes are reproducible.

use std::env;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};

const VERSION: &str = "1.96.0";
const PACKAGES: [&str; 2] = ["rust", "rust-std-wasm32-unknown-unknown"];

/// Returns the folder that holds the pinned `cargo` and `rustc`, which are installed from conda-forge on first use.
pub fn bin_folder() -> Result<PathBuf> {
    let home = env::home_dir().context("cannot find the home folder")?;
    let prefix = home.join(format!(".cache/celln-authz-build/rust-{VERSION}"));
    if !prefix.join("lib/rustlib/wasm32-unknown-unknown").is_dir() {
        let status = Command::new("micromamba")
            .args(["create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge"])
            .arg("--prefix")
            .arg(&prefix)
            .args(PACKAGES.map(|package| format!("{package}={VERSION}")))
            .status()
            .context("cannot run micromamba, which installs the component's compiler")?;
        ensure!(status.success(), "micromamba could not install Rust {VERSION}");
    }
    Ok(prefix.join("bin"))
}
