//! The keys that a service trusts.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use celln_authz::{Component, Escaped, MAX_KEY_SET_BYTES, Verifier};

use super::Settings;

const ISSUER: &str = "sympozium-control-plane";

/// The public keys of upstream's conformance bundle and of ours. Anyone can sign with them.
const PUBLISHED_KEYS: [&str; 4] = [
    "d04ab232742bb4ab3a1368bd4615e4e6d0224ab71a016baf8520a332c9778737",
    "a09aa5f47a6759802ff955f8dc2d2a14a5c99d23be97f864127ff9383455a4f0",
    "6e08aa452d02253e168f0416a31e614edacb36b7b0d2943bafdf4895297f8ef9",
    "feec117784c238373562b8817c8deb1c110fe2088f7e6fd3d34705799923ebb5",
];

pub struct TrustedKeys {
    pub verifier: Verifier,
    file: PathBuf,
}

impl TrustedKeys {
    pub fn configure(settings: &mut Settings, component: &Component) -> Result<Self> {
        let issuer: Option<String> = settings.optional("issuer")?;
        ensure!(
            issuer.is_none_or(|issuer| issuer == ISSUER),
            "`issuer` must be `{ISSUER}`, which the contract fixes"
        );
        let file = settings.required_path("verificationKeysFile")?;
        Ok(Self { verifier: component.verifier(read(&file, component)?)?, file })
    }

    /// A bad file leaves the old keys in force.
    pub fn reload(&self) -> bool {
        let reloaded = read(&self.file, self.verifier.component())
            .and_then(|jwks| Ok(self.verifier.reload(jwks)?));
        match &reloaded {
            Ok(()) => tracing::info!(event = "keys-reloaded"),
            Err(error) => {
                tracing::error!(event = "keys-kept", cause = %Escaped(&format!("{error:#}")))
            }
        }
        reloaded.is_ok()
    }
}

fn read(file: &Path, component: &Component) -> Result<Vec<u8>> {
    let checked = || {
        let mut jwks = Vec::new();
        File::open(file)?.take(MAX_KEY_SET_BYTES as u64 + 1).read_to_end(&mut jwks)?;
        match component
            .check_keys(&jwks)?
            .iter()
            .find(|key| PUBLISHED_KEYS.contains(&&*hex::encode(&key.bytes)))
        {
            Some(key) => {
                bail!("the key `{}` is a published test key, with which anyone can sign", key.kid)
            }
            None => Ok(jwks),
        }
    };
    checked().with_context(|| format!("`verificationKeysFile`: cannot trust `{}`", file.display()))
}
