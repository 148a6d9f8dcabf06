//! The webhook's configuration file.

use celln_authz_server::settings::{DialectSetting, naming_the_key};
use celln_authz_server::{ObjectSettings, ServerSettings};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The settings of `serve webhook`.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Settings {
    #[serde(flatten, deserialize_with = "naming_the_key")]
    pub(crate) server: ServerSettings,
    #[serde(flatten, deserialize_with = "naming_the_key")]
    pub(crate) objects: ObjectSettings,
    #[serde(flatten, deserialize_with = "naming_the_key")]
    pub(crate) dialect: DialectSetting,
    /// With `enforce`, an error denies the object. With `warn`, nothing is denied and an error is only a warning.
    #[serde(default)]
    pub(crate) mode: Mode,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    #[default]
    Enforce,
    Warn,
}
