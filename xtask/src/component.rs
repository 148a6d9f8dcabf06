//! Builds `guest/` into the component, with the same bytes from any checkout.

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use sha2::{Digest, Sha256};
use wasmparser::{Parser, Payload};

use crate::generated::Generated;
use crate::{repository, toolchain};

const TARGET: &str = "wasm32-unknown-unknown";
const COPIES: [&str; 2] = ["host/library/component.wasm", "sdk/go/component.wasm"];

pub fn build() -> Result<Generated> {
    let module = compile()?;
    let component =
        wit_component::ComponentEncoder::default().validate(true).module(&module)?.encode()?;
    ensure_no_imports(&component)?;
    println!("sha256:{} ({} bytes)", hex::encode(Sha256::digest(&component)), component.len());
    Ok(Generated(COPIES.map(|path| (path.into(), component.clone())).into()))
}

fn compile() -> Result<Vec<u8>> {
    let bin = toolchain::bin_folder()?;
    let output = repository().join("target/guest");
    let cargo = |subcommand: &str| {
        let mut cargo = Command::new(bin.join("cargo"));
        // The outer Cargo and the user's settings must not reach the build.
        let settings =
            ["CARGO_PROFILE_", "CARGO_BUILD_", "CARGO_TARGET_", "CARGO_INCREMENTAL", "RUST"];
        for (name, _) in env::vars_os() {
            if settings.iter().any(|prefix| name.to_string_lossy().starts_with(prefix)) {
                cargo.env_remove(name);
            }
        }
        cargo.current_dir(repository().join("guest")).env("RUSTC", bin.join("rustc"));
        cargo.args([subcommand, "--locked", "--target", TARGET]);
        cargo
    };
    ensure!(cargo("fetch").status()?.success(), "cannot fetch the guest's dependencies");
    let status = cargo("build")
        .args(["--release", "--target-dir"])
        .arg(&output)
        .env("CARGO_ENCODED_RUSTFLAGS", flags()?.join("\x1f"))
        .status()?;
    ensure!(status.success(), "the guest did not build");
    Ok(fs::read(output.join(TARGET).join("release/celln_authz_guest.wasm"))?)
}

/// Returns the compiler's flags. A panic's location names its source file, so local paths are mapped away.
fn flags() -> Result<Vec<String>> {
    let cargo_home = env::var_os("CARGO_HOME")
        .map(PathBuf::from)
        .or_else(|| Some(env::home_dir()?.join(".cargo")));
    let mut flags = vec!["-Ctarget-feature=+simd128".to_owned()];
    for registry in
        fs::read_dir(cargo_home.context("cannot find Cargo's home")?.join("registry/src"))?
    {
        flags.push(format!("--remap-path-prefix={}=/crates", registry?.path().display()));
    }
    Ok(flags)
}

/// Checks that the component imports nothing. The encoder nests a component of its own to name the exported types, so
/// only the outer component and the core module count.
fn ensure_no_imports(component: &[u8]) -> Result<()> {
    let mut depth = 0;
    for payload in Parser::new(0).parse_all(component) {
        match payload? {
            Payload::Version { .. } => depth += 1,
            Payload::End(_) => depth -= 1,
            Payload::ImportSection(imports) => {
                ensure!(imports.count() == 0, "the core module has an import")
            }
            Payload::ComponentImportSection(imports) if depth == 1 => {
                ensure!(imports.count() == 0, "the component has an import");
            }
            _ => {}
        }
    }
    Ok(())
}
