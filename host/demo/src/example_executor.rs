//! The example executor, served over the executor protocol.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use celln_authz::Component;
use celln_authz_executor::example::{ExampleExecutor, Relay};
use celln_authz_executor::http::router;
use celln_authz_server::settings::naming_the_key;
use celln_authz_server::{Peer, Server, ServerSettings, Service, TransportToken};
use schemars::JsonSchema;
use serde::Deserialize;

/// The settings of `serve example-executor`.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Settings {
    #[serde(flatten, deserialize_with = "naming_the_key")]
    server: ServerSettings,
    /// The tokens that admission may present, one on each line.
    transport_token_file: PathBuf,
    /// The gateway to which each task is sent.
    gateway_url: String,
    /// Certificate authorities to trust for the gateway, besides the system's.
    gateway_ca_file: Option<PathBuf>,
    /// A folder of signed closure descriptors, each named by its hash.
    closures_dir: PathBuf,
    /// A folder in which it remembers its earlier processes.
    state_dir: PathBuf,
}

/// Serves until SIGTERM. `announce` is given the URL once requests can be sent.
///
/// # Errors
/// The configuration is invalid, or the address is taken.
pub fn serve(
    config: &Path,
    component: &Component,
    announce: impl FnOnce(&str) -> Result<()>,
) -> Result<()> {
    celln_authz_server::run(config, async |settings: Settings| {
        let mut server = Server::new(&settings.server, component)?;
        let token = TransportToken::watch(
            "transportTokenFile",
            &settings.transport_token_file,
            &mut server.files,
        )?;
        let authority = ("gatewayCaFile", settings.gateway_ca_file.as_deref());
        let Peer { client, url } =
            Peer::new(("gatewayUrl", &settings.gateway_url), authority, &mut server.files)?;
        let relay = Relay { client, gateway_url: url };
        let executor =
            ExampleExecutor::new(settings.closures_dir, settings.state_dir.join("owners"), relay)?;
        let token = Arc::new(token);
        server
            .serve(
                Arc::new(AlwaysReady),
                router(executor.into(), move |headers| token.admits(headers)),
                announce,
            )
            .await
    })
}

pub(crate) struct AlwaysReady;

impl Service for AlwaysReady {
    async fn ready(&self) -> Result<()> {
        Ok(())
    }
}
