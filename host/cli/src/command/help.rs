//! Generates shell completions and man pages from the command line's definition.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use celln_authz::Escaped;
use clap::CommandFactory;
use clap_complete::Shell;
use serde_json::json;

use super::Status;
use crate::output::Output;

pub fn completions(shell: Shell, output: &mut Output) -> Result<Status> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut crate::Arguments::command(), "celln-authz", &mut script);
    let script = String::from_utf8(script)?;
    output.result(&json!({"script": script}), || &script)?;
    Ok(Status::Allowed)
}

pub fn man(folder: &Path, output: &mut Output) -> Result<Status> {
    let name = folder.display().to_string();
    fs::create_dir_all(folder)
        .and_then(|()| clap_mangen::generate_to(crate::Arguments::command(), folder))
        .with_context(|| format!("cannot write to `{name}`"))?;
    output.result(&json!({"folder": name}), || {
        format!("wrote celln-authz.1, and a page for each command, to {}", Escaped(&name))
    })?;
    Ok(Status::Allowed)
}
