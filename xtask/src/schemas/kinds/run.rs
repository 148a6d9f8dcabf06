//! Declares the AgentRun, and the AgentRunTurn that continues one.

use schemars::JsonSchema;
use serde_json::Value;

use super::common::Reference;

/// A run asks an agent to do one task, or to begin a conversation. It belongs to a namespace.
#[derive(JsonSchema)]
#[schemars(rename_all = "camelCase")]
pub struct Run {
    /// The name of the Agent. It is required.
    agent_ref: String,
    /// What executes the run. These rules judge only runs for Celln.
    backend: String,
    /// What the agent is asked to do, as text of at most 2048 bytes. It is required.
    task: Value,
    /// The agent's standing instructions, also called its persona, in at most 2048 bytes.
    system_prompt: String,
    /// The time that one turn may take, such as `90s` or `1m30s`. It can only shorten the limits that apply.
    timeout: String,
    /// Whether the run is one task, which is the default, or a conversation.
    execution_lifecycle: String,
    /// The budget that a conversation asks for. It is granted whole or refused.
    enduring: Enduring,
    /// The programs that the run uses. It is required.
    celln_selection: Selection,
    /// The model that the run uses. A run with none calls exactly one tool.
    model: Model,
    /// It must be `task`, which is the default.
    mode: String,
    /// It must be `delete`, which is the default.
    cleanup: String,
    /// It must be true, which is the default.
    use_context: bool,
    /// Only a run in a pod can have this, so a Celln run must leave it false.
    canary_mode: bool,
    /// Only a run in a pod can have this, so a Celln run must leave it false.
    dry_run: bool,
    /// This belongs to an older way of running Celln, and must be left out.
    celln: Value,
    /// Only a run in a pod can have this, so a Celln run must leave it empty.
    env: Value,
    /// Only a run in a pod can have this, so a Celln run must leave it empty.
    skills: Value,
    /// Only a run in a pod can have this, so a Celln run must leave it empty.
    image_pull_secrets: Value,
    /// Only a run in a pod can have this, so a Celln run must leave it empty.
    volumes: Value,
    /// Only a run in a pod can have this, so a Celln run must leave it empty.
    volume_mounts: Value,
    /// Only a run in a pod can have this, so a Celln run must leave it out.
    parent: Value,
    /// Only a run in a pod can have this, so a Celln run must leave it out.
    sandbox: Value,
    /// Only a run in a pod can have this, so a Celln run must leave it out.
    agent_sandbox: Value,
    /// Only a run in a pod can have this, so a Celln run must leave it out.
    tool_policy: Value,
    /// Only a run in a pod can have this, so a Celln run must leave it out.
    lifecycle: Value,
}

#[derive(JsonSchema)]
#[schemars(rename_all = "camelCase")]
pub struct Enduring {
    /// How long the conversation may last, in seconds.
    lease_seconds: i64,
    /// How many turns it may have, counting the first.
    max_turns: i64,
    /// How many model requests it may make in all.
    max_model_requests: i64,
    /// How many tokens the model may write in all.
    max_output_tokens: i64,
    /// This is not supported, so it must be false.
    require_tool_call: bool,
}

#[derive(JsonSchema)]
#[schemars(rename_all = "camelCase")]
pub struct Selection {
    /// The AgentRuntime. The default is the Agent's `runtimeRef`.
    runtime_ref: String,
    /// Up to 24 tools from the catalogue, each at most once.
    cluster_tool_refs: Vec<Reference>,
    /// This belongs to an older way of naming tools, and must be empty.
    tool_refs: Vec<Value>,
}

#[derive(JsonSchema)]
#[schemars(rename_all = "camelCase")]
pub struct Model {
    /// The name of the ModelConnection.
    connection_ref: String,
    /// One of that connection's `models`.
    model: String,
    /// A digest of the connection, which Sympozium fills in. If it is set, the connection must not have changed.
    connection_revision: String,
    /// If it is set, it must equal the connection's.
    provider: String,
    /// If it is set, it must equal the connection's.
    protocol: String,
    /// If it is set, it must equal the connection's `endpoint`.
    #[schemars(rename = "baseURL")]
    base_url: String,
    /// It may be true only if the connection's is.
    allow_insecure: bool,
    /// It must be empty or `off`.
    thinking: String,
    /// This names a key that is kept on the node. It is not supported, so it must be left out.
    credential_profile: String,
    /// This would bypass the connection, so it must be empty.
    auth_secret_ref: Value,
    /// This would bypass the connection, so it must be empty.
    model_ref: Value,
    /// This would bypass the connection, so it must be empty.
    provider_headers: Value,
    /// This would bypass the connection, so it must be empty.
    provider_headers_secret_ref: Value,
    /// This would bypass the connection, so it must be empty.
    node_selector: Value,
}

/// A turn is one further message in a conversation. It belongs to the namespace of its run.
#[derive(JsonSchema)]
#[schemars(rename_all = "camelCase")]
pub struct Turn {
    /// The name of the AgentRun.
    run_name: String,
    /// The `metadata.uid` of that AgentRun.
    #[schemars(rename = "runUID")]
    run_uid: String,
    /// What the user says, in at most 2048 bytes.
    message: String,
}
