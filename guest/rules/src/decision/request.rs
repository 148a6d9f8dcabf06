//! Builds the execution request, whose digest binds a decision to one task or message.

use bumpalo::Bump;

use super::Parent;
use crate::api::{self, Failure, Operation};
use crate::digest;
use crate::field_error::{Verdict, bytes, one_of};
use crate::json::{MAX_DOCUMENT_BYTES, Value};

pub fn request_digest(
    operation: &str,
    run_uid: &str,
    parent: Option<&api::Parent>,
    payload: &str,
) -> Result<String, Failure> {
    one_of("", operation, &[Operation::Start.name(), Operation::Turn.name()])
        .or_mistake("operation")?;
    let parent = parent.map(|parent| Parent {
        incarnation: &parent.incarnation,
        turn_id: parent.turn_id.as_deref(),
    });
    let request = execution_request(operation, run_uid, parent, payload);
    bytes("", request.len(), 0..=MAX_DOCUMENT_BYTES).or_mistake("payload")?;
    Ok(digest::sha256(&request))
}

/// Returns the canonical text of the request. A parent or a turn that is absent is left out, not written as null.
pub fn execution_request(
    operation: &str,
    run_uid: &str,
    parent: Option<Parent<'_>>,
    payload: &str,
) -> String {
    let members = [
        ("apiVersion", Some("celln.sympozium.ai/execution-request-v1")),
        ("operation", Some(operation)),
        ("parentIncarnation", parent.map(|parent| parent.incarnation)),
        ("payload", Some(payload)),
        ("runUid", Some(run_uid)),
        ("turnId", parent.and_then(|parent| parent.turn_id)),
    ];
    let present = members.into_iter().filter_map(|(name, text)| Some((name, text?.into())));
    Value::object(&Bump::new(), present).compact()
}
