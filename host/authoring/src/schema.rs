//! JSON Schemas for editors. `cargo xtask schemas` writes them.

use std::sync::LazyLock;

use celln_authz::Kind;
use serde_json::{Map, Value, json};

/// The JSON Schema of each kind, by the kind's name.
#[expect(
    clippy::expect_used,
    reason = "The file is generated as a JSON object, and is built into the crate."
)]
pub static SCHEMAS: LazyLock<Map<String, Value>> = LazyLock::new(|| {
    serde_json::from_str(include_str!("../schemas.json")).expect("xtask wrote it")
});

/// Returns the schema of a kind, whose name may be in any letter case. The name `all` gives a schema for a file that
/// mixes kinds.
pub fn for_kind(name: &str) -> Option<Value> {
    let mut schema = if name == "all" {
        let kinds = SCHEMAS.iter().map(|(kind, schema)| {
            let header =
                json!({"kind": {"const": kind}, "apiVersion": schema.pointer("/properties/apiVersion")});
            json!({"if": {"required": ["kind"], "properties": header}, "then": schema})
        });
        json!({"properties": {"kind": {"examples": Vec::from_iter(SCHEMAS.keys())}}, "allOf": Vec::from_iter(kinds)})
    } else {
        SCHEMAS.iter().find(|(kind, _)| kind.eq_ignore_ascii_case(name))?.1.clone()
    };
    schema
        .as_object_mut()?
        .insert("$schema".into(), "http://json-schema.org/draft-07/schema#".into());
    Some(schema)
}

/// Returns the schema of a kind that the resolver reads.
#[expect(clippy::indexing_slicing, reason = "The generated file has a schema for every such kind.")]
pub(crate) fn schema_of(kind: Kind) -> &'static Value {
    &SCHEMAS[kind.name()]
}

/// Returns the JSON Pointer of a key in `patch` that neither the schema nor the original object has.
pub(crate) fn unknown_key(patch: &Value, original: &Value, schema: &Value) -> Option<String> {
    if let Value::Array(items) = patch {
        return items.iter().enumerate().find_map(|(index, item)| {
            Some(format!("/{index}{}", unknown_key(item, &original[0], &schema["items"])?))
        });
    }
    let (members, known) = patch.as_object().zip(schema["properties"].as_object())?;
    members.iter().find_map(|(name, member)| match known.get(name) {
        Some(schema) => Some(pointer_step(name) + &unknown_key(member, &original[name], schema)?),
        None => original.get(name).is_none().then(|| pointer_step(name)),
    })
}

/// Returns a key as one step of a JSON Pointer: a slash, and the key with `~` and `/` escaped.
pub(crate) fn pointer_step(key: &str) -> String {
    format!("/{}", key.replace('~', "~0").replace('/', "~1"))
}
