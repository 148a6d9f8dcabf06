use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use celln_authz::Component;
use ed25519_dalek::SigningKey;
use ed25519_dalek::pkcs8::spki::der::pem::LineEnding;
use ed25519_dalek::pkcs8::{EncodePrivateKey, KeypairBytes};
use serde_json::json;

use super::Status;
use crate::output::{Output, pretty};

#[derive(clap::Args)]
pub struct Arguments {
    /// The key's ID: 1 to 64 letters, digits, `_` or `-`
    #[arg(long)]
    kid: String,
    /// Where to write the private key, as PKCS#8 PEM. An existing file is never replaced
    #[arg(long, value_name = "FILE", value_parser = crate::input::file_to_write())]
    out: PathBuf,
}

impl Arguments {
    pub fn run(self, component: &Component, output: &mut Output) -> Result<Status> {
        // Leaving out the public key makes this PKCS#8 version 1, which OpenSSL and Go both read.
        let mut key = KeypairBytes { secret_key: [0; 32], public_key: None };
        getrandom::fill(&mut key.secret_key)?;
        let x = URL_SAFE_NO_PAD.encode(SigningKey::from_bytes(&key.secret_key).verifying_key());
        let jwks = json!({"keys": [{"kty": "OKP", "crv": "Ed25519", "alg": "EdDSA", "use": "sig", "kid": self.kid, "x": x}]});
        component.check_keys(jwks.to_string()).context("no verifier would take this `--kid`")?;
        write_new(&self.out, key.to_pkcs8_pem(LineEnding::LF)?.as_bytes())
            .with_context(|| format!("cannot write a new key to `{}`", self.out.display()))?;
        output.result(&jwks, || pretty(&jwks))?;
        Ok(Status::Allowed)
    }
}

fn write_new(path: &Path, pem: &[u8]) -> io::Result<()> {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    let mut file = options.write(true).create_new(true).open(path)?;
    file.write_all(pem).and_then(|()| file.sync_all()).inspect_err(|_| drop(fs::remove_file(path)))
}
