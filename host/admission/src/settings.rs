//! Admission's configuration file.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use celln_authz::{Ceiling, Limit};
use celln_authz_server::settings::{ClusterId, DialectSetting, Positive, naming_the_key};
use celln_authz_server::{ServerSettings, StoreSettings, TrustSettings};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{DEFAULT_MAX_PREPARED, DEFAULT_RETENTION_SECONDS, Options};

/// The settings of `serve admission`.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Settings {
    /// A name for the cluster. It must be the same for the resolver, admission and the gateway.
    cluster_id: ClusterId,
    #[serde(flatten, deserialize_with = "naming_the_key")]
    pub(crate) server: ServerSettings,
    #[serde(flatten, deserialize_with = "naming_the_key")]
    pub(crate) store: StoreSettings,
    #[serde(flatten, deserialize_with = "naming_the_key")]
    pub(crate) trust: TrustSettings,
    #[serde(flatten, deserialize_with = "naming_the_key")]
    pub(crate) dialect: DialectSetting,
    #[serde(flatten, deserialize_with = "naming_the_key")]
    pub(crate) executor: ExecutorSettings,
    /// The tokens that its callers may present, one on each line.
    pub(crate) transport_token_file: PathBuf,
    /// Whose closures an executor may run: `{"apiVersion": "celln.dev/closure-policy-v1", "publishers": [...],
    /// "revoked": [...]}`, with Ed25519 keys in hex and `blake3:` hashes. It is required with `executorUrl`.
    pub(crate) closure_policy_file: Option<PathBuf>,
    /// The URL of an unmodified Celln to stand in front of, in place of `executorUrl`. A journal cannot move between
    /// the two.
    pub(crate) celln_url: Option<String>,
    /// The token to send to Celln. If the file has several lines, the first is sent.
    pub(crate) celln_token_file: Option<PathBuf>,
    /// Certificate authorities to trust for Celln, besides the system's.
    pub(crate) celln_ca_file: Option<PathBuf>,
    /// The most that this host gives any work, such as `{runtime: {memoryBytes: 134217728}}`. The groups are
    /// `runtime`, `tool`, `artifacts` and `https`, with the names that a manifest uses. A limit that is left out is the
    /// contract's maximum, or 30 seconds for a tool's time.
    #[serde(default)]
    host_ceilings: BTreeMap<String, BTreeMap<String, i64>>,
    /// How many operations may be prepared and waiting to start.
    #[serde(default = "Positive::of::<DEFAULT_MAX_PREPARED>")]
    max_prepared: Positive,
    /// How long a task, a persona and an output are kept after their cleanup.
    #[serde(default = "Positive::of::<DEFAULT_RETENTION_SECONDS>")]
    retention_seconds: Positive,
    /// Admission reads no objects. It takes this key so that services can share the start of a configuration.
    #[serde(rename = "objectsDir")]
    _objects_dir: Option<PathBuf>,
    /// Admission does not use this either.
    #[serde(rename = "kubeconfig")]
    _kubeconfig: Option<PathBuf>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ExecutorSettings {
    /// The URL of the executor that runs the work. Give this or `cellnUrl`.
    pub executor_url: Option<String>,
    /// The token to send to the executor. If the file has several lines, the first is sent.
    pub executor_token_file: Option<PathBuf>,
    /// Certificate authorities to trust for the executor, besides the system's.
    pub executor_ca_file: Option<PathBuf>,
}

impl Settings {
    pub(crate) fn options(&self) -> Result<Options> {
        Ok(Options {
            cluster_id: self.cluster_id.0.clone(),
            ceilings: ceilings(&self.host_ceilings)?,
            max_prepared: self.max_prepared.count(),
            retention_seconds: self.retention_seconds.seconds(),
        })
    }
}

const NAMES: [(&str, Limit); 15] = [
    ("runtime.timeoutMillis", Limit::RuntimeTimeout),
    ("runtime.memoryBytes", Limit::RuntimeMemory),
    ("runtime.taskBytes", Limit::RuntimeTaskBytes),
    ("runtime.outputBytes", Limit::RuntimeOutputBytes),
    ("tool.timeoutMillis", Limit::ToolTimeout),
    ("tool.memoryBytes", Limit::ToolMemory),
    ("tool.argumentBytes", Limit::ToolArgumentBytes),
    ("tool.outputBytes", Limit::ToolOutputBytes),
    ("artifacts.maxOperations", Limit::ArtifactOperations),
    ("artifacts.maxFiles", Limit::ArtifactFiles),
    ("artifacts.maxFileBytes", Limit::ArtifactFileBytes),
    ("artifacts.maxTotalBytes", Limit::ArtifactTotalBytes),
    ("https.maxRequests", Limit::HttpsRequests),
    ("https.maxResponseBytes", Limit::HttpsResponseBytes),
    ("https.timeoutMillis", Limit::HttpsTimeout),
];

fn ceilings(groups: &BTreeMap<String, BTreeMap<String, i64>>) -> Result<Vec<Ceiling>> {
    let numbers = groups.iter().flat_map(|(group, numbers)| {
        numbers.iter().map(move |(name, max)| (format!("{group}.{name}"), *max))
    });
    let ceiling = |(name, max): (String, i64)| {
        let all = || NAMES.map(|(name, _)| name).join(", ");
        let (_, limit) = NAMES
            .iter()
            .find(|(known, _)| *known == name)
            .with_context(|| format!("`hostCeilings` has no `{name}`. It has {}", all()))?;
        ensure!(max >= 1, "`hostCeilings`: `{name}` must be at least 1");
        Ok(Ceiling { limit: *limit, max })
    };
    numbers.map(ceiling).collect()
}
