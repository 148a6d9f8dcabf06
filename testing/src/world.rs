//! Provides a small cluster in which one run is accepted, and ways to edit it.

use serde_json::{Value, json};

pub const NOW: i64 = 1_790_000_000;

/// A cluster, as a map from short names such as `run` or `tier` to objects. The members `request` and `secret` are not
/// Kubernetes objects.
#[derive(Clone, Debug)]
pub struct World(pub Value);

impl Default for World {
    /// Returns a harness one-shot with the tools `count`, `fetch` and `notes`, under the policies `base` and `tier`.
    /// The policy `other` does not select its namespace.
    fn default() -> Self {
        let mut count = tool("count", "none");
        count["limits"]["timeoutMillis"] = 5000.into();
        let mut fetch = tool("fetch", "external-side-effects");
        fetch["limits"]["https"] = json!({
            "allowHosts": ["c.example.com", "a.example.com", "b.example.com"],
            "maxRequests": 8,
            "maxResponseBytes": 4096,
            "timeoutMillis": 8000,
        });
        fetch["entryPoint"] = "/https-fetch".into();
        let mut notes = tool("notes", "external-side-effects");
        notes["limits"]["artifacts"] = json!({"operation": "write", "maxOperations": 32, "maxFiles": 64, "maxFileBytes": 2048, "maxTotalBytes": 65536});
        let references = ["count", "fetch", "notes"].map(reference);

        let base = policy(json!({}), json!([40, 240, 400_000, 7200, 180]));
        let mut tier = policy(
            json!({"matchLabels": {"tier": "gold"}}),
            json!([16, 300, 120_000, 10_800, 200]),
        );
        tier["runtimeProfiles"][0]["limits"] = runtime_limits();
        for (index, tool) in [&count, &fetch, &notes].into_iter().enumerate() {
            tier["tools"][index]["limits"] = tool["limits"].clone();
        }
        Self(json!({
            "request": {"clusterId": "c", "now": NOW, "window": 60, "operation": "execution.start"},
            "secret": {"name": "key", "uid": "key-uid", "deleting": false},
            "namespace": {
                "apiVersion": "v1",
                "kind": "Namespace",
                "metadata": {"name": "team", "uid": "ns", "labels": {"kubernetes.io/metadata.name": "team", "tier": "gold"}},
            },
            "run": Self::object("AgentRun", "run", json!({
                "agentRef": "agent",
                "backend": "celln",
                "task": "harness-task",
                "model": {"connectionRef": "connection", "model": "m"},
                "cellnSelection": {"toolRefs": [], "clusterToolRefs": references},
            })),
            "agent": Self::object("Agent", "agent", json!({"runtimeRef": "wrapper", "authRefs": [{"provider": "p", "secret": "key"}]})),
            "wrapper": Self::object("AgentRuntime", "wrapper", json!({"image": "", "cellnProfileRef": reference("profile")})),
            "profile": Self::object("CellnRuntimeProfile", "profile", profile()),
            "count": Self::object("ClusterCellnTool", "count", count),
            "fetch": Self::object("ClusterCellnTool", "fetch", fetch),
            "notes": Self::object("ClusterCellnTool", "notes", notes),
            "base": Self::object("CellnExecutionPolicy", "base", base),
            "tier": Self::object("CellnExecutionPolicy", "tier", tier),
            "other": Self::object("CellnExecutionPolicy", "other", json!({"namespaceSelector": {"matchLabels": {"tier": "tin"}}})),
            "connection": Self::object("ModelConnection", "connection", json!({
                "provider": "p",
                "protocol": "openai-chat",
                "endpoint": "https://a.example/v1",
                "models": ["m"],
                "secretRef": "key",
            })),
        }))
    }
}

impl World {
    /// Returns a live object, whose `uid` is its name. The namespace is ignored for a cluster-scoped kind.
    pub fn object(kind: &str, name: &str, spec: Value) -> Value {
        let metadata = json!({"name": name, "namespace": "team", "uid": name, "generation": 1});
        json!({"apiVersion": "sympozium.ai/v1alpha1", "kind": kind, "metadata": metadata, "spec": spec})
    }

    /// Makes the run a direct one, with no model and only the tool `count`.
    pub fn direct(self) -> Self {
        self.without("/run/spec/model")
            .with("/run/spec/cellnSelection/clusterToolRefs", json!([reference("count")]))
    }

    pub fn enduring(self) -> Self {
        let asked = json!({"leaseSeconds": 3600, "maxTurns": 7, "maxModelRequests": 50, "maxOutputTokens": 30000});
        self.with("/run/spec/executionLifecycle", "enduring").with("/run/spec/enduring", asked)
    }

    /// Adds the AgentRunTurn `name`, whose `uid` is its name.
    pub fn with_turn(self, name: &str, message: &str) -> Self {
        let spec = json!({"runName": self.get("/run/metadata/name"), "runUID": self.get("/run/metadata/uid"), "message": message});
        self.with(&format!("/{name}"), Self::object("AgentRunTurn", name, spec))
    }

    /// Passes the profile and the run's tools to `compose` to be signed, and returns their descriptor.
    pub fn sign_closure(
        &mut self,
        compose: impl FnOnce(&mut Value, &mut [Value]) -> String,
    ) -> String {
        let names: Vec<_> = crate::items(self.get("/run/spec/cellnSelection/clusterToolRefs"))
            .map(|tool| crate::text(&tool["name"]).to_owned())
            .collect();
        let mut tools: Vec<_> = names.iter().map(|name| self.0[name]["spec"].take()).collect();
        let descriptor = compose(&mut self.0["profile"]["spec"], &mut tools);
        names.iter().zip(tools).for_each(|(name, spec)| self.0[name]["spec"] = spec);
        descriptor
    }

    /// Removes the connection's Secret, and makes both policies allow that.
    pub fn keyless(self) -> Self {
        self.without("/connection/spec/secretRef")
            .with("/base/spec/routes/0/auth", "none")
            .with("/tier/spec/routes/0/auth", "none")
    }

    /// Selects the dialect `sympozium-0.12`.
    pub fn sympozium(self) -> Self {
        self.with("/request/dialect", "sympozium-0.12")
    }

    /// Selects the dialect `sympozium-0.12`, and removes `routes` from both policies.
    pub fn open(self) -> Self {
        self.sympozium().without("/base/spec/routes").without("/tier/spec/routes")
    }

    /// Moves the objects to a namespace with another name and UID.
    pub fn in_namespace(self, name: &str) -> Self {
        let moved = ["run", "agent", "wrapper", "connection"].into_iter();
        let world = moved
            .fold(self, |world, object| world.with(&format!("/{object}/metadata/namespace"), name));
        ["/request/namespace", "/namespace/metadata/name", "/namespace/metadata/uid"]
            .into_iter()
            .fold(world, |world, path| world.with(path, name))
    }

    /// Sets the value at a JSON Pointer, making the objects on the way. An index may be one past the end.
    pub fn with(mut self, path: &str, value: impl Into<Value>) -> Self {
        let mut place = &mut self.0;
        for step in path.split('/').skip(1) {
            place = match place {
                Value::Array(items) => {
                    let index: usize = step.parse().expect("an index");
                    items.resize(items.len().max(index + 1), Value::Null);
                    &mut items[index]
                }
                other => &mut other[step.replace("~1", "/")],
            };
        }
        *place = value.into();
        self
    }

    pub fn without(mut self, path: &str) -> Self {
        let (parent, last) = path.rsplit_once('/').expect("a JSON Pointer");
        match self.0.pointer_mut(parent) {
            Some(Value::Array(items)) => drop(items.remove(last.parse().expect("an index"))),
            Some(Value::Object(members)) => {
                drop(members.remove(&last.replace("~1", "/")).expect("a member to remove"))
            }
            _ => panic!("{path} has no parent"),
        }
        self
    }

    pub fn get(&self, path: &str) -> &Value {
        self.0.pointer(path).unwrap_or(&Value::Null)
    }

    /// Returns each Kubernetes object with its short name.
    pub fn named_objects(&self) -> impl Iterator<Item = (&String, &Value)> {
        self.0
            .as_object()
            .into_iter()
            .flatten()
            .filter(|(name, _)| !["request", "secret"].contains(&name.as_str()))
    }

    pub fn objects(&self) -> Vec<Vec<u8>> {
        self.named_objects().map(|(_, object)| object.to_string().into()).collect()
    }
}

/// Returns the [`World`]'s cluster and request, in the interface types of the module `$api`.
#[macro_export]
macro_rules! arguments {
    ($api:ident, $world:expr) => {{
        let world: &$crate::World = $world;
        let text = |path| world.get(path).as_str().map(str::to_owned);
        let namespace = text("/request/namespace").unwrap_or("team".into());
        let secret = text("/secret/name").map(|name| $api::Secret {
            namespace: namespace.clone(),
            name,
            uid: text("/secret/uid").unwrap_or_default(),
            deleting: world.get("/secret/deleting") == true,
        });
        let kinds = {
            use $api::Kind::*;
            [
                Namespace,
                AgentRun,
                Agent,
                AgentRuntime,
                CellnRuntimeProfile,
                ClusterCellnTool,
                CellnExecutionPolicy,
                ModelConnection,
                AgentRunTurn,
                Secret,
            ]
        };
        let cluster = $api::Cluster {
            objects: world.objects(),
            secrets: secret.into_iter().collect(),
            searched: kinds.map($api::Lookup::All).into(),
        };
        let request = $api::Request {
            namespace,
            run: "run".into(),
            cluster_id: text("/request/clusterId").unwrap_or_default(),
            now: world.get("/request/now").as_i64().unwrap_or_default(),
            admission_window: world.get("/request/window").as_i64().unwrap_or_default(),
            operation: text("/request/operation").unwrap_or_default(),
            turn: None,
            first_read: None,
            with_operation: false,
            incarnation: text("/request/incarnation"),
            replacements: Vec::new(),
            removals: Vec::new(),
        };
        (cluster, request)
    }};
}

/// Returns the [`World`]'s dialect, in the interface type of the module `$api`.
#[macro_export]
macro_rules! dialect {
    ($api:ident, $world:expr) => {
        match $world.get("/request/dialect").as_str() {
            Some("sympozium-0.12") => $api::Dialect::Sympozium012,
            _ => $api::Dialect::ContractV1,
        }
    };
}

fn reference(name: &str) -> Value {
    json!({"name": name, "revision": "r1"})
}

fn hash(digit: &str) -> Value {
    json!({"hash": format!("blake3:{}", digit.repeat(64))})
}

fn runtime_limits() -> Value {
    json!({"timeoutMillis": 240_000, "memoryBytes": 134_217_728, "taskBytes": 4096, "outputBytes": 32768, "workspace": "none"})
}

fn profile() -> Value {
    json!({
        "revision": "r1",
        "contractVersion": "celln.json-tools/v1",
        "executable": hash("1"),
        "closure": hash("2"),
        "mote": hash("3"),
        "publisherKey": "a".repeat(64),
        "entryPoint": "/bin/loop",
        "platform": "linux/amd64",
        "lane": "agent",
        "lifecycles": ["disposable-one-shot", "enduring"],
        "limits": runtime_limits(),
        "json": {"maxTurns": 4, "maxCalls": 12},
    })
}

fn tool(name: &str, effects: &str) -> Value {
    json!({
        "revision": "r1",
        "executable": hash("4"),
        "closure": hash("5"),
        "argumentsSchema": hash("6"),
        "resultSchema": hash("7"),
        "publisherKey": "b".repeat(64),
        "entryPoint": format!("/bin/{name}"),
        "invocationABI": "celln.json-stdio/v1",
        "platform": "linux/amd64",
        "lane": "tool",
        "limits": {
            "timeoutMillis": 10000,
            "memoryBytes": 33_554_432,
            "argumentBytes": 4096,
            "outputBytes": 8192,
            "workspace": "none",
            "effects": effects,
        },
    })
}

fn policy(selector: Value, ceilings: Value) -> Value {
    let tools = ["count", "fetch", "notes"].map(|name| json!({"ref": reference(name)}));
    json!({
        "namespaceSelector": selector,
        "runtimeProfiles": [{"ref": reference("profile")}],
        "tools": tools,
        "lifecycles": ["direct-one-shot", "harness-one-shot", "enduring"],
        "routes": [{"provider": "p", "protocol": "openai-chat", "models": ["m"], "endpointOrigins": ["https://a.example"], "auth": "secret"}],
        "ceilings": {
            "maxTurns": ceilings[0],
            "maxModelRequests": ceilings[1],
            "maxOutputTokens": ceilings[2],
            "maxParentLeaseSeconds": ceilings[3],
            "maxTurnSeconds": ceilings[4],
        },
    })
}
