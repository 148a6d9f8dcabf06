//! Starts the demo's servers as threads, in a folder that is removed afterwards.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::mpsc;

use anyhow::{Context, Result};
use celln_authz::Component;
use prometheus_client::metrics::counter::Counter;
use tempfile::TempDir;

use crate::setup::{POLICY_FILE, SERVERS, write_services};
use crate::{example_executor, example_provider};

pub struct Servers {
    provider_calls: Counter,
    folder: TempDir,
}

impl Servers {
    pub fn start(component: &Component) -> Result<Self> {
        // Another program can take a port after it is chosen and before it is used, so a failed start is tried once
        // more.
        Self::try_start(component).or_else(|_| Self::try_start(component))
    }

    fn try_start(component: &Component) -> Result<Self> {
        let servers = Self { provider_calls: Counter::default(), folder: TempDir::new()? };
        write_services(servers.folder.path())?;
        for name in SERVERS {
            let config = servers.config(name);
            let component = component.clone();
            let calls = servers.provider_calls.clone();
            let (started, starting) = mpsc::channel();
            std::thread::spawn(move || {
                let ended = serve(name, &config, &component, calls, |_| Ok(started.send(Ok(()))?));
                ended.unwrap_or_else(|error| drop(started.send(Err(error))));
            });
            starting.recv()?.with_context(|| format!("the {name} did not start"))?;
        }
        Ok(servers)
    }

    pub fn config(&self, name: &str) -> PathBuf {
        self.folder.path().join(format!("{name}.yaml"))
    }

    pub fn provider_calls(&self) -> u64 {
        self.provider_calls.get()
    }

    pub fn withdraw_policy(&self) -> Result<()> {
        Ok(fs::remove_file(self.folder.path().join(POLICY_FILE))?)
    }
}

fn serve(
    name: &str,
    config: &Path,
    component: &Component,
    calls: Counter,
    announce: impl FnOnce(&str) -> Result<()>,
) -> Result<()> {
    match name {
        "resolver" => celln_authz_resolver::serve(config, component, announce),
        "admission" => celln_authz_admission::serve(config, component, announce),
        "gateway" => celln_authz_gateway::serve(config, component, announce),
        "example-executor" => example_executor::serve(config, component, announce),
        _ => example_provider::serve_counting(config, component, calls, announce),
    }
}
