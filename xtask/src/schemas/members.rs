//! Finds a kind's members by watching its reader, and their types by what it says of a wrong one.

use std::collections::BTreeSet;

use celln_authz_rules::api::{Dialect, Expectation, FindingCode, Form};
use celln_authz_rules::{TRACE, survey_objects};
use celln_authz_testing::World;
use serde_json::{Map, Value, json};

/// No member takes it, except one that takes anything.
const WRONG: f64 = 0.5;

/// The schema of the kind that `example` has.
pub fn of(example: &Value) -> Value {
    let blank = World(example.clone()).with("/spec", json!({}));
    // A spec's reader names its members from the spec, and a Namespace's reads none.
    let header =
        trace(&World(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "n"}})));
    Probe { header }.object(blank, "")
}

struct Probe {
    header: BTreeSet<String>,
}

impl Probe {
    fn value(&self, object: &World, path: &str) -> Value {
        let with = |value: Value| object.clone().with(path, value);
        match wanted(&with(WRONG.into()), path) {
            Some(Form::JsonString) => json!({"type": "string"}),
            Some(Form::JsonInteger) => json!({"type": "integer"}),
            Some(Form::JsonBoolean) => json!({"type": "boolean"}),
            Some(Form::JsonArray) => {
                json!({"type": "array", "items": self.value(&with(json!([])), &format!("{path}/0"))})
            }
            Some(Form::JsonObject) if path == "/metadata" => self.object(object.clone(), path),
            Some(Form::JsonObject) => self.object(with(json!({})), path),
            _ => json!({}),
        }
    }

    fn object(&self, object: World, path: &str) -> Value {
        let read = trace(&object)
            .into_iter()
            .map(|read| if self.header.contains(&read) { read } else { format!("/spec{read}") });
        let names = read.filter_map(|read| {
            Some(
                read.strip_prefix(path)?
                    .strip_prefix('/')
                    .filter(|name| !name.contains('/'))?
                    .to_owned(),
            )
        });
        let members: Map<_, _> = names
            .map(|name| (name.clone(), self.value(&object, &format!("{path}/{name}"))))
            .collect();

        let other = format!("{path}/other");
        let mut schema = json!({"type": "object"});
        if members.is_empty() {
            schema["additionalProperties"] = self.value(&object, &other);
        } else {
            schema["properties"] = members.into();
            let faults =
                survey_objects(&[object.with(&other, 1).0.to_string().into()], Dialect::ContractV1)
                    .map(|survey| survey.faults)
                    .unwrap_or_default();
            if faults.iter().any(|fault| fault.code == FindingCode::PolicyKeyUnknown) {
                schema["additionalProperties"] = false.into();
            }
        }
        schema
    }
}

fn wanted(object: &World, path: &str) -> Option<Form> {
    let mistake = survey_objects(&[object.0.to_string().into()], Dialect::ContractV1)
        .err()
        .filter(|mistake| mistake.path == path)?;
    if let Expectation::Form(form) = mistake.expected { Some(form) } else { None }
}

fn trace(object: &World) -> BTreeSet<String> {
    TRACE.take();
    let _ = survey_objects(&[object.0.to_string().into()], Dialect::ContractV1);
    TRACE.take()
}
