//! The signing key. It never enters the component.

use std::path::{Path, PathBuf};
use std::sync::{PoisonError, RwLock};

use anyhow::{Context, Result, anyhow};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use celln_authz::{Component, Issue, Operation};
use ed25519_dalek::SigningKey;
use ed25519_dalek::pkcs8::DecodePrivateKey;
use serde_json::json;

use celln_authz_server::{read_secret, refuse_published, settings};

use crate::settings::SigningSettings;

pub struct Signer {
    config: PathBuf,
    component: Component,
    /// The key's ID and the key.
    key: RwLock<(String, SigningKey)>,
}

impl Signer {
    pub fn new(config: &Path, settings: &SigningSettings, component: &Component) -> Result<Self> {
        Ok(Self {
            config: config.into(),
            component: component.clone(),
            key: read(settings, component)?.into(),
        })
    }

    /// Reads `kid` and `signingKeyFile` again, and changes both at once.
    pub fn reload(&self) -> Result<()> {
        let key = read(&settings::read_part(&self.config)?, &self.component)?;
        *self.key.write().unwrap_or_else(PoisonError::into_inner) = key;
        Ok(())
    }

    pub fn sign(
        &self,
        decision: &str,
        operation: Operation,
        now: i64,
    ) -> Result<String, celln_authz::Error> {
        let (kid, key) = &*self.key.read().unwrap_or_else(PoisonError::into_inner);
        self.component.issue(decision, Issue::new(kid, operation, now), key)
    }
}

fn read(settings: &SigningSettings, component: &Component) -> Result<(String, SigningKey)> {
    let kid = settings.kid.clone();
    let pem = read_secret("signingKeyFile", &settings.signing_key_file)?;
    let key = SigningKey::from_pkcs8_pem(&pem).map_err(|_| {
        anyhow!("`signingKeyFile` is not an unencrypted Ed25519 private key in PKCS#8 PEM; `keygen` makes one")
    })?;
    let x = URL_SAFE_NO_PAD.encode(key.verifying_key());
    let public =
        json!({"kty": "OKP", "crv": "Ed25519", "alg": "EdDSA", "use": "sig", "kid": kid, "x": x});
    refuse_published(json!({"keys": [public]}).to_string().as_bytes(), component)
        .context("no verifier may trust this `kid` and `signingKeyFile`")?;
    Ok((kid, key))
}
