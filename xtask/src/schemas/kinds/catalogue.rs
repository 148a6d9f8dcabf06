//! Declares the two kinds that make up the catalogue of programs that a cluster can run.

use schemars::JsonSchema;

use super::common::{Hash, RuntimeLimits, ToolLimits};

/// A runtime profile describes the program that drives an agent: it calls the model and the tools in a loop. It belongs
/// to the whole cluster.
#[derive(JsonSchema)]
#[schemars(rename_all = "camelCase")]
pub struct Profile {
    /// The version that policies and AgentRuntimes must name.
    revision: String,
    /// The way in which the program talks to Celln.
    contract_version: String,
    /// The program.
    executable: Hash,
    /// The signed list of the program and every file that it needs.
    closure: Hash,
    /// A further artefact that Celln needs in order to start the program. The rules check only the form of its hash.
    mote: Hash,
    /// The Ed25519 public key that signed the closure, as 64 hexadecimal digits.
    publisher_key: String,
    /// The path of the program within its closure, such as `/harness`.
    entry_point: String,
    /// The system that the program was built for.
    platform: String,
    /// Whether the program is an agent or a tool.
    lane: String,
    /// The sorts of run that the program supports: a single task, or a conversation.
    lifecycles: Vec<String>,
    /// The most that the program may use. An AgentRuntime or a policy can lower these.
    limits: RuntimeLimits,
    /// The size of the program's loop. It is required.
    json: Loop,
    /// The budget of one turn, in a profile that Sympozium's installer made.
    native: TurnSize,
}

#[derive(JsonSchema)]
#[schemars(rename_all = "camelCase")]
pub struct Loop {
    /// How many times the program may ask the model within one turn.
    max_turns: i64,
    /// How many tool calls it may make within one turn.
    max_calls: i64,
}

#[derive(JsonSchema)]
#[schemars(rename_all = "camelCase")]
pub struct TurnSize {
    /// How many model requests one turn may make.
    turn_model_requests: i64,
    /// How many tokens the model may write in one turn.
    turn_output_tokens: i64,
}

/// A tool is a program that an agent may call. It belongs to the whole cluster.
#[derive(JsonSchema)]
#[schemars(rename_all = "camelCase")]
pub struct Tool {
    /// The version that policies and runs must name.
    revision: String,
    /// The program.
    executable: Hash,
    /// The signed list of the program and every file that it needs.
    closure: Hash,
    /// The JSON Schema of the tool's arguments.
    arguments_schema: Hash,
    /// The JSON Schema of the tool's result.
    result_schema: Hash,
    /// The Ed25519 public key that signed the closure, as 64 hexadecimal digits.
    publisher_key: String,
    /// The path of the program within its closure, such as `/word-count`.
    entry_point: String,
    /// How the tool gets its arguments: as JSON on standard input, or on its command line. A tool with `artifacts` or
    /// `https` must take JSON.
    #[schemars(rename = "invocationABI")]
    invocation_abi: String,
    /// The system that the program was built for.
    platform: String,
    /// Whether the program is an agent or a tool.
    lane: String,
    /// The most that the tool may use. A policy can lower these.
    limits: ToolLimits,
}
