use std::path::PathBuf;

use anyhow::Result;
use celln_authz::Component;
use serde_json::{Value, json};

use super::Status;
use super::verdict::report_refusal;
use crate::output::{Output, bad, pretty, strong};
use crate::{input, time};

#[derive(clap::Args)]
pub struct Arguments {
    /// The credential, a compact JWS
    credential_file: PathBuf,
}

impl Arguments {
    pub fn run(self, component: &Component, output: &mut Output) -> Result<Status> {
        let unverified = match component.inspect(input::credential(&self.credential_file)?) {
            Ok(unverified) => unverified,
            Err(error) => return report_refusal(error, component, output),
        };
        let header: Value = serde_json::from_str(&unverified.header)?;
        let claims: Value = serde_json::from_str(&unverified.claims)?;
        output.result(&json!({"unverified": true, "header": header, "claims": claims}), || {
            let times = [("iat", "issued"), ("nbf", "valid from"), ("exp", "expires")].map(
                |(claim, meaning)| {
                    claims
                        .get(claim)
                        .and_then(Value::as_i64)
                        .map(|time| format!("\n{meaning:<10} {}", time::show(time)))
                },
            );
            format!(
                "{}: anyone could have written this; `verify` checks it\n{} {}\n{} {}{}",
                bad("unverified"),
                strong("header"),
                pretty(&header),
                strong("claims"),
                pretty(&claims),
                times.into_iter().flatten().collect::<String>(),
            )
        })?;
        Ok(Status::Allowed)
    }
}
