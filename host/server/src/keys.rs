//! The keys that a service trusts.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use celln_authz::{Component, MAX_KEY_SET_BYTES, Verifier};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{Watched, Watcher, read_up_to};

const ISSUER: &str = "sympozium-control-plane";

/// The public keys of upstream's conformance bundle and of ours. Anyone can sign with them.
const PUBLISHED_KEYS: [&str; 4] = [
    "d04ab232742bb4ab3a1368bd4615e4e6d0224ab71a016baf8520a332c9778737",
    "a09aa5f47a6759802ff955f8dc2d2a14a5c99d23be97f864127ff9383455a4f0",
    "6e08aa452d02253e168f0416a31e614edacb36b7b0d2943bafdf4895297f8ef9",
    "feec117784c238373562b8817c8deb1c110fe2088f7e6fd3d34705799923ebb5",
];

/// The settings that say whose credentials a service trusts.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TrustSettings {
    /// The public keys whose credentials are trusted, as `keygen` prints them. Published test keys are refused.
    verification_keys_file: PathBuf,
    /// Upstream's setting. If it is given, it must be `sympozium-control-plane`.
    issuer: Option<String>,
}

/// A verifier whose keys follow the `verificationKeysFile`.
pub struct TrustedKeys {
    /// The verifier, which holds the last good set of keys.
    pub verifier: Verifier,
    /// The watch on the file. Loading puts the keys into `verifier`, so the watch holds no value.
    file: Watched<()>,
}

impl TrustedKeys {
    /// Loads the keys, and has `files` load them again when their file changes.
    ///
    /// # Errors
    /// `issuer` is not the contract's, or the file is unreadable, is malformed or holds a published test key.
    pub fn watch(
        settings: &TrustSettings,
        component: &Component,
        files: &mut Watcher,
    ) -> Result<Self> {
        ensure!(
            settings.issuer.as_ref().is_none_or(|issuer| issuer == ISSUER),
            "`issuer` must be `{ISSUER}`, which the contract fixes"
        );
        let file = settings.verification_keys_file.clone();
        let verifier = component.verifier(read(&file, component)?)?;
        let own = verifier.clone();
        let file = files
            .watch(vec![file.clone()], move || Ok(own.reload(read(&file, own.component())?)?))?;
        Ok(Self { verifier, file })
    }

    /// Reads the file again.
    ///
    /// # Errors
    /// The file is unreadable, is malformed or holds a published test key. The old keys then stay in force.
    pub fn refresh(&self) -> Result<()> {
        self.file.refresh()
    }
}

/// Checks that a key set is well formed and holds no published test key.
///
/// # Errors
/// The set is malformed, holds a published test key, or the component gave no verdict.
pub fn refuse_published(jwks: &[u8], component: &Component) -> Result<()> {
    match component
        .check_keys(jwks)?
        .iter()
        .find(|key| PUBLISHED_KEYS.contains(&&*hex::encode(&key.bytes)))
    {
        Some(key) => {
            bail!("the key `{}` is a published test key, with which anyone can sign", key.kid)
        }
        None => Ok(()),
    }
}

fn read(file: &Path, component: &Component) -> Result<Vec<u8>> {
    read_up_to(file, MAX_KEY_SET_BYTES)
        .and_then(|jwks| refuse_published(&jwks, component).map(|()| jwks))
        .with_context(|| format!("`verificationKeysFile`: cannot trust `{}`", file.display()))
}
