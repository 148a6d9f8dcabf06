//! Checks the declared fields against the component's own readers.

use celln_authz_rules::api::{Dialect, Expectation, Form};
use celln_authz_rules::survey_objects;
use celln_authz_testing::{World, text};
use serde_json::{Map, Value, json};

/// Returns a value for every field at once, each in the type that the schema declares.
fn filled(schema: &Value) -> Value {
    match schema["type"].as_str() {
        Some("object") => {
            let fields = schema["properties"].as_object().into_iter().flatten();
            Map::from_iter(fields.map(|(name, field)| (name.clone(), filled(field)))).into()
        }
        Some("array") => json!([filled(&schema["items"])]),
        Some("string") => "text".into(),
        Some("integer") => 1.into(),
        Some("boolean") => true.into(),
        _ => Value::Null,
    }
}

fn typed_fields(schema: &Value, path: String, found: &mut Vec<(String, Form)>) {
    let form = match schema["type"].as_str() {
        Some("object") => Form::JsonObject,
        Some("array") => Form::JsonArray,
        Some("string") => Form::JsonString,
        Some("integer") => Form::JsonInteger,
        Some("boolean") => Form::JsonBoolean,
        _ => return,
    };
    for (name, field) in schema["properties"].as_object().into_iter().flatten() {
        typed_fields(field, format!("{path}/{name}"), found);
    }
    typed_fields(&schema["items"], format!("{path}/0"), found);
    found.push((path, form));
}

#[test]
fn the_component_reads_every_declared_field_with_the_declared_type() {
    let world = World::default().enduring().with_turn("turn", "?");
    for (kind, schema) in super::schemas() {
        let (_, example) =
            world.named_objects().find(|(_, object)| text(&object["kind"]) == kind).unwrap();
        let spec = &schema["properties"]["spec"];
        let whole = World(example.clone()).with("/spec", filled(spec));
        let survey =
            |object: World| survey_objects(&[object.0.to_string().into()], Dialect::ContractV1);
        assert!(survey(whole.clone()).is_ok(), "{kind}");

        let mut fields = Vec::new();
        typed_fields(spec, "/spec".into(), &mut fields);
        for (path, form) in fields {
            // No typed field takes a fraction, so the reader must say what it wanted instead.
            let mistake = survey(whole.clone().with(&path, 0.5))
                .err()
                .unwrap_or_else(|| panic!("{kind}{path} is not read"));
            assert_eq!((mistake.path, mistake.expected), (path, Expectation::Form(form)), "{kind}");
        }
    }
}

#[test]
fn a_policy_with_every_declared_field_has_no_key_that_the_component_does_not_know() {
    let (_, schema) =
        super::schemas().into_iter().find(|(kind, _)| *kind == "CellnExecutionPolicy").unwrap();
    let policy = World(World::default().0["base"].clone())
        .with("/spec", filled(&schema["properties"]["spec"]));
    let has_unknown_key = |policy: World| {
        let survey = survey_objects(&[policy.0.to_string().into()], Dialect::ContractV1).unwrap();
        survey
            .faults
            .iter()
            .any(|fault| fault.code == celln_authz_rules::api::FindingCode::PolicyKeyUnknown)
    };
    assert!(!has_unknown_key(policy.clone()));
    assert!(has_unknown_key(policy.with("/spec/ceilings/other", 1)));
}
