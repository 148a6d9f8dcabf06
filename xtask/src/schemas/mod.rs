//! Writes the JSON Schemas that editors use, and that the manual's field reference is made from.

mod hints;
mod kinds;
mod quotas;
#[path = "../../../host/authoring/src/cases/format.rs"]
#[expect(dead_code, reason = "only the types' shape is wanted")]
mod test_format;

use anyhow::Result;
use celln_authz_testing::{World, text};
use schemars::generate::SchemaSettings;
use serde_json::{Map, Value};

use crate::generated::Generated;

pub fn generate() -> Result<Generated> {
    let world = World::default().enduring().with_turn("turn", "?");
    let mut schemas = Map::from_iter(kinds::schemas().map(|(kind, schema)| (kind.into(), schema)));
    for (name, object) in world.named_objects() {
        hints::add(&mut schemas[text(&object["kind"])], &world, name);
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
    Ok(Generated([("host/authoring/schemas.json".into(), json.into())].into()))
}
