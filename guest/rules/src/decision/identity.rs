//! Computes the names and digests that the resolver writes and that admission computes again.

use super::Decision;
use crate::digest;
use crate::field_error::{FieldError, bytes};
use crate::json::Value;

pub fn incarnation(
    cluster_id: &str,
    namespace_uid: &str,
    run_uid: &str,
) -> Result<String, FieldError> {
    let list = |items: [&str; 3]| Value::Array(&items.map(Value::String)).go_text();
    let scope = list(["celln.scoped-parent/v1", cluster_id, namespace_uid]);
    bytes("", scope.len(), 0..=512)?;
    bytes("/metadata/uid", run_uid.len(), 0..=128)?;
    Ok(digest::blake3(&list(["celln.parent-run-incarnation/v1", &scope, run_uid])))
}

pub fn operation_id(Decision { cluster_id, run, parent, .. }: &Decision<'_>) -> String {
    let names = [
        Some("celln.scoped-operation/v1"),
        Some(*cluster_id),
        Some(run.namespace_uid),
        Some(run.uid),
        parent.map(|parent| parent.incarnation),
        parent.and_then(|parent| parent.turn_id),
    ];
    digest::sha256(&Value::Array(&names.map(Value::from)).compact())
}

/// Returns the digest that a decision holds in `runtime.specSha256`.
pub fn runtime_digest(
    wrapper_spec: Value<'_>,
    profile_name: &str,
    profile_uid: &str,
    profile_digest: &str,
) -> String {
    let members = [
        ("profileDigest", profile_digest.into()),
        ("profileName", profile_name.into()),
        ("profileUid", profile_uid.into()),
        ("wrapperSpec", wrapper_spec),
    ];
    digest::sha256(&Value::Object(&members).compact())
}
