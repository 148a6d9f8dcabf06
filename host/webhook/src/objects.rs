//! The few fields of an object that the webhook reads itself, to choose what to fetch.

use std::collections::BTreeMap;

use celln_authz::Label;
use celln_authz_authoring::NAME_LABEL;
use serde::Deserialize;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Summary {
    pub metadata: Metadata,
    spec: Spec,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Metadata {
    pub name: String,
    pub namespace: String,
    labels: Option<BTreeMap<String, String>>,
    deletion_timestamp: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    execution_lifecycle: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    phase: String,
}

impl Summary {
    /// Reads the summary from JSON. An object that cannot be read gets an empty summary, with no name and no
    /// namespace.
    pub fn of(json: &[u8]) -> Self {
        serde_json::from_slice(json).unwrap_or_default()
    }

    /// Returns a Namespace's labels, with the one that the API server adds.
    pub fn labels(&self) -> Vec<Label> {
        let mut labels = self.metadata.labels.clone().unwrap_or_default();
        labels.insert(NAME_LABEL.into(), self.metadata.name.clone());
        labels.into_iter().map(|(key, value)| Label { key, value }).collect()
    }

    /// Returns whether an AgentRun may still get another turn.
    pub fn is_live_conversation(&self) -> bool {
        self.spec.execution_lifecycle == "enduring"
            && self.metadata.deletion_timestamp.is_none()
            && !["Succeeded", "Failed", "Cancelled"].contains(&&*self.status.phase)
    }
}
