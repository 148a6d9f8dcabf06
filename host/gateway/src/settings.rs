//! The gateway's configuration file.

use std::collections::BTreeMap;
use std::path::PathBuf;

use celln_authz_server::settings::{ClusterId, Positive, naming_the_key};
use celln_authz_server::{ObjectSettings, ServerSettings, StoreSettings, TrustSettings};
use schemars::JsonSchema;
use serde::Deserialize;

pub const MAX_CALL_SECONDS: u32 = 120;

/// The settings of `serve gateway`.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Settings {
    /// A name for the cluster. It must be the same for the resolver, admission and the gateway.
    pub(crate) cluster_id: ClusterId,
    #[serde(flatten, deserialize_with = "naming_the_key")]
    pub(crate) server: ServerSettings,
    #[serde(flatten, deserialize_with = "naming_the_key")]
    pub(crate) store: StoreSettings,
    #[serde(flatten, deserialize_with = "naming_the_key")]
    pub(crate) objects: ObjectSettings,
    #[serde(flatten, deserialize_with = "naming_the_key")]
    pub(crate) trust: TrustSettings,
    #[serde(flatten, deserialize_with = "naming_the_key")]
    pub(crate) quotas: QuotaSettings,
    /// The tokens that the controller and the resolver may present, one on each line.
    pub(crate) registration_token_file: PathBuf,
    /// The namespaces in which `/readyz` checks that the gateway may read. With none, it checks the whole cluster.
    #[serde(default)]
    pub(crate) readiness_namespaces: Vec<String>,
    /// Whether to refuse a provider key whose Secret does not say which origin and which Agent it is for.
    #[serde(default = "yes")]
    pub(crate) require_key_annotations: bool,
    /// The origins that may have private addresses, such as `https://llm.internal:8443`. No other is called at one.
    #[serde(default)]
    pub(crate) private_origins: Vec<String>,
    /// Further address ranges that count as private, such as `34.118.224.0/20`.
    #[serde(default)]
    pub(crate) private_ranges: Vec<String>,
    /// Certificate authorities to trust for `privateOrigins` alone.
    pub(crate) provider_ca_file: Option<PathBuf>,
    /// For each origin, further parameter names that its connections may set.
    #[serde(default)]
    pub(crate) allowed_parameters: BTreeMap<String, Vec<String>>,
    /// The origins that get the output bound as `max_completion_tokens` and not as `max_tokens`. If it is left out,
    /// those are OpenAI's and Azure OpenAI's.
    pub(crate) max_completion_tokens_origins: Option<Vec<String>>,
    /// The `anthropic-version` header that the gateway sends.
    #[serde(default = "default_anthropic_version")]
    pub(crate) anthropic_version: String,
    /// How long a provider has to answer. It can only be lowered.
    #[serde(default = "Positive::of::<MAX_CALL_SECONDS>")]
    pub(crate) provider_timeout_seconds: Positive,
    /// The largest answer that a provider may give, up to 32 MiB.
    #[serde(default = "Positive::of::<{ 1 << 20 }>")]
    pub(crate) max_response_bytes: Positive,
    /// How many model calls may be in flight at once. Past it, a call gets a 503.
    #[serde(default = "Positive::of::<1024>")]
    pub(crate) max_concurrent_calls: Positive,
    /// How many of those one namespace may have. If it is left out, that is three quarters of them.
    pub(crate) max_concurrent_calls_per_namespace: Option<Positive>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct QuotaSettings {
    /// A file of ModelQuota and ModelPrices documents. Without it, only each run's own budget applies.
    pub quotas_file: Option<PathBuf>,
}

fn yes() -> bool {
    true
}

fn default_anthropic_version() -> String {
    "2023-06-01".into()
}
