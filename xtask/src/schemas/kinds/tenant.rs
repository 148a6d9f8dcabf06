//! Declares the kinds that a team keeps in its own namespace, apart from its runs.

use schemars::JsonSchema;
use serde_json::{Map, Value};

use super::common::{Reference, RuntimeLimits};

/// A namespace holds one team's objects. Its labels decide which policies apply to the team's runs.
#[derive(JsonSchema)]
#[schemars(rename_all = "camelCase")]
pub struct Namespace {}

/// An agent is the identity on whose behalf runs are made. It belongs to a namespace.
#[derive(JsonSchema)]
#[schemars(rename_all = "camelCase")]
pub struct Agent {
    /// The AgentRuntime for runs that name none themselves.
    runtime_ref: String,
    /// The Secrets with provider keys that this agent's runs may use.
    auth_refs: Vec<KeyGrant>,
    /// Defaults for this agent's runs.
    execution: Execution,
    /// Only a run in a pod can have this, so a Celln run must have an Agent without it.
    skills: Value,
    /// Only a run in a pod can have this, so a Celln run must have an Agent without it.
    mcp_servers: Value,
}

#[derive(JsonSchema)]
#[schemars(rename_all = "camelCase")]
pub struct KeyGrant {
    /// The name of the Secret.
    secret: String,
    /// The only provider that may get this key. If it is left out, any may.
    provider: String,
}

#[derive(JsonSchema)]
#[schemars(rename_all = "camelCase")]
pub struct Execution {
    /// The agent's own ModelConnection. Its runs may use that connection's Secret without an entry in `authRefs`.
    model_connection_ref: String,
}

/// An AgentRuntime makes a runtime profile available in one namespace, and may lower its limits. The contract also
/// calls it the wrapper.
#[derive(JsonSchema)]
#[schemars(rename_all = "camelCase")]
pub struct Runtime {
    /// The CellnRuntimeProfile. It is required.
    celln_profile_ref: Reference,
    /// Lower limits. If you give this block, give all of it, with no number above the profile's own.
    celln_limits: RuntimeLimits,
    /// This belongs to an older way of running Celln, and must be left out.
    celln: Value,
}

/// A model connection says where a provider is, and which Secret holds the key for it. It belongs to a namespace.
#[derive(JsonSchema)]
#[schemars(rename_all = "camelCase")]
pub struct Connection {
    /// A name for the provider, such as `openai`, which a policy's route must repeat.
    provider: String,
    /// The API that the provider speaks.
    protocol: String,
    /// The whole URL that calls go to, such as `https://api.openai.com/v1/chat/completions`.
    endpoint: String,
    /// The models that runs may choose from.
    models: Vec<String>,
    /// The name of the Secret that holds the key. Leave it out for a provider that needs none.
    secret_ref: String,
    /// The entry in that Secret. The default is `OPENAI_API_KEY` or `ANTHROPIC_API_KEY`, by protocol.
    secret_key: String,
    /// How many tokens the model may write for one request, from 256 to 4096. The default is 512. Any other value also
    /// sizes a turn: it gets 6 requests of this size, unless the profile gives another number of requests.
    max_output_tokens: i64,
    /// Up to 16 members that the gateway adds to every request, such as `temperature: 0.2`.
    parameters: Map<String, Value>,
    /// Set this to allow an `http://` endpoint. In the default dialect, an HTTPS endpoint with a port needs it too.
    allow_insecure: bool,
    /// Set this to refuse every run and call on this connection.
    disabled: bool,
    /// This names a key that is kept on the node. It is not supported, so it must be left out.
    credential_profile: String,
}
