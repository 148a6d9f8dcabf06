//! The example executor, served over the executor protocol.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};
use celln_authz::Component;
use celln_authz_executor::example::{ExampleExecutor, Relay};
use celln_authz_executor::http::router;

use crate::shell::{self, Peer, Service, Shell, TransportToken};

/// Serves until SIGTERM. `announce` is given the URL once requests can be sent.
pub fn serve(
    config: &Path,
    component: &Component,
    announce: impl FnOnce(&str) -> Result<()>,
) -> Result<()> {
    shell::run(config, async |mut settings| {
        let shell = Shell::configure(&mut settings, component)?;
        let token = Arc::new(TransportToken::configure(&mut settings, "transportTokenFile")?);
        let Peer { client, url } = Peer::configure(&mut settings, "gatewayUrl", "gatewayCaFile")?
            .context("`gatewayUrl` is required")?;
        let (closures, owners) = (
            settings.required_path("closuresDir")?,
            settings.required_path("stateDir")?.join("owners"),
        );
        settings.finish()?;
        let executor =
            Arc::new(ExampleExecutor::new(closures, owners, Relay { client, gateway_url: url })?);
        shell
            .serve(
                Arc::new(Callers(Arc::clone(&token))),
                router(executor, move |headers| token.admits(headers)),
                announce,
            )
            .await
    })
}

struct Callers(Arc<TransportToken>);

impl Service for Callers {
    fn reread_trust(&self) -> Result<()> {
        self.0.refresh()
    }

    async fn ready(&self) -> Result<()> {
        Ok(())
    }
}
