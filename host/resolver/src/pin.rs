//! Asks the gateway for a Secret's UID, which a resolver in Kubernetes may not read.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use axum::http::{StatusCode, header};
use celln_authz::{ObjectKey, SecretPin};
use serde::Deserialize;
use serde_json::json;

use celln_authz_server::{OutgoingToken, Peer, Watcher, is_certificate_error};

use crate::Settings;

const GATEWAY_TIMEOUT: Duration = Duration::from_secs(8);

pub struct Pinner {
    gateway: Peer,
    token: OutgoingToken,
}

/// Why the gateway gave no answer. The message is safe to show to the caller, and says which setting to check.
#[derive(Debug, thiserror::Error)]
pub enum PinError {
    #[error("the gateway cannot be reached at `gatewayUrl`")]
    Unreachable,
    #[error("the gateway's certificate is not trusted: check `gatewayCaFile`")]
    Untrusted,
    #[error("the gateway refused the resolver's token: check `gatewayTokenFile`")]
    WrongToken,
    #[error("the gateway answered {0} when it was asked for the key's Secret: see its log")]
    Status(u16),
    #[error("the gateway's answer about the key's Secret is malformed: check `gatewayUrl`")]
    Malformed,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Pinned {
    model_connection_uid: String,
    secret_uid: String,
}

impl Pinner {
    pub fn new(settings: &Settings, files: &mut Watcher) -> Result<Option<Self>> {
        match (&settings.gateway_url, &settings.gateway_token_file) {
            (None, None) => Ok(None),
            (Some(url), Some(token_file)) => Ok(Some(Self {
                gateway: Peer::new(
                    ("gatewayUrl", url),
                    ("gatewayCaFile", settings.gateway_ca_file.as_deref()),
                    files,
                )?,
                token: OutgoingToken::watch("gatewayTokenFile", token_file, files)?,
            })),
            _ => bail!("`gatewayUrl` and `gatewayTokenFile` go together"),
        }
    }

    /// Returns the Secret's UID, or `None` if the gateway would not use this Secret for this connection.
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
            .bearer_auth(self.token.current())
            .timeout(GATEWAY_TIMEOUT);
        let response = request
            .header(header::CONTENT_TYPE, "application/json")
            .body(body.to_string())
            .send()
            .await
            .map_err(|error| {
                let cause = if is_certificate_error(&error) {
                    PinError::Untrusted
                } else {
                    PinError::Unreachable
                };
                anyhow::Error::new(error).context(cause)
            })?;
        match response.status() {
            StatusCode::OK => {}
            StatusCode::CONFLICT => return Ok(None),
            StatusCode::UNAUTHORIZED => bail!(PinError::WrongToken),
            other => bail!(PinError::Status(other.as_u16())),
        }
        let answer = response.bytes().await.context(PinError::Unreachable)?;
        let pinned: Pinned = serde_json::from_slice(&answer).map_err(|_| PinError::Malformed)?;
        Ok((pinned.model_connection_uid == pin.connection_uid).then_some(pinned.secret_uid))
    }
}
