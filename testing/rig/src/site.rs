//! A folder with all that a gateway needs, and an issuer that it trusts.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use celln_authz::{Component, Issue, Operation, sha256};
use celln_authz_testing::{World, arguments, repository};
use ed25519_dalek::SigningKey;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::tls::IDENTITY;
use crate::{Gateway, Postgres, now};

pub const TOKEN: &str = "transport-token-marker";
pub const PROVIDER_KEY: &str = "provider-key-marker";

static COMPONENT: LazyLock<Component> = LazyLock::new(|| {
    Component::builder().cache_dir(repository("target/tmp/celln-authz")).build().unwrap()
});

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Store {
    Sqlite,
    Postgres,
}

pub struct Site {
    /// What the issuer resolves, and what [`Self::publish`] shows the gateway.
    pub world: World,
    pub config: Value,
    pub postgres: Option<Postgres>,
    binary: PathBuf,
    folder: TempDir,
}

impl Site {
    /// Its connection points at `origin`, with a key if that is HTTPS.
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
        let mut site = Self {
            world,
            config,
            postgres: None,
            binary: binary.into(),
            folder: TempDir::new().unwrap(),
        };
        if store == Store::Sqlite {
            site.config["stateDir"] = "state".into();
        } else {
            let postgres = Postgres::start().await;
            site.write("database-url", Postgres::url(postgres.port));
            (site.config["databaseUrlFile"], site.postgres) =
                ("database-url".into(), Some(postgres));
        }
        site.write("token", format!("{TOKEN}\n"));
        site.write("cert.pem", IDENTITY.cert.pem());
        site.write("key.pem", IDENTITY.signing_key.serialize_pem());
        site.trust(&[1]);
        site.publish(&site.world);
        site
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Owner-only, and whole or not at all.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        let draft = self.path("draft");
        fs::write(&draft, content).unwrap();
        fs::set_permissions(&draft, Permissions::from_mode(0o600)).unwrap();
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::rename(draft, self.path(name)).unwrap();
    }

    /// Key n has the ID `kn`.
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

    /// Writes a world's objects and its Secret, with any `/secret/object` laid over that.
    pub fn publish(&self, world: &World) {
        let namespace = world.get("/request/namespace").as_str().unwrap_or("team");
        let mut items: Vec<_> = world.named_objects().map(|(_, object)| object.clone()).collect();
        if world.get("/secret").is_object() {
            let metadata =
                json!({"name": "key", "namespace": namespace, "uid": world.get("/secret/uid")});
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

    /// The start of a one-shot with this UID, resolved just now.
    pub fn grant(&self, run_uid: &str) -> Grant {
        Grant::resolve(&self.world.clone().with("/run/metadata/uid", run_uid))
    }

    /// The command, with `--config` last.
    pub fn command(&self, arguments: &str) -> Command {
        self.write("gateway.json", self.config.to_string());
        // Ignoring this signal makes a limit on file size look like a full disk.
        let mut command = Command::new("sh");
        command
            .args(["-c", "trap '' XFSZ; exec \"$@\"", "sh"])
            .arg(&self.binary)
            .args(arguments.split(' '))
            .arg("--config")
            .arg(self.path("gateway.json"));
        // A gateway that took a proxy from its environment would reach no provider.
        command
            .env("XDG_CACHE_HOME", repository("target/tmp"))
            .env("ALL_PROXY", "http://127.0.0.1:1")
            .env_remove("NO_PROXY")
            .env_remove("no_proxy");
        if self.config["kubeconfig"].is_string() {
            command.env_remove("HTTPS_PROXY").env_remove("https_proxy");
        }
        command
    }

    pub fn start(&self) -> Gateway {
        Gateway::start(self.command("serve gateway"))
    }

    /// The run as `ledger show` prints it.
    pub fn ledger(&self, run_uid: &str) -> Value {
        let output =
            self.command(&format!("ledger show --format json --run {run_uid}")).output().unwrap();
        serde_json::from_slice(&output.stdout)
            .unwrap_or_else(|_| panic!("{}", String::from_utf8_lossy(&output.stderr)))
    }

    /// Runs statements on the store, behind the gateway's back.
    pub async fn sql(&self, statements: &str) {
        match &self.postgres {
            Some(postgres) => postgres.client().await.batch_execute(statements).await.unwrap(),
            None => self.sqlite().execute_batch(statements).unwrap(),
        }
    }

    pub fn sqlite(&self) -> rusqlite::Connection {
        rusqlite::Connection::open(self.path("state/ledger.sqlite")).unwrap()
    }

    /// Every byte that the store has on disk.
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

/// A decision, which a test may edit, and credentials for it.
#[derive(Clone)]
pub struct Grant {
    pub decision: Value,
    pub key: u8,
}

impl Grant {
    pub fn resolve(world: &World) -> Self {
        let (cluster, request) =
            arguments!(celln_authz, &world.clone().with("/request/now", now()));
        Self {
            decision: COMPONENT.resolve(&cluster, &request).unwrap().canonical.parse().unwrap(),
            key: 1,
        }
    }

    pub fn with(self, path: &str, value: impl Into<Value>) -> Self {
        Self { decision: World(self.decision).with(path, value).0, ..self }
    }

    /// Each is requests and output tokens.
    pub fn with_caps(self, run: [u64; 2], turn: [u64; 2]) -> Self {
        let cap =
            |[requests, tokens]: [u64; 2]| json!({"requests": requests, "outputTokens": tokens});
        self.with("/budget/runCap", cap(run)).with("/budget/turnCap", cap(turn))
    }

    pub fn enduring(self, max_turns: i64) -> Self {
        let incarnation =
            sha256(self.decision["run"]["uid"].to_string()).replace("sha256", "blake3");
        (self
            .with("/lifecycle", "enduring-initial")
            .with("/parent", json!({"incarnation": incarnation, "turnId": null})))
        .with("/budget/maxTurns", max_turns)
        .with("/budget/parentDeadlineUnix", now() + 7200)
    }

    pub fn turn(&self, id: &str) -> Self {
        self.clone()
            .with("/lifecycle", "enduring-turn")
            .with("/operation", "execution.turn")
            .with("/parent/turnId", id)
    }

    pub fn issued_at(self, time: i64) -> Self {
        self.with(
            "/windows",
            json!({"issuedAt": time, "notBefore": time, "admissionDeadline": time + 60}),
        )
    }

    pub fn cleanup(&self) -> Self {
        self.clone().with("/operation", "execution.cleanup").issued_at(now())
    }

    /// A new one each time, for the decision's own operation.
    pub fn permit(&self) -> String {
        self.credential(self.decision["operation"].as_str().unwrap().parse().unwrap())
    }

    pub fn credential(&self, operation: Operation) -> String {
        let issue = Issue::new(
            format!("k{}", self.key),
            operation,
            self.decision["windows"]["issuedAt"].as_i64().unwrap(),
        );
        COMPONENT
            .issue(self.decision.to_string(), issue, &SigningKey::from_bytes(&[self.key; 32]))
            .unwrap()
    }

    /// The body of an invoke.
    pub fn envelope(&self, request_id: &str, request: &Value) -> String {
        json!({"decision": self.decision, "requestId": request_id, "request": request}).to_string()
    }
}
