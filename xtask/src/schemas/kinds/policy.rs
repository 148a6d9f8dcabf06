//! Declares the CellnExecutionPolicy.

use std::collections::BTreeMap;

use schemars::JsonSchema;

use super::common::{Reference, RuntimeLimits, ToolLimits};

/// A policy says what runs may do in the namespaces that it selects. It belongs to the whole cluster. Every policy that
/// selects a namespace must allow a run, and the lowest limit counts.
#[derive(JsonSchema)]
#[schemars(rename_all = "camelCase")]
pub struct Policy {
    /// The namespaces that this policy applies to. `{}` selects them all. It is required.
    namespace_selector: Selector,
    /// The sorts of run that are allowed: one task with no model, one task with a model, or a conversation.
    lifecycles: Vec<String>,
    /// The runtime profiles that are allowed, each at most once.
    runtime_profiles: Vec<ProfileEntry>,
    /// The tools that are allowed, each at most once.
    tools: Vec<ToolEntry>,
    /// The models that are allowed. A run needs one route that matches in every field.
    routes: Vec<Route>,
    /// Patterns such as `api.openai.com` or `*.example.com:443`. If there are any, a provider must match one of them.
    allowed_origins: Vec<String>,
    /// Patterns, as in `allowedOrigins`, that a provider must not match.
    denied_origins: Vec<String>,
    /// The largest budget that a run may have. A ceiling that is left out counts as 0.
    ceilings: Ceilings,
}

#[derive(JsonSchema)]
#[schemars(rename_all = "camelCase")]
pub struct Selector {
    /// Labels that the Namespace must have, with these values.
    match_labels: BTreeMap<String, String>,
    /// Further conditions on labels, which must all hold.
    match_expressions: Vec<Expression>,
}

#[derive(JsonSchema)]
#[schemars(rename_all = "camelCase")]
pub struct Expression {
    /// The label's name.
    key: String,
    /// How the label is tested. `NotIn` also holds when the label is absent.
    operator: String,
    /// The values for `In` and `NotIn`. The other two operators take none.
    values: Vec<String>,
}

#[derive(JsonSchema)]
#[schemars(rename_all = "camelCase")]
pub struct ProfileEntry {
    /// The CellnRuntimeProfile.
    r#ref: Reference,
    /// Lower limits for this profile. If you give this block, give all of it, with no number above the profile's own.
    limits: RuntimeLimits,
}

#[derive(JsonSchema)]
#[schemars(rename_all = "camelCase")]
pub struct ToolEntry {
    /// The ClusterCellnTool.
    r#ref: Reference,
    /// Lower limits for this tool. If you give this block, give all of it.
    limits: ToolLimits,
}

#[derive(JsonSchema)]
#[schemars(rename_all = "camelCase")]
pub struct Route {
    /// The name in the connection's `provider`, such as `openai`.
    provider: String,
    /// The API that the provider speaks.
    protocol: String,
    /// The names of the models, or exactly `["*"]` for any model.
    models: Vec<String>,
    /// Where the provider may be: the scheme, host and any port, as in `https://api.openai.com`.
    endpoint_origins: Vec<String>,
    /// Whether calls carry a key from a Secret.
    auth: String,
    /// Set this to allow an `http://` origin, which never gets a key.
    allow_insecure: bool,
}

#[derive(JsonSchema)]
#[schemars(rename_all = "camelCase")]
pub struct Ceilings {
    /// How many model requests a whole run may make.
    max_model_requests: i64,
    /// How many tokens the model may write in a whole run.
    max_output_tokens: i64,
    /// How many turns a conversation may have. It must be at least 1 for any run.
    max_turns: i64,
    /// How long a conversation may last, in seconds. It must be at least 1 for any run.
    max_parent_lease_seconds: i64,
    /// How long one turn may take, in seconds. It must be at least 1 for any run.
    max_turn_seconds: i64,
}
