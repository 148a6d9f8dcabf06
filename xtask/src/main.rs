//! Regenerates the files that are committed but derived. This program is never shipped.

mod component;
mod fixtures;
mod generated;
mod go;
mod schemas;
mod toolchain;

use std::path::Path;

use anyhow::Result;
use clap::{Parser, Subcommand};

#[derive(Parser)]
#[command(bin_name = "cargo xtask", about)]
struct Arguments {
    #[command(subcommand)]
    task: Task,
    /// Change nothing, and fail if the committed files differ
    #[arg(long, global = true)]
    check: bool,
}

#[derive(Subcommand)]
enum Task {
    /// Build the WebAssembly component with the pinned compiler
    Component,
    /// Write the conformance bundle in `fixtures/`
    Fixtures,
    /// Write the Go module's bindings from the WIT
    Go,
    /// Write the JSON Schemas for editors
    Schemas,
}

fn main() -> Result<()> {
    let Arguments { task, check } = Arguments::parse();
    let files = match task {
        Task::Component => component::build()?,
        Task::Fixtures => fixtures::generate()?,
        Task::Go => go::generate()?,
        Task::Schemas => schemas::generate()?,
    };
    if check { files.check() } else { files.write() }
}

fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask is inside the repository")
}
