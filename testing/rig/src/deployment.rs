//! Sets up a folder with everything that the three services need, and starts them from it.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use celln_authz_executor::example::{Publisher, blake3, file_name};
use celln_authz_testing::{World, repository};
use ed25519_dalek::SigningKey;
use ed25519_dalek::pkcs8::EncodePrivateKey;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::tls::IDENTITY;
use crate::{Grant, Link, Postgres, Service};

pub const TOKEN: &str = "transport-token-marker";
pub const CELLN_TOKEN: &str = "celln-token-marker";
pub const PROVIDER_KEY: &str = "provider-key-marker";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Store {
    Sqlite,
    Postgres,
}

pub struct Deployment {
    /// The objects that the issuer resolves, and that [`Self::publish`] shows the gateway.
    pub world: World,
    /// The gateway's settings.
    pub config: Value,
    /// Admission's settings, which lack an `executorUrl` until an executor is started.
    pub admission: Value,
    pub resolver: Value,
    pub postgres: Option<Postgres>,
    /// The model provider's origin.
    pub origin: String,
    binary: PathBuf,
    folder: TempDir,
}

impl Deployment {
    /// Sets up a deployment whose connection points at `origin`. The connection has a key if the origin is HTTPS.
    pub async fn new(binary: impl Into<PathBuf>, store: Store, origin: &str) -> Self {
        let mut world =
            if origin.starts_with("https") { World::default() } else { World::default().keyless() };
        for policy in ["base", "tier"] {
            let route = format!("/{policy}/spec/routes/0");
            world = world
                .with(&format!("{route}/endpointOrigins/0"), origin)
                .with(&format!("{route}/allowInsecure"), true);
        }
        let world = world
            .with("/connection/spec/endpoint", format!("{origin}/v1/chat"))
            .with("/connection/spec/allowInsecure", true);
        let config = json!({
            "clusterId": "c",
            "listen": "127.0.0.1:0",
            "verificationKeysFile": "jwks.json",
            "registrationTokenFile": "token",
            "objectsDir": "objects",
            "privateOrigins": [origin],
            "providerCaFile": "cert.pem",
        });
        let admission = json!({
            "clusterId": "c",
            "listen": "127.0.0.1:0",
            "transportTokenFile": "token",
            "verificationKeysFile": "jwks.json",
            "executorTokenFile": "token",
            "closurePolicyFile": "closure-policy.json",
        });
        let resolver = json!({"clusterId": "c", "listen": "127.0.0.1:0", "transportTokenFile": "token", "objectsDir": "objects", "signingKeyFile": "k1.pem", "kid": "k1"});
        let postgres = if store == Store::Postgres { Some(Postgres::start().await) } else { None };
        let mut deployment = Self {
            world: world.clone(),
            config,
            admission,
            resolver,
            postgres,
            origin: origin.into(),
            binary: binary.into(),
            folder: TempDir::new().unwrap(),
        };
        deployment
            .postgres
            .iter()
            .for_each(|postgres| deployment.write("database-url", Postgres::url(postgres.port)));
        let (key, value) = if store == Store::Sqlite {
            ("stateDir", "state")
        } else {
            ("databaseUrlFile", "database-url")
        };
        for config in [&mut deployment.config, &mut deployment.admission, &mut deployment.resolver]
        {
            config[key] = value.into();
            config["shutdownDelaySeconds"] = 0.into();
        }
        for key in [1, 2] {
            deployment.write(
                &format!("k{key}.pem"),
                SigningKey::from_bytes(&[key; 32]).to_pkcs8_pem(Default::default()).unwrap(),
            );
        }
        deployment.write("token", format!("{TOKEN}\n"));
        deployment.write("celln-token", CELLN_TOKEN);
        deployment.write("cert.pem", IDENTITY.cert.pem());
        deployment.write("key.pem", IDENTITY.signing_key.serialize_pem());
        deployment.trust(&[1]);
        deployment.adopt(world);
        deployment
    }

    /// Signs a world's closure, publishes the world and makes it this deployment's.
    pub fn adopt(&mut self, mut world: World) {
        let publisher = Publisher::new(SigningKey::from_bytes(&[99; 32]));
        let descriptor = world.sign_closure(|profile, tools| publisher.compose(profile, tools));
        self.write(&format!("closures/{}", file_name(&blake3(&descriptor))), descriptor);
        self.write("closure-policy.json", publisher.policy().to_string());
        self.publish(&world);
        self.world = world;
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Writes a file that only its owner can read. The file is renamed into place, so no service sees half of it.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        let draft = self.path("draft");
        fs::write(&draft, content).unwrap();
        fs::set_permissions(&draft, Permissions::from_mode(0o600)).unwrap();
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::rename(draft, self.path(name)).unwrap();
    }

    /// Writes the key set that the services trust. Key 1 has the ID `k1`, and so on.
    pub fn trust(&self, keys: &[u8]) {
        let jwk = |key: &u8| {
            let x = URL_SAFE_NO_PAD.encode(SigningKey::from_bytes(&[*key; 32]).verifying_key());
            json!({"kty": "OKP", "crv": "Ed25519", "alg": "EdDSA", "use": "sig", "kid": format!("k{key}"), "x": x})
        };
        self.write(
            "jwks.json",
            json!({"keys": Value::from_iter(keys.iter().map(jwk))}).to_string(),
        );
    }

    /// Writes a world's objects and its Secret. Any changes under `/secret/object` are applied to the Secret.
    pub fn publish(&self, world: &World) {
        let namespace = world.get("/request/namespace").as_str().unwrap_or("team");
        let mut items: Vec<_> = world.named_objects().map(|(_, object)| object.clone()).collect();
        if world.get("/secret").is_object() {
            let metadata = json!({"name": "key", "namespace": namespace, "uid": world.get("/secret/uid"), "annotations": self.key_pins()});
            let data = json!({"OPENAI_API_KEY": PROVIDER_KEY, "ANTHROPIC_API_KEY": PROVIDER_KEY});
            let secret = World(
                json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": data}),
            );
            let changes = world.get("/secret/object").as_object().into_iter().flatten();
            items.push(
                changes.fold(secret, |secret, (path, value)| secret.with(path, value.clone())).0,
            );
        }
        self.write(
            &format!("objects/{namespace}.json"),
            json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string(),
        );
    }

    /// Returns the annotations that pin the key to this deployment's provider and Agent.
    pub fn key_pins(&self) -> Value {
        json!({"sympozium.ai/model-key-origin": self.origin, "sympozium.ai/model-key-owner": "Agent/agent"})
    }

    /// Makes the gateway and the resolver read the API server that this file names.
    pub fn use_cluster(&mut self, kubeconfig: &Path) {
        for config in [&mut self.config, &mut self.resolver] {
            config["objectsDir"] = Value::Null;
            config["kubeconfig"] = json!(kubeconfig);
        }
    }

    /// Starts a resolver that asks this gateway to pin its Secrets.
    pub fn serve_resolver_with(&mut self, gateway: &Service) -> Service {
        self.resolver["gatewayUrl"] = json!(gateway.url);
        self.resolver["gatewayTokenFile"] = "token".into();
        self.serve("resolver")
    }

    /// Makes the services that start after this call reach PostgreSQL over a [`Link`].
    pub async fn link_database(&mut self, round_trip: Duration) -> Link {
        let link = Link::start(self.postgres.as_ref().unwrap().port, round_trip).await;
        // The link gets a file of its own, because a running service would follow a change to the old one.
        self.write("linked-database-url", Postgres::url(link.port));
        for config in [&mut self.config, &mut self.admission, &mut self.resolver] {
            config["databaseUrlFile"] = "linked-database-url".into();
        }
        link
    }

    /// Resolves the start of a one-shot run with this UID, at the current time.
    pub fn grant(&self, run_uid: &str) -> Grant {
        Grant::resolve(&self.world.clone().with("/run/metadata/uid", run_uid))
    }

    /// Writes the settings that these arguments need, and returns the command with `--config` last.
    pub fn command(&self, arguments: &str) -> Command {
        let (file, config) = match arguments.split(' ').nth(1) {
            Some("admission") => ("admission.json", &self.admission),
            Some("resolver") => ("resolver.json", &self.resolver),
            _ => ("gateway.json", &self.config),
        };
        self.write(file, config.to_string());
        self.command_with(arguments, file)
    }

    pub fn command_with(&self, arguments: &str, config_file: &str) -> Command {
        // Ignoring this signal makes a limit on file size look like a full disk.
        let mut command = Command::new("sh");
        command
            .args(["-c", "trap '' XFSZ; exec \"$@\"", "sh"])
            .arg(&self.binary)
            .args(arguments.split(' '))
            .arg("--config")
            .arg(self.path(config_file));
        // A gateway that took a proxy from its environment would reach no provider.
        command
            .env("XDG_CACHE_HOME", repository("target/tmp"))
            .env("ALL_PROXY", "http://127.0.0.1:1")
            .env_remove("NO_PROXY")
            .env_remove("no_proxy");
        command.env_remove("HTTPS_PROXY").env_remove("https_proxy");
        command
    }

    pub fn start(&self) -> Service {
        self.serve("gateway")
    }

    pub fn serve(&self, service: &str) -> Service {
        Service::start(self.command(&format!("serve {service}")))
    }

    /// Starts an admission in front of the Celln at `url`. Every such front shares one journal.
    pub fn serve_front(&self, url: &str) -> Service {
        self.write("front.json", self.front_config(url).to_string());
        Service::start(self.command_with("serve admission", "front.json"))
    }

    pub fn front_config(&self, url: &str) -> Value {
        let mut config = self.admission.clone();
        let members = config.as_object_mut().unwrap();
        members.retain(|key, _| !key.starts_with("executor") && key != "closurePolicyFile");
        config["cellnUrl"] = url.into();
        config["cellnTokenFile"] = "celln-token".into();
        config
    }

    /// Starts our own admission in the place of Celln, with a token and a journal of its own.
    pub fn serve_back_end(&self) -> Service {
        let mut config = self.admission.clone();
        config.as_object_mut().unwrap().remove("databaseUrlFile");
        config["stateDir"] = "back-end".into();
        config["transportTokenFile"] = "celln-token".into();
        self.write("back-end.json", config.to_string());
        Service::start(self.command_with("serve admission", "back-end.json"))
    }

    /// Returns the run as `ledger show` prints it.
    pub fn ledger(&self, run_uid: &str) -> Value {
        let output =
            self.command(&format!("ledger show --format json --run {run_uid}")).output().unwrap();
        serde_json::from_slice(&output.stdout)
            .unwrap_or_else(|_| panic!("{}", String::from_utf8_lossy(&output.stderr)))
    }

    /// Runs a `ledger` command, which must succeed, and returns its lines of JSON.
    pub fn ledger_lines(&self, arguments: &str) -> Vec<Value> {
        let text = self.ledger_text(&format!("{arguments} --format json"));
        text.lines().map(|line| line.parse().unwrap()).collect()
    }

    pub fn ledger_text(&self, arguments: &str) -> String {
        let output = self.command(&format!("ledger {arguments}")).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    /// Writes the gateway's quotas. Each is a name and a spec, which selects every namespace unless it says otherwise.
    /// The deployment's model gets a price if `price` is an object.
    pub fn set_quotas(&mut self, quotas: &[(&str, Value)], mut price: Value) {
        let document = |kind, name, spec| json!({"apiVersion": "celln-authz/v1", "kind": kind, "metadata": {"name": name}, "spec": spec});
        let mut items = Vec::from_iter(quotas.iter().map(|(name, spec)| {
            let mut spec = spec.clone();
            spec.as_object_mut().unwrap().entry("namespaceSelector").or_insert(json!({}));
            document("ModelQuota", *name, spec)
        }));
        if price.is_object() {
            price["origin"] = json!(self.origin);
            price["model"] = json!("m");
            items.push(document(
                "ModelPrices",
                "list",
                json!({"currency": "USD", "models": [price]}),
            ));
        }
        self.write(
            "quotas.yaml",
            json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string(),
        );
        self.config["quotasFile"] = "quotas.yaml".into();
    }

    /// Runs SQL directly on the store `ledger`, `journal` or `decisions`, bypassing its service.
    pub async fn sql(&self, store: &str, statements: &str) {
        match &self.postgres {
            Some(postgres) => postgres.client().await.batch_execute(statements).await.unwrap(),
            None => self.sqlite(store).execute_batch(statements).unwrap(),
        }
    }

    pub fn sqlite(&self, store: &str) -> rusqlite::Connection {
        rusqlite::Connection::open(self.path(&format!("state/{store}.sqlite"))).unwrap()
    }

    /// Returns every byte that the store has on disk.
    pub fn stored_bytes(&self) -> Vec<u8> {
        fn read(path: &Path) -> Vec<u8> {
            let Ok(entries) = fs::read_dir(path) else { return fs::read(path).unwrap_or_default() };
            entries.map(|entry| read(&entry.unwrap().path())).collect::<Vec<_>>().concat()
        }
        read(
            &self
                .postgres
                .as_ref()
                .map_or(self.path("state"), |postgres| postgres.folder.path().into()),
        )
    }
}
