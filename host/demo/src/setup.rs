//! Writes a folder with everything that the services need to work together on loopback.

use std::fs::{self, OpenOptions};
use std::io::Write;
use std::net::TcpListener;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use celln_authz_executor::example::{Publisher, blake3, file_name};
use celln_authz_executor::random_id;
use ed25519_dalek::SigningKey;
use ed25519_dalek::pkcs8::spki::der::pem::LineEnding;
use ed25519_dalek::pkcs8::{EncodePrivateKey, KeypairBytes};
use serde_json::{Value, json};

use crate::cluster;

/// The names that `serve` takes, in the order in which to start the servers. Each has a configuration file of the
/// same name.
pub const SERVERS: [&str; 5] =
    ["example-provider", "gateway", "example-executor", "admission", "resolver"];

pub(crate) const POLICY_FILE: &str = "objects/policy.json";

/// Writes new keys and tokens, a configuration for each of [`SERVERS`] and for `run`, and a small cluster of
/// objects. Each server gets a port that is free now. Returns the files, which only their owner may read.
///
/// # Errors
/// One of the files exists already, in which case none is written, or the folder cannot be written to.
pub fn write_services(folder: &Path) -> Result<Vec<PathBuf>> {
    // The listeners are held together, so that no two servers are given the same port.
    let listeners =
        SERVERS.iter().map(|_| TcpListener::bind("127.0.0.1:0")).collect::<Result<Vec<_>, _>>()?;
    let mut addresses = [const { String::new() }; SERVERS.len()];
    for (address, listener) in addresses.iter_mut().zip(&listeners) {
        *address = listener.local_addr()?.to_string();
    }
    let mut files =
        Vec::from(configurations(&addresses).map(|(name, text)| (format!("{name}.yaml"), text)));
    files.extend(secrets()?);
    let [provider, ..] = addresses;
    files.extend(objects(&format!("http://{provider}"))?);

    let paths = Vec::from_iter(files.iter().map(|(name, _)| folder.join(name)));
    for path in &paths {
        ensure!(
            path.symlink_metadata().is_err(),
            "`{}` exists, so nothing was written",
            path.display()
        );
    }
    for (path, (_, text)) in paths.iter().zip(files) {
        write_private(path, &text).with_context(|| format!("cannot write `{}`", path.display()))?;
    }
    Ok(paths)
}

fn configurations(
    [provider, gateway, executor, admission, resolver]: &[String; 5],
) -> [(&'static str, String); 6] {
    [
        (
            "example-provider",
            format!(include_str!("../templates/example-provider.yaml"), provider = provider),
        ),
        (
            "gateway",
            format!(
                include_str!("../templates/gateway.yaml"),
                gateway = gateway,
                provider = provider
            ),
        ),
        (
            "example-executor",
            format!(
                include_str!("../templates/example-executor.yaml"),
                executor = executor,
                gateway = gateway
            ),
        ),
        (
            "admission",
            format!(
                include_str!("../templates/admission.yaml"),
                admission = admission,
                executor = executor
            ),
        ),
        (
            "resolver",
            format!(
                include_str!("../templates/resolver.yaml"),
                resolver = resolver,
                gateway = gateway
            ),
        ),
        (
            "run",
            format!(
                include_str!("../templates/run.yaml"),
                resolver = resolver,
                admission = admission,
                gateway = gateway
            ),
        ),
    ]
}

fn secrets() -> Result<Vec<(String, String)>> {
    let key = fresh_key()?;
    let x = URL_SAFE_NO_PAD.encode(key.verifying_key());
    let public = json!({"kty": "OKP", "crv": "Ed25519", "alg": "EdDSA", "use": "sig", "kid": "key-1", "x": x});
    // Without the public key this is PKCS#8 version 1, which OpenSSL and Go both read.
    let pem = KeypairBytes { secret_key: key.to_bytes(), public_key: None }
        .to_pkcs8_pem(LineEnding::LF)?;
    let mut files = vec![
        ("secrets/signing-key.pem".into(), pem.to_string()),
        ("jwks.json".into(), pretty(&json!({"keys": [public]}))),
    ];
    for service in ["resolver", "admission", "gateway", "executor"] {
        files.push((format!("secrets/{service}-token"), random_id()? + "\n"));
    }
    Ok(files)
}

/// Returns the files that hold the objects, the quota and the closure. The publisher's key signs that one closure,
/// and is then thrown away.
fn objects(provider: &str) -> Result<[(String, String); 5]> {
    let publisher = Publisher::new(fresh_key()?);
    let (objects, descriptor) = cluster::objects(provider, &publisher);
    Ok([
        ("objects/cluster.json".into(), pretty(&objects)),
        (POLICY_FILE.into(), pretty(&cluster::policy(provider))),
        ("quotas.json".into(), pretty(&cluster::quota())),
        ("closure-policy.json".into(), publisher.policy().to_string()),
        (format!("closures/{}", file_name(&blake3(&descriptor))), descriptor),
    ])
}

fn fresh_key() -> Result<SigningKey> {
    let mut seed = [0; 32];
    getrandom::fill(&mut seed).map_err(anyhow::Error::msg)?;
    Ok(SigningKey::from_bytes(&seed))
}

fn pretty(value: &Value) -> String {
    format!("{value:#}\n")
}

fn write_private(path: &Path, text: &str) -> std::io::Result<()> {
    fs::create_dir_all(path.parent().unwrap_or(path))?;
    OpenOptions::new()
        .write(true)
        .create_new(true)
        .mode(0o600)
        .open(path)?
        .write_all(text.as_bytes())
}
