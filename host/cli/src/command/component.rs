use std::path::{Path, PathBuf};

use anyhow::Result;
use celln_authz::{Component, Escaped};
use serde_json::json;

use super::Status;
use crate::output::Output;
use crate::saving::save;

#[derive(clap::Subcommand)]
pub enum Arguments {
    /// Show its digest, size, imports and exports
    Info,
    /// Write the .wasm itself, for another language to load
    Export {
        /// Where to write it; `-` is standard output
        file: PathBuf,
    },
}

impl Arguments {
    pub fn run(self, component: &Component, output: &mut Output) -> Result<Status> {
        let sha256 = component.sha256();
        let bytes = component.bytes().len();
        match self {
            Self::Info => {
                let imports = component.imports();
                let exports = component.exports();
                output.result(&json!({"sha256": sha256, "bytes": bytes, "imports": imports, "exports": exports}), || {
                    format!("sha256   {sha256}\nbytes    {bytes}\nimports  {}\nexports  {}", column(&imports), column(&exports))
                })?;
            }
            Self::Export { file } if file == Path::new("-") => output.bytes(component.bytes())?,
            Self::Export { file } => {
                let name = file.display().to_string();
                save(&file, component.bytes(), "WebAssembly file", |old| {
                    let mut magic = [0; 4];
                    old.read_exact(&mut magic).is_ok() && magic == *b"\0asm"
                })?;
                output.result(&json!({"sha256": sha256, "bytes": bytes, "file": name}), || {
                    format!("wrote {sha256} to {}", Escaped(&name))
                })?;
            }
        }
        Ok(Status::Allowed)
    }
}

fn column(names: &[String]) -> String {
    let names: Vec<_> = names.iter().map(|name| Escaped(name).to_string()).collect();
    if names.is_empty() { "none".into() } else { names.join("\n         ") }
}
