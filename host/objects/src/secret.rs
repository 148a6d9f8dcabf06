//! Reads a Kubernetes Secret without letting its values reach a log.

use std::collections::BTreeMap;

use anyhow::{Result, anyhow};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::Deserialize;

type Texts = BTreeMap<String, String>;

/// A Kubernetes Secret. It has no `Debug`, and no error quotes it.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Secret {
    metadata: Metadata,
    #[serde(default)]
    data: Texts,
    /// The plain-text values, which only a manifest has. The API server merges them over `data`.
    #[serde(default)]
    string_data: Texts,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Metadata {
    uid: String,
    #[serde(default)]
    deletion_timestamp: String,
    #[serde(default)]
    annotations: Texts,
}

impl Secret {
    pub(crate) fn parse(json: &[u8]) -> Result<Self> {
        serde_json::from_slice(json)
            .map_err(|_| anyhow!("a Secret has a value that is not a string"))
    }

    /// Returns the Secret's UID.
    pub fn uid(&self) -> &str {
        &self.metadata.uid
    }

    /// Returns whether the Secret is marked for deletion.
    pub fn is_deleting(&self) -> bool {
        !self.metadata.deletion_timestamp.is_empty()
    }

    /// Returns the value of an annotation, if the Secret has it.
    pub fn annotation(&self, name: &str) -> Option<&str> {
        self.metadata.annotations.get(name).map(String::as_str)
    }

    /// Returns the decoded value under `key`, or `None` if it is missing or is not valid base64.
    pub fn value(&self, key: &str) -> Option<Vec<u8>> {
        match self.string_data.get(key) {
            Some(text) => Some(text.clone().into()),
            // The API server ignores line breaks in base64.
            None => STANDARD.decode(self.data.get(key)?.replace(['\r', '\n'], "")).ok(),
        }
    }
}
