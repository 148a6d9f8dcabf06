//! A file of test cases. Its comments become the descriptions in its schema.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

/// Cases for `celln-authz test`. They see every manifest that it is given.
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
    pub cases: Vec<Case>,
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
    /// Unique in its file.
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
    pub expect: Expect,
}

/// All of these must hold, and there must be at least one.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, expecting = "a map")]
pub struct Expect {
    pub outcome: Option<Outcome>,
    /// Such as `AUTH_TOOL_UNKNOWN`.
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
