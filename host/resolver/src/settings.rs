//! The resolver's configuration file.

use std::path::PathBuf;

use celln_authz::MAX_ADMISSION_WINDOW_SECONDS;
use celln_authz_server::settings::{ClusterId, DialectSetting, Positive, naming_the_key};
use celln_authz_server::{ObjectSettings, ServerSettings, StoreSettings};
use schemars::JsonSchema;
use serde::Deserialize;

/// The settings of `serve resolver`.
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
    pub(crate) dialect: DialectSetting,
    #[serde(flatten, deserialize_with = "naming_the_key")]
    pub(crate) signing: SigningSettings,
    /// The tokens that its callers may present, one on each line.
    pub(crate) transport_token_file: PathBuf,
    /// The gateway's URL. It is required with Kubernetes, where the resolver reads no Secret and asks the gateway
    /// for a Secret's UID.
    pub(crate) gateway_url: Option<String>,
    /// The token to send to the gateway. If the file has several lines, the first is sent.
    pub(crate) gateway_token_file: Option<PathBuf>,
    /// Certificate authorities to trust for the gateway, besides the system's.
    pub(crate) gateway_ca_file: Option<PathBuf>,
    /// How long a signed decision may wait to be started. It can only be lowered.
    #[serde(default = "Positive::of::<{ MAX_ADMISSION_WINDOW_SECONDS as u32 }>")]
    pub(crate) admission_window_seconds: Positive,
    /// How long a run's tasks and persona are kept. The time counts from the first cleanup credential for the whole
    /// run or, if there is none, from the run's last deadline.
    #[serde(default = "Positive::of::<86_400>")]
    pub(crate) retention_seconds: Positive,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SigningSettings {
    /// The private key that `keygen` wrote. It is read again on SIGHUP.
    pub signing_key_file: PathBuf,
    /// That key's ID, as it was given to `keygen`. It is read again on SIGHUP.
    pub kid: String,
}
