use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use celln_authz::{Component, Issue, Operation};
use ed25519_dalek::SigningKey;
use ed25519_dalek::pkcs8::DecodePrivateKey;
use serde_json::json;

use super::Status;
use super::verdict::report_refusal;
use crate::output::Output;
use crate::{input, time};

#[derive(clap::Args)]
pub struct Arguments {
    /// The Ed25519 private key, as PKCS#8 PEM
    #[arg(long, value_name = "FILE")]
    key: PathBuf,
    /// The key's ID in the verifiers' key set
    #[arg(long)]
    kid: String,
    /// The decision, as `eval --decision-out` saves it
    #[arg(long, value_name = "FILE")]
    decision: PathBuf,
    /// execution.start, execution.turn, execution.read, execution.cleanup or model.invoke
    #[arg(long, value_name = "OP")]
    operation: Operation,
    #[command(flatten)]
    clock: time::Clock,
    /// When the credential expires [default: the latest that is allowed]
    #[arg(long, value_name = "T", value_parser = time::parse)]
    expires: Option<i64>,
    /// The credential's ID, of 16 to 128 characters [default: random]
    #[arg(long, value_name = "ID", allow_hyphen_values = true)]
    jti: Option<String>,
}

impl Arguments {
    pub fn run(self, component: &Component, output: &mut Output) -> Result<Status> {
        input::ensure_one_stdin(&[&self.key, &self.decision])?;
        let issue = Issue {
            expires_at: self.expires,
            jti: self.jti,
            ..Issue::new(self.kid, self.operation, self.clock.now())
        };
        match component.issue(input::decision(&self.decision)?, issue, &read_key(&self.key)?) {
            Ok(credential) => output.result(&json!({"credential": credential}), || &credential)?,
            Err(error) => return report_refusal(error, component, output),
        }
        Ok(Status::Allowed)
    }
}

fn read_key(path: &Path) -> Result<SigningKey> {
    SigningKey::from_pkcs8_pem(input::text(path)?.trim()).map_err(|_| {
        anyhow!(
            "`{}` is not an unencrypted Ed25519 private key in PKCS#8 PEM; `keygen` makes one",
            path.display()
        )
    })
}
