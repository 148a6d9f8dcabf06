//! The keys that a service trusts.

use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use anyhow::{Context, Result, bail, ensure};
use celln_authz::{Component, MAX_KEY_SET_BYTES, Verifier};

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
    in_force: Mutex<Vec<u8>>,
}

impl TrustedKeys {
    pub fn configure(settings: &mut Settings, component: &Component) -> Result<Self> {
        let issuer: Option<String> = settings.optional("issuer")?;
        ensure!(
            issuer.is_none_or(|issuer| issuer == ISSUER),
            "`issuer` must be `{ISSUER}`, which the contract fixes"
        );
        let file = settings.required_path("verificationKeysFile")?;
        let jwks = read(&file)
            .and_then(|jwks| refuse_published(&jwks, component).map(|()| jwks))
            .with_context(|| untrusted(&file))?;
        Ok(Self { verifier: component.verifier(&jwks)?, file, in_force: jwks.into() })
    }

    /// Reads the file again. After an error the old keys are still in force.
    pub fn refresh(&self) -> Result<()> {
        let refresh = || {
            let mut in_force = self.in_force.lock().unwrap_or_else(PoisonError::into_inner);
            let jwks = read(&self.file)?;
            if jwks != *in_force {
                refuse_published(&jwks, self.verifier.component())?;
                self.verifier.reload(&jwks)?;
                *in_force = jwks;
            }
            anyhow::Ok(())
        };
        refresh().with_context(|| untrusted(&self.file))
    }
}

/// Also checks that the key set is well formed.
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

fn read(file: &Path) -> Result<Vec<u8>> {
    super::read_up_to(file, MAX_KEY_SET_BYTES)
}

fn untrusted(file: &Path) -> String {
    format!("`verificationKeysFile`: cannot trust `{}`", file.display())
}
