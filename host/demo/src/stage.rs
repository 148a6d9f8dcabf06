//! Starts the servers, in a folder that is removed afterwards.

use std::fs::{self, OpenOptions};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, mpsc};

use anyhow::{Context, Result};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use celln_authz::Component;
use celln_authz_executor::example::{Publisher, blake3, file_name};
use celln_authz_executor::random_id;
use celln_authz_services::{admission, example_executor, gateway, resolver};
use ed25519_dalek::SigningKey;
use ed25519_dalek::pkcs8::EncodePrivateKey;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::cluster;

const POLICY: &str = "objects/policy.json";

type Announce = Box<dyn FnOnce(&str) -> Result<()>>;

pub struct Stage {
    /// The URLs of the three services.
    pub resolver: String,
    pub admission: String,
    pub gateway: String,
    pub token: String,
    provider_calls: Arc<AtomicUsize>,
    folder: TempDir,
}

impl Stage {
    pub async fn set(component: &Component) -> Result<Self> {
        let (folder, token, provider_calls) = (TempDir::new()?, random_id()?, Arc::default());
        let (root, provider) = (folder.path(), start_provider(Arc::clone(&provider_calls)).await?);
        let (key, publisher) = (fresh_key()?, Publisher::new(fresh_key()?));
        let public = json!({"kty": "OKP", "crv": "Ed25519", "alg": "EdDSA", "use": "sig", "kid": "demo", "x": URL_SAFE_NO_PAD.encode(key.verifying_key())});
        fs::create_dir(root.join("objects"))?;
        let (objects, descriptor) = cluster::objects(&provider, &publisher);
        write(root, "objects/cluster.json", objects)?;
        write(root, &file_name(&blake3(&descriptor)), descriptor)?;
        write(root, POLICY, cluster::policy(&provider))?;
        write(root, "quotas.json", cluster::quota())?;
        write(root, "closure-policy.json", publisher.policy())?;
        write(root, "jwks.json", json!({"keys": [public]}))?;
        write(root, "key.pem", &*key.to_pkcs8_pem(Default::default())?)?;
        write(root, "token", &token)?;

        let start = |name: &str,
                     serve: fn(&Path, &Component, Announce) -> Result<()>,
                     mut config: Value| {
            config["listen"] = "127.0.0.1:0".into();
            write(root, name, config)?;
            let (file, component, (started, starting)) =
                (root.join(name), component.clone(), mpsc::channel());
            std::thread::spawn(move || {
                let announce = started.clone();
                let ended = serve(
                    &file,
                    &component,
                    Box::new(move |url| Ok(announce.send(Ok(url.to_owned()))?)),
                );
                ended.unwrap_or_else(|error| drop(started.send(Err(error))));
            });
            starting.recv()?.with_context(|| format!("the {name} did not start"))
        };
        let gateway = start(
            "gateway",
            gateway::serve,
            json!({
                "clusterId": "demo", "stateDir": "state", "objectsDir": "objects",
                "verificationKeysFile": "jwks.json", "registrationTokenFile": "token", "privateOrigins": [provider],
                "quotasFile": "quotas.json",
            }),
        )?;
        let executor = start(
            "executor",
            example_executor::serve,
            json!({"transportTokenFile": "token", "closuresDir": ".", "stateDir": "state", "gatewayUrl": gateway}),
        )?;
        let admission = start(
            "admission",
            admission::serve,
            json!({
                "clusterId": "demo", "stateDir": "state", "transportTokenFile": "token", "verificationKeysFile": "jwks.json",
                "executorUrl": executor, "executorTokenFile": "token", "closurePolicyFile": "closure-policy.json",
            }),
        )?;
        let resolver = start(
            "resolver",
            resolver::serve,
            json!({
                "clusterId": "demo", "stateDir": "state", "objectsDir": "objects",
                "transportTokenFile": "token", "signingKeyFile": "key.pem", "kid": "demo",
            }),
        )?;
        Ok(Self { resolver, admission, gateway, token, provider_calls, folder })
    }

    pub fn provider_calls(&self) -> usize {
        self.provider_calls.load(Ordering::Relaxed)
    }

    pub fn withdraw_policy(&self) -> Result<()> {
        Ok(fs::remove_file(self.folder.path().join(POLICY))?)
    }
}

async fn start_provider(calls: Arc<AtomicUsize>) -> Result<String> {
    let answer = move || async move {
        calls.fetch_add(1, Ordering::Relaxed);
        json!({"choices": [{"message": {"role": "assistant", "content": "Paris."}}], "usage": {"completion_tokens": 2}}).to_string()
    };
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("http://{}", listener.local_addr()?);
    tokio::spawn(
        axum::serve(listener, axum::Router::new().route("/chat", axum::routing::post(answer)))
            .into_future(),
    );
    Ok(url)
}

fn fresh_key() -> Result<SigningKey> {
    let mut seed = [0; 32];
    getrandom::fill(&mut seed).map_err(anyhow::Error::msg)?;
    Ok(SigningKey::from_bytes(&seed))
}

fn write(folder: &Path, name: &str, content: impl std::fmt::Display) -> Result<()> {
    let mut file =
        OpenOptions::new().write(true).create_new(true).mode(0o600).open(folder.join(name))?;
    Ok(file.write_all(content.to_string().as_bytes())?)
}
