//! Lists the cases that a bundle must have. The list is kept here, so that editing a bundle's manifest cannot drop a
//! case.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use serde::Deserialize;

use crate::Cases;

const API_VERSION: &str = "celln.sympozium.ai/conformance-manifest-v2";

const REQUIRED_VECTORS: [&str; 29] = [
    "direct-one-shot",
    "harness-one-shot",
    "model-after-admission-window",
    "issued-permit-after-policy-withdrawal",
    "parent-create",
    "enduring-turn",
    "enduring-model-after-admission-window",
    "cleanup-after-policy-withdrawal",
    "request-content-changed",
    "wrong-endpoint-audience",
    "admission-expired",
    "model-work-deadline-expired",
    "model-token-beyond-work-deadline",
    "budget-id-mismatch",
    "namespace-uid-mismatch",
    "parent-turn-mismatch",
    "model-route-mismatch",
    "admission-replay-recovers",
    "invalid-admission-window",
    "turn-cap-exceeds-run-cap",
    "streaming-unsupported",
    "rotation-key-2",
    "unknown-kid",
    "tampered-signature",
    "resolver-policy-valid",
    "resolver-policy-removed",
    "resolver-artifact-contracted",
    "resolver-https-host-contracted",
    "resolver-tool-reordered",
];
const REQUIRED_SEQUENCES: [&str; 1] = ["model-budget-idempotency-across-turns"];

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Manifest {
    api_version: String,
    vector_names: Vec<String>,
    sequence_names: Vec<String>,
}

impl Manifest {
    pub fn parse(json: &[u8]) -> Result<Self> {
        let manifest: Self = serde_json::from_slice(json)?;
        ensure!(manifest.api_version == API_VERSION, "its `apiVersion` is not `{API_VERSION}`");
        Ok(manifest)
    }

    /// Describes each way in which the manifest differs from the contract's list of cases.
    pub fn errors(&self) -> Vec<String> {
        let mut errors = differences("vector", &self.vector_names, &REQUIRED_VECTORS);
        errors.extend(differences("sequence", &self.sequence_names, &REQUIRED_SEQUENCES));
        errors
    }

    /// Describes each way in which the cases differ from this manifest.
    pub fn errors_in(&self, cases: &Cases) -> Vec<String> {
        let vectors: Vec<_> = cases.vectors.iter().map(|vector| &vector.name).collect();
        let sequences: Vec<_> = cases.sequences().iter().map(|sequence| &sequence.name).collect();
        let mut errors = differences("vector", &vectors, &self.vector_names);
        errors.extend(differences("sequence", &sequences, &self.sequence_names));
        errors
    }
}

fn differences(noun: &str, names: &[impl AsRef<str>], wanted: &[impl AsRef<str>]) -> Vec<String> {
    let wanted: BTreeSet<_> = wanted.iter().map(AsRef::as_ref).collect();
    let mut seen = BTreeSet::new();
    let mut errors = Vec::new();
    for name in names.iter().map(AsRef::as_ref) {
        if !seen.insert(name) {
            errors.push(format!("the {noun} `{name}` is repeated"));
        } else if name.is_empty() || !wanted.contains(name) {
            errors.push(format!("the {noun} `{name}` does not belong"));
        }
    }
    errors.extend(wanted.difference(&seen).map(|name| format!("the {noun} `{name}` is missing")));
    errors
}
