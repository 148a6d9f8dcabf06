//! Declares the parts that several kinds have in common.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde_json::Value;

#[derive(JsonSchema)]
#[schemars(rename_all = "camelCase")]
pub struct Metadata {
    /// The object's name.
    name: String,
    /// The object's namespace. It is ignored on a kind that belongs to the whole cluster.
    namespace: String,
    /// The object's labels. Policies select a Namespace by these.
    labels: BTreeMap<String, String>,
    /// The object's annotations.
    annotations: BTreeMap<String, String>,
    /// The identity that the API server gives the object. The commands make one up for a file that has none.
    uid: String,
    /// The API server's count of edits to the `spec`.
    generation: i64,
    /// The API server sets this while it deletes the object. Such an object counts as absent.
    deletion_timestamp: String,
    /// The objects that own this one.
    owner_references: Vec<Value>,
}

#[derive(JsonSchema)]
#[schemars(rename_all = "camelCase")]
pub struct Reference {
    /// The name of the object in the catalogue.
    name: String,
    /// The object's `spec.revision`, which must match exactly. Quote it, as in `"1.10"`.
    revision: String,
}

#[derive(JsonSchema)]
#[schemars(rename_all = "camelCase")]
pub struct Hash {
    /// The text `blake3:` and then 64 lower-case hexadecimal digits.
    hash: String,
}

#[derive(JsonSchema)]
#[schemars(rename_all = "camelCase")]
pub struct RuntimeLimits {
    /// The time that one turn may take, in milliseconds.
    timeout_millis: i64,
    /// The memory that the agent may use, in bytes.
    memory_bytes: i64,
    /// The size of the task, or of a turn's message, in bytes. The contract itself allows at most 2048.
    task_bytes: i64,
    /// The size of the agent's final output, in bytes.
    output_bytes: i64,
    /// Whether the agent gets a disk. The contract gives none.
    workspace: String,
}

#[derive(JsonSchema)]
#[schemars(rename_all = "camelCase")]
pub struct ToolLimits {
    /// The time that one call of the tool may take, in milliseconds.
    timeout_millis: i64,
    /// The memory that the tool may use, in bytes.
    memory_bytes: i64,
    /// The size of the arguments of one call, in bytes.
    argument_bytes: i64,
    /// The size of the result of one call, in bytes.
    output_bytes: i64,
    /// Whether the tool gets a disk. The contract gives none.
    workspace: String,
    /// Whether the tool can change anything outside its microVM. A policy cannot take this away from a tool that has
    /// it.
    effects: String,
    /// Access to the run's stored files. A tool has this block, `https` or neither, and a policy's entry must have the
    /// same one.
    artifacts: ArtifactLimits,
    /// Access to web hosts. A tool with this block must have the effects `external-side-effects`.
    https: HttpsLimits,
    /// This is not supported, so it must be empty.
    egress: Value,
    /// This is not supported, so it must be empty.
    inputs: Value,
}

#[derive(JsonSchema)]
#[schemars(rename_all = "camelCase")]
pub struct ArtifactLimits {
    /// The one thing that the tool may do to files. `write`, `append` and `delete` need the effects
    /// `external-side-effects`, and the others need `none`.
    operation: String,
    /// How many file operations the tool may make.
    max_operations: i64,
    /// How many files there may be.
    max_files: i64,
    /// The size of one file, in bytes.
    max_file_bytes: i64,
    /// The size of all files together, in bytes. It must be at least `maxFileBytes`.
    max_total_bytes: i64,
}

#[derive(JsonSchema)]
#[schemars(rename_all = "camelCase")]
pub struct HttpsLimits {
    /// Up to 16 host names, such as `docs.example.com`, or exactly `["*"]` for any host. A run gets the hosts that the
    /// tool and every policy list.
    allow_hosts: Vec<String>,
    /// How many requests the tool may make.
    max_requests: i64,
    /// The size of one response, in bytes.
    max_response_bytes: i64,
    /// The time that one request may take, in milliseconds. It must not exceed the tool's own `timeoutMillis`.
    timeout_millis: i64,
}
