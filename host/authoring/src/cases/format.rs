//! The format of a file of test cases. The doc comments here become the descriptions in its schema.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Map, Value};

/// Cases and invariants for `celln-authz test`. They see every manifest that it is given.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, expecting = "a map")]
pub struct PolicyTest {
    #[serde(rename = "apiVersion")]
    pub _version: Version,
    #[serde(rename = "kind")]
    pub _kind: TestKind,
    /// Whole manifests that only this file's cases see. Each takes the place of any with its name.
    #[serde(default)]
    pub objects: Vec<Map<String, Value>>,
    /// Examples: each is one run, and the verdict that it must get.
    #[serde(default)]
    pub cases: Vec<Case>,
    /// Rules that must hold for every namespace that could exist.
    #[serde(default)]
    pub invariants: Vec<Invariant>,
}

#[derive(Deserialize, JsonSchema)]
pub enum Version {
    #[serde(rename = "celln-authz/v1")]
    V1,
}

#[derive(Deserialize, JsonSchema)]
pub enum TestKind {
    PolicyTest,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a map")]
pub struct Case {
    /// A name that is unique in its file.
    pub name: String,
    /// The AgentRun to evaluate, as `namespace/name`.
    pub run: String,
    /// Whole manifests that only this case sees.
    #[serde(default)]
    pub objects: Vec<Map<String, Value>>,
    /// Objects to do without, each as `Kind/name` or `Kind/namespace/name`.
    #[serde(default)]
    pub remove: Vec<String>,
    /// A JSON merge patch for each object: maps merge, a list is replaced, and null removes. The key
    /// is `run`, `Kind/name` or `Kind/namespace/name`.
    #[serde(default)]
    pub patch: BTreeMap<String, Map<String, Value>>,
    /// What must be true of the verdict. Give at least one member.
    pub expect: Expect,
}

/// All of these must hold, and there must be at least one.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, expecting = "a map")]
pub struct Expect {
    /// Whether the run is accepted or refused.
    pub outcome: Option<Outcome>,
    /// The reason for the refusal, such as `AUTH_TOOL_UNKNOWN`.
    pub reason: Option<String>,
    /// The code of every blocker, in any order.
    pub findings: Option<Vec<String>>,
    /// The code of every warning, in any order.
    pub warnings: Option<Vec<String>>,
    /// Part of the decision. A map may leave members out; a list must have every item. The time is
    /// 1000000000.
    pub decision: Option<Map<String, Value>>,
    /// Part of the runtime's limits.
    pub runtime_limits: Option<Map<String, Value>>,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    Accept,
    Reject,
}

/// A rule for every namespace that could exist. It needs `never`, `atMost` or both.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, expecting = "a map")]
pub struct Invariant {
    /// A name that is unique in its file.
    pub name: String,
    /// A label selector, as in a policy. Without it, the invariant covers every namespace.
    #[serde(default)]
    pub namespaces: Selector,
    /// What no run in those namespaces may do. Each member is forbidden by itself.
    #[serde(default)]
    pub never: Never,
    #[serde(default)]
    pub at_most: AtMost,
}

#[derive(Default, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, expecting = "a map")]
pub struct Selector {
    /// Labels that the Namespace must have, with these values.
    #[serde(default)]
    match_labels: BTreeMap<String, String>,
    /// Further conditions on labels, which must all hold.
    #[serde(default)]
    match_expressions: Vec<Expression>,
}

#[derive(Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a map")]
struct Expression {
    /// The label's name.
    key: String,
    /// `In`, `NotIn`, `Exists` or `DoesNotExist`.
    operator: String,
    /// The values for `In` and `NotIn`.
    #[serde(default)]
    values: Vec<String>,
}

/// What no run in those namespaces may do. Each member is forbidden by itself.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a map")]
pub struct Never {
    /// A tool in the catalogue, in any revision.
    #[serde(default, deserialize_with = "not_null")]
    pub tool: Option<String>,
    /// A model, from any provider.
    #[serde(default, deserialize_with = "not_null")]
    pub model: Option<String>,
    /// A model provider's origin, such as `https://llm.example.com`.
    #[serde(default, deserialize_with = "not_null")]
    pub origin: Option<String>,
    /// A host that a tool could reach, such as `docs.example.com`.
    #[serde(default, deserialize_with = "not_null")]
    pub host: Option<String>,
    /// A sort of run.
    #[serde(default, deserialize_with = "not_null")]
    pub lifecycle: Option<Lifecycle>,
    /// Any tool that can change something outside its microVM.
    #[serde(default, deserialize_with = "not_null")]
    pub effects: Option<Effects>,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Lifecycle {
    DirectOneShot,
    HarnessOneShot,
    Enduring,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Effects {
    ExternalSideEffects,
}

/// The most that any run in those namespaces may be granted. The names are those of a policy's `ceilings`.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, expecting = "a map")]
pub struct AtMost {
    /// Turns in a conversation.
    #[serde(default, deserialize_with = "not_null")]
    pub max_turns: Option<u32>,
    /// Model requests in a run.
    #[serde(default, deserialize_with = "not_null")]
    pub max_model_requests: Option<u32>,
    /// Output tokens in a run.
    #[serde(default, deserialize_with = "not_null")]
    pub max_output_tokens: Option<u32>,
    /// Seconds that a conversation lasts.
    #[serde(default, deserialize_with = "not_null")]
    pub max_parent_lease_seconds: Option<u32>,
    /// Seconds that one turn takes.
    #[serde(default, deserialize_with = "not_null")]
    pub max_turn_seconds: Option<u32>,
}

/// YAML reads a key with no value as null. Taking that for an absent key would drop a rule in silence.
fn not_null<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    value: D,
) -> Result<Option<T>, D::Error> {
    T::deserialize(value).map(Some)
}
