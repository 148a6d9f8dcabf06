//! The checks that policy authors run before a change reaches a cluster. This crate never intersects policies itself:
//! it chooses what to ask the component, and compares the answers.

#![deny(clippy::expect_used, clippy::indexing_slicing, clippy::panic, clippy::unwrap_used)]
#![deny(missing_docs, clippy::missing_errors_doc)]

pub mod cases;
mod ceilings;
mod connections;
pub mod diff;
mod entries;
mod explained_finding;
mod folder;
pub mod history;
pub mod lint;
pub mod questions;
pub mod schema;
mod secrets;
pub mod selections;
pub mod starter;
mod threads;

pub use entries::Entries;
pub use explained_finding::ExplainedFinding;
pub use folder::Folder;
pub use secrets::AssumedSecrets;
pub use selections::NAME_LABEL;

/// A callback that is told how much of some long work is done, and how much there is in all.
pub type Progress<'a> = &'a mut dyn FnMut(usize, usize);

/// Returns a runtime's limits as the JSON that `eval` prints.
pub fn runtime_limits_json(limits: &celln_authz::RuntimeLimits) -> serde_json::Value {
    serde_json::json!({
        "timeoutMillis": limits.timeout_millis,
        "memoryBytes": limits.memory_bytes,
        "taskBytes": limits.task_bytes,
        "outputBytes": limits.output_bytes,
        "workspace": limits.workspace,
    })
}

fn policy_key(name: &str) -> celln_authz::ObjectKey {
    celln_authz::ObjectKey::new(celln_authz::Kind::CellnExecutionPolicy, "", name)
}
