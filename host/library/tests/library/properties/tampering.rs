//! Tests that a change to any signed or compared value is refused.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use celln_authz::{Binding, Context, ExpectedRun, Issue, Operation, Parent, Resolution};
use celln_authz_testing::{NOW, paths};
use serde_json::Value;

use super::{check, clusters};
use crate::*;

/// Returns one copy of the document for each of its scalars, with only that scalar changed.
fn near_twins(json: &[u8]) -> Vec<String> {
    let original: Value = serde_json::from_slice(json).unwrap();
    let twin = |path: String| {
        let mut twin = original.clone();
        let value = twin.pointer_mut(&path).unwrap();
        *value = match value.take() {
            Value::Null => "".into(),
            Value::Bool(flag) => (!flag).into(),
            Value::Number(number) => (number.as_i64().unwrap() - 1).into(),
            Value::String(text) => changed(text).into(),
            Value::Array(_) | Value::Object(_) => return None,
        };
        Some(twin.to_string())
    };
    paths(&original).into_iter().filter_map(twin).collect()
}

/// Changes the last character, so that a digest keeps its length and its form.
fn changed(mut text: String) -> String {
    let last = if text.pop() == Some('a') { 'b' } else { 'a' };
    text + &last.to_string()
}

/// Returns one copy of the context for each value that `operation` compares, with only that value changed.
fn other_contexts(context: &Context, run: &ExpectedRun, operation: Operation) -> Vec<Context> {
    let own: [fn(&mut Context) -> &mut String; 3] = [
        |all| &mut all.cluster_id,
        |all| &mut all.expected_audience,
        |all| &mut all.expected_operation,
    ];
    let mut fields: Vec<fn(&mut ExpectedRun) -> Option<&mut String>> = vec![
        |run| Some(&mut run.namespace),
        |run| Some(&mut run.namespace_uid),
        |run| Some(&mut run.run_uid),
        |run| Some(&mut run.run_spec_sha256),
        |run| Some(&mut run.budget_id),
        |run| {
            Some(
                &mut run
                    .parent
                    .get_or_insert(Parent { incarnation: String::new(), turn_id: None })
                    .incarnation,
            )
        },
        |run| Some(run.parent.as_mut()?.turn_id.insert(String::new())),
    ];
    if operation == Operation::Start {
        fields.push(|run| Some(&mut run.request_digest));
    } else {
        fields.extend::<[fn(&mut ExpectedRun) -> Option<&mut String>; 11]>([
            |run| run.route.as_mut()?.model_connection_uid.as_mut(),
            |run| Some(&mut run.route.as_mut()?.model_connection_spec_sha256),
            |run| Some(&mut run.route.as_mut()?.provider),
            |run| Some(&mut run.route.as_mut()?.protocol),
            |run| Some(&mut run.route.as_mut()?.model),
            |run| Some(&mut run.route.as_mut()?.endpoint_origin),
            |run| Some(&mut run.route.as_mut()?.auth),
            |run| Some(&mut run.route.as_mut()?.credential_source.as_mut()?.kind),
            |run| Some(&mut run.route.as_mut()?.credential_source.as_mut()?.secret_uid),
            |run| Some(&mut run.route.as_mut()?.credential_source.as_mut()?.secret_name),
            |run| Some(&mut run.route.as_mut()?.credential_source.as_mut()?.secret_key),
        ]);
    }
    let change = |text: &mut String| *text = changed(std::mem::take(text));
    let own = own.map(|field| {
        let mut context = context.clone();
        change(field(&mut context));
        context
    });
    let runs = fields.iter().filter_map(|field| {
        let mut run = run.clone();
        change(field(&mut run)?);
        Some(Context { binding: Binding::Expected(run), ..context.clone() })
    });
    own.into_iter().chain(runs).collect()
}

#[test]
fn changing_any_signed_or_compared_value_refuses() {
    let verifier = COMPONENT.verifier(JWKS).unwrap();
    let key = signing_key();
    check(24, (clusters::world(), proptest::bool::ANY), |(world, for_model)| {
        let Ok(Resolution { canonical, decision, .. }) = resolve(&world) else { return false };
        let operation = if for_model && decision.route.model_connection_uid.is_some() {
            Operation::ModelInvoke
        } else {
            Operation::Start
        };
        let issue =
            Issue { jti: Some("a fixed credential ID".into()), ..Issue::new(KID, operation, NOW) };
        let credential = COMPONENT.issue(&canonical, issue, &key).unwrap();
        let run = ExpectedRun::from(&decision);
        let context = Context::new(operation, "c", NOW, run.clone());
        verifier.verify(&credential, &canonical, &context).unwrap();

        for twin in near_twins(canonical.as_bytes()) {
            reason(verifier.verify(&credential, twin, &context));
        }
        for segment in credential.split('.').take(2) {
            for twin in near_twins(&URL_SAFE_NO_PAD.decode(segment).unwrap()) {
                reason(verifier.verify(
                    credential.replace(segment, &URL_SAFE_NO_PAD.encode(twin)),
                    &canonical,
                    &context,
                ));
            }
        }
        for other in other_contexts(&context, &run, operation) {
            reason(verifier.verify(&credential, &canonical, &other));
        }
        true
    });
}
