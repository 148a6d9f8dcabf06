//! `hostCeilings`, whose names are those of the limits in a manifest.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use celln_authz::{Ceiling, Limit};

use crate::shell::Settings;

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

pub fn configure(settings: &mut Settings) -> Result<Vec<Ceiling>> {
    let groups: BTreeMap<String, BTreeMap<String, i64>> =
        settings.optional("hostCeilings")?.unwrap_or_default();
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
