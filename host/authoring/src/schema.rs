//! JSON Schemas for editors. `cargo xtask schemas` writes them.

use std::sync::LazyLock;

use serde_json::{Map, Value, json};

/// By kind.
pub static SCHEMAS: LazyLock<Map<String, Value>> = LazyLock::new(|| {
    serde_json::from_str(include_str!("../schemas.json")).expect("xtask wrote it")
});

/// For a kind in any letter case, or for `all`: a file that mixes them.
pub fn for_kind(name: &str) -> Option<Value> {
    let mut schema = if name == "all" {
        let kinds = SCHEMAS.iter().map(|(kind, schema)| {
            let header =
                json!({"kind": {"const": kind}, "apiVersion": schema["properties"]["apiVersion"]});
            json!({"if": {"required": ["kind"], "properties": header}, "then": schema})
        });
        json!({"properties": {"kind": {"examples": Vec::from_iter(SCHEMAS.keys())}}, "allOf": Vec::from_iter(kinds)})
    } else {
        SCHEMAS.iter().find(|(kind, _)| kind.eq_ignore_ascii_case(name))?.1.clone()
    };
    schema["$schema"] = "http://json-schema.org/draft-07/schema#".into();
    Some(schema)
}

/// The path of a key that neither the schema nor the original has.
pub(crate) fn unknown_key(patch: &Value, original: &Value, schema: &Value) -> Option<String> {
    if let Value::Array(items) = patch {
        return items.iter().enumerate().find_map(|(index, item)| {
            Some(format!("/{index}{}", unknown_key(item, &original[0], &schema["items"])?))
        });
    }
    let (members, known) = patch.as_object().zip(schema["properties"].as_object())?;
    members.iter().find_map(|(name, member)| match known.get(name) {
        Some(schema) => Some(step(name) + &unknown_key(member, &original[name], schema)?),
        None => original.get(name).is_none().then(|| step(name)),
    })
}

/// Of a JSON Pointer.
pub(crate) fn step(key: &str) -> String {
    format!("/{}", key.replace('~', "~0").replace('/', "~1"))
}
