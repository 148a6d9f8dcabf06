//! Asks the gateway for a Secret's UID, which a resolver in Kubernetes may not read.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use axum::http::{StatusCode, header};
use celln_authz::{ObjectKey, SecretPin};
use serde::Deserialize;
use serde_json::json;

use crate::shell::{Peer, Settings, read_secret};

const PATIENCE: Duration = Duration::from_secs(8);

pub struct Pinner {
    gateway: Peer,
    /// Read for each call, since the gateway takes up a new token with no signal.
    token_file: PathBuf,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Pinned {
    model_connection_uid: String,
    secret_uid: String,
}

impl Pinner {
    pub fn configure(settings: &mut Settings) -> Result<Option<Self>> {
        let gateway = Peer::configure(settings, "gatewayUrl", "gatewayCaFile")?;
        let token_file = settings.path("gatewayTokenFile")?;
        token_file.as_deref().map(read_token).transpose()?;
        ensure!(
            gateway.is_some() == token_file.is_some(),
            "`gatewayUrl` and `gatewayTokenFile` go together"
        );
        Ok(gateway.zip(token_file).map(|(gateway, token_file)| Self { gateway, token_file }))
    }

    /// None if the gateway would not use this Secret for this connection.
    pub async fn secret_uid(&self, secret: &ObjectKey, pin: &SecretPin) -> Result<Option<String>> {
        let body = json!({
            "namespace": secret.namespace,
            "connectionName": pin.connection_name,
            "modelConnectionSpecSha256": pin.connection_spec_sha256,
            "credentialSecretName": secret.name,
            "credentialSecretKey": pin.secret_key,
        });
        let request = self
            .gateway
            .client
            .post(format!("{}/internal/pin", self.gateway.url))
            .bearer_auth(read_token(&self.token_file)?)
            .timeout(PATIENCE);
        let response = request
            .header(header::CONTENT_TYPE, "application/json")
            .body(body.to_string())
            .send()
            .await
            .context("cannot reach the gateway")?;
        if response.status() == StatusCode::CONFLICT {
            return Ok(None);
        }
        ensure!(
            response.status() == StatusCode::OK,
            "the gateway answered {} to a pin",
            response.status().as_u16()
        );
        let pinned: Pinned = serde_json::from_slice(&response.bytes().await?)
            .context("the gateway's answer to a pin is malformed")?;
        Ok((pinned.model_connection_uid == pin.connection_uid).then_some(pinned.secret_uid))
    }
}

fn read_token(file: &Path) -> Result<String> {
    read_secret(file)
        .with_context(|| format!("`gatewayTokenFile`: cannot use `{}`", file.display()))
}
