//! Checks the body of a prepare call, in the contract's order.

use bumpalo::Bump;

use super::material::{Body, EXECUTION, Material};
use crate::api::{Canonical, Check, Failure, Operation, Prepared, Reason};
use crate::decision::{Decision, execution_request, operation_id, runtime_digest};
use crate::digest::sha256;
use crate::field_error::{
    Checked, FieldError, Verdict, absent, between, equal, equal_or_null, items, one_of, signed,
};
use crate::json::{Path, Value, object};
use crate::objects::connection::REQUEST_TOKENS;

const CREDENTIAL_NAMES: [&str; 6] =
    ["token", "bearer", "password", "apiKey", "secretValue", "credentialFile"];

pub fn check_prepared(text: &[u8], cluster_id: &str) -> Result<Prepared, Failure> {
    let arena = Bump::new();
    let body = Body::parse(text, &arena)?;
    let is_erased = body.material.payload.is_empty()
        && matches!(body.material.json.at("/erased"), Value::Bool(true));
    body.check(if is_erased { Task::Erased } else { Task::Required }, &arena)?;
    let decision = body.decision.members();
    equal("/decision/clusterId", decision.cluster_id, cluster_id)
        .or_refuse(Check::PreparedBinding, Reason::RequestBindingMismatch)?;
    let text = body.document.canonical().into_owned();
    let decision_text = body.document.value.at("/decision").compact();
    Ok(Prepared {
        id: operation_id(decision),
        body: Canonical { digest: sha256(&text), text },
        decision: body.decision.summary(sha256(&decision_text)),
        decision_text,
        closure_hash: body.material.profile.artifact.closure.into(),
        is_erased,
    })
}

/// Whether the body must hold the task that its decision was signed for.
#[derive(PartialEq)]
enum Task {
    Required,
    /// The task has been erased. Only prepare allows this, so that a run can be cleaned up after its retention period.
    Erased,
}

impl<'a> Body<'a> {
    /// Parses and checks the body of an operation that is to be started, which must therefore still hold its task.
    pub fn checked(text: &'a [u8], arena: &'a Bump) -> Result<Self, Failure> {
        let body = Self::parse(text, arena)?;
        body.check(Task::Required, arena)?;
        Ok(body)
    }

    fn check(&self, task: Task, arena: &'a Bump) -> Result<(), Failure> {
        let json = self.document.value;
        let decision = self.decision.members();
        let material = &self.material;
        let binding = |checked: Checked| {
            checked.or_refuse(Check::PreparedBinding, Reason::RequestBindingMismatch)
        };
        let in_material = |field_error: FieldError| field_error.under(EXECUTION);

        check_no_credential(json, &Path::Root)
            .and_then(|()| check_lifecycle(decision, material))
            .or_refuse(Check::PreparedForm, Reason::ProtocolUnsupported)?;
        binding(check_source(decision, material).map_err(in_material))?;
        binding(check_resolved(json, decision, arena))?;
        binding(check_runtime(decision, material))?;
        binding(check_tools(decision, material).map_err(in_material))?;
        let request = execution_request(
            decision.operation,
            decision.run.uid,
            decision.parent,
            material.payload,
        );
        if task == Task::Required {
            binding(equal("/decision/requestDigest", decision.request_digest, &sha256(&request)))?;
        }
        check_request_tokens(decision, material)
    }
}

/// Checks that no member at any depth is named like a credential. The body is stored, and permits must never be stored.
pub fn check_no_credential(value: Value<'_>, path: &Path<'_>) -> Checked {
    if let Value::Array(items) = value {
        return items
            .iter()
            .enumerate()
            .try_for_each(|(index, item)| check_no_credential(*item, &path.item(index)));
    }
    value.members().iter().try_for_each(|(name, member)| {
        absent(path.member(name), CREDENTIAL_NAMES.contains(name))?;
        check_no_credential(*member, &path.member(name))
    })
}

/// Checks that the operation is a start or a turn, and that the material names the decision's turn. The
/// `decision-parent` check has already matched the parent to the lifecycle and the operation.
fn check_lifecycle(decision: &Decision<'_>, material: &Material<'_>) -> Checked {
    one_of(
        "/decision/operation",
        decision.operation,
        &[Operation::Start.name(), Operation::Turn.name()],
    )?;
    equal_or_null(
        format_args!("{EXECUTION}/turnUid"),
        material.turn_uid,
        decision.parent.and_then(|parent| parent.turn_id),
    )
}

fn check_source(
    Decision { cluster_id, run, .. }: &Decision<'_>,
    material: &Material<'_>,
) -> Checked {
    [
        ("/source/clusterId", *cluster_id),
        ("/source/namespace", run.namespace),
        ("/source/namespaceUid", run.namespace_uid),
        ("/source/runUid", run.uid),
        ("/source/runSpecSha256", run.spec_sha256),
    ]
    .into_iter()
    .try_for_each(|(path, signed)| {
        equal_or_null(path, material.json.at(path).as_str(), Some(signed))
    })
}

/// Checks that the signed decision is the one that was resolved. An issuer may pin the Secret after resolving, but may
/// change nothing else.
fn check_resolved<'a>(body: Value<'a>, decision: &Decision<'a>, arena: &'a Bump) -> Checked {
    let signed = body.at("/decision");
    let resolved = body.at("/operation/resolution/decision");
    let route =
        resolved.at("/route").with(arena, "credentialSource", signed.at("/route/credentialSource"));
    signed
        .check_same(resolved.with(arena, "route", route))
        .map_err(|field_error| field_error.under("/decision"))?;
    let source = decision.route.credential_source.as_ref();
    let reference = source.map(|source| object!(arena, { "kind": source.kind, "secretKey": source.secret_key, "secretName": source.secret_name }));
    let path = format!("{EXECUTION}/credentialSourceRef");
    body.at(&path).check_same(reference.into()).map_err(|field_error| field_error.under(path))
}

fn check_runtime(decision: &Decision<'_>, material: &Material<'_>) -> Checked {
    let profile_digest = sha256(&material.json.at("/profileSpec").compact());
    let digest = runtime_digest(
        material.json.at("/wrapperSpec"),
        material.profile_name,
        material.profile_uid,
        &profile_digest,
    );
    equal("/decision/runtime/specSha256", decision.runtime.spec_sha256, &digest)?;
    equal(
        "/decision/runtime/revision",
        decision.runtime.revision,
        material.profile.artifact.revision,
    )
}

fn check_tools(decision: &Decision<'_>, material: &Material<'_>) -> Checked {
    let count = signed(decision.tools.len());
    items("/tools", material.tools.len(), count..=count)?;
    material.tools.iter().zip(&decision.tools).enumerate().try_for_each(
        |(index, ((name, spec), signed))| {
            equal(format_args!("/tools/{index}/name"), name, signed.name)?;
            equal(
                format_args!("/tools/{index}/spec/revision"),
                spec.artifact.revision,
                signed.revision,
            )?;
            equal(
                format_args!("/tools/{index}/spec/executable/hash"),
                spec.artifact.executable,
                signed.hash,
            )
        },
    )
}

/// Checks that `requestOutputTokens` has a value that a ModelConnection could give. Whether the turn cap can pay for
/// that many tokens is checked when the work starts.
fn check_request_tokens(decision: &Decision<'_>, material: &Material<'_>) -> Result<(), Failure> {
    let path = format_args!("{EXECUTION}/requestOutputTokens");
    let Some(tokens) = material.request_tokens else { return Ok(()) };
    absent(path, !decision.route.has_model())
        .or_refuse(Check::PreparedForm, Reason::RouteMismatch)?;
    between(path, tokens, REQUEST_TOKENS).or_refuse(Check::PreparedForm, Reason::LimitOutOfRange)
}
