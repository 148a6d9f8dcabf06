//! JSON Schemas for editors, from the code that reads each kind.

mod hints;
mod members;
mod quotas;
#[path = "../../../host/workbench/src/cases/format.rs"]
#[expect(dead_code, reason = "only the types' shape is wanted")]
mod test_format;

use anyhow::Result;
use celln_authz_testing::{World, text};
use schemars::generate::SchemaSettings;
use serde_json::{Map, Value, json};

use crate::generated::Generated;

pub fn generate() -> Result<Generated> {
    let (world, mut schemas) = (World::default().enduring().with_turn("turn", "?"), Map::new());
    for (name, object) in world.named_objects() {
        let kind = text(&object["kind"]);
        let schema = schemas.entry(kind).or_insert_with(|| whole(object));
        hints::add(schema, &world, name);
    }
    let settings = SchemaSettings::draft07()
        .with(|settings| (settings.inline_subschemas, settings.meta_schema) = (true, None));
    schemas.insert(
        "PolicyTest".into(),
        settings.into_generator().into_root_schema_for::<test_format::PolicyTest>().into(),
    );
    let selector =
        schemas["CellnExecutionPolicy"]["properties"]["spec"]["properties"]["namespaceSelector"]
            .clone();
    schemas.extend(quotas::schemas(&selector).map(|(kind, schema)| (kind.into(), schema)));
    let json = format!("{:#}\n", Value::Object(schemas));
    Ok(Generated([("host/workbench/schemas.json".into(), json.into())].into()))
}

fn whole(example: &Value) -> Value {
    let mut schema = members::of(example);
    for header in ["apiVersion", "kind"] {
        schema["properties"][header] = json!({"const": example[header]});
    }
    (schema["title"], schema["required"]) =
        (example["kind"].clone(), json!(["apiVersion", "kind", "metadata"]));
    schema
}
