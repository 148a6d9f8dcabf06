//! The objects of the demo's cluster.

use celln_authz_executor::example::{Publisher, blake3};
use serde_json::{Value, json};

/// Returns the demo's objects and the descriptor of their profile. The objects are a Namespace with the runs `first`,
/// `second` and `third`, each of which may make two model calls once [`policy`] is added.
pub fn objects(provider: &str, publisher: &Publisher) -> (Value, String) {
    let mut profile = json!({
        "revision": "r1",
        "contractVersion": "celln.json-tools/v1",
        "executable": {"hash": blake3("an executable")},
        "mote": {"hash": blake3("a mote")},
        "entryPoint": "/bin/assistant",
        "platform": "linux/amd64",
        "lane": "agent",
        "lifecycles": ["disposable-one-shot"],
        "limits": {
            "timeoutMillis": 60_000,
            "memoryBytes": 64 << 20,
            "taskBytes": 2048,
            "outputBytes": 4096,
            "workspace": "none",
        },
        "json": {"maxTurns": 1, "maxCalls": 0},
    });
    let descriptor = publisher.compose(&mut profile, &mut []);
    let run = json!({
        "agentRef": "helper",
        "backend": "celln",
        "task": "What is the capital of France?",
        "model": {"connectionRef": "local", "model": "small"},
        "cellnSelection": {"toolRefs": []},
    });
    let connection = json!({
        "provider": "scripted",
        "protocol": "openai-chat",
        "endpoint": format!("{provider}/chat"),
        "models": ["small"],
        "allowInsecure": true,
    });
    let items = [
        json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "demo", "uid": "demo"}}),
        object("CellnRuntimeProfile", "assistant", profile),
        object(
            "AgentRuntime",
            "runtime",
            json!({"cellnProfileRef": {"name": "assistant", "revision": "r1"}}),
        ),
        object("Agent", "helper", json!({"runtimeRef": "runtime"})),
        object("ModelConnection", "local", connection),
        object("AgentRun", "first", run.clone()),
        object("AgentRun", "second", run.clone()),
        object("AgentRun", "third", run),
    ];
    (json!({"apiVersion": "v1", "kind": "List", "items": items}), descriptor)
}

pub fn policy(provider: &str) -> Value {
    let spec = json!({
        "namespaceSelector": {},
        "runtimeProfiles": [{"ref": {"name": "assistant", "revision": "r1"}}],
        "lifecycles": ["harness-one-shot"],
        "routes": [{
            "provider": "scripted",
            "protocol": "openai-chat",
            "models": ["small"],
            "endpointOrigins": [provider],
            "auth": "none",
            "allowInsecure": true,
        }],
        "ceilings": {
            "maxTurns": 1,
            "maxModelRequests": 2,
            "maxOutputTokens": 1024,
            "maxParentLeaseSeconds": 60,
            "maxTurnSeconds": 60,
        },
    });
    object("CellnExecutionPolicy", "two-calls", spec)
}

/// Returns a quota of one request more than a run's own budget, so that the second run exhausts it.
pub fn quota() -> Value {
    let spec = json!({"namespaceSelector": {}, "per": "namespace", "period": "month", "limits": {"requests": 3}});
    json!({"apiVersion": "celln-authz/v1", "kind": "ModelQuota", "metadata": {"name": "three-calls"}, "spec": spec})
}

fn object(kind: &str, name: &str, spec: Value) -> Value {
    let metadata = json!({"name": name, "namespace": "demo", "uid": name, "generation": 1});
    json!({"apiVersion": "sympozium.ai/v1alpha1", "kind": kind, "metadata": metadata, "spec": spec})
}
