//! What policy authors do before a change reaches a cluster. Every intersection here is the
//! component's: this crate chooses what to ask it, and compares the answers.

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

/// Is told how much of some long work is done, and how much there is.
pub type Progress<'a> = &'a mut dyn FnMut(usize, usize);

/// As `eval` prints them.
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
