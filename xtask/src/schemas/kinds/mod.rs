//! Declares the fields of each Kubernetes kind that the rules read.
//!
//! The structs are never built. Their comments become the descriptions that editors show, and the manual's field
//! reference, so write them for a policy author. The tests below hold the structs to what the component reads.
#![expect(dead_code, reason = "only the shape of the types is wanted")]

mod catalogue;
mod common;
mod policy;
mod run;
mod tenant;
#[cfg(test)]
mod tests;

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use serde_json::{Value, json};

/// Returns each kind's name with its schema.
pub fn schemas() -> [(&'static str, Value); 9] {
    let sympozium = |kind, spec| (kind, document("sympozium.ai/v1alpha1", kind, spec));
    [
        ("Namespace", document("v1", "Namespace", schema::<tenant::Namespace>(false))),
        sympozium("Agent", schema::<tenant::Agent>(false)),
        sympozium("AgentRun", schema::<run::Run>(false)),
        sympozium("AgentRunTurn", schema::<run::Turn>(false)),
        sympozium("AgentRuntime", schema::<tenant::Runtime>(false)),
        // An unknown key in a policy may be a misspelt restriction, so the rules refuse it.
        sympozium("CellnExecutionPolicy", schema::<policy::Policy>(true)),
        sympozium("CellnRuntimeProfile", schema::<catalogue::Profile>(false)),
        sympozium("ClusterCellnTool", schema::<catalogue::Tool>(false)),
        sympozium("ModelConnection", schema::<tenant::Connection>(false)),
    ]
}

fn document(api_version: &str, kind: &str, mut spec: Value) -> Value {
    let description = spec.as_object_mut().and_then(|spec| spec.remove("description"));
    json!({
        "title": kind,
        "description": description,
        "type": "object",
        "required": ["apiVersion", "kind", "metadata"],
        "properties": {
            "apiVersion": {"const": api_version},
            "kind": {"const": kind},
            "metadata": schema::<common::Metadata>(false),
            "spec": spec,
        },
    })
}

/// Returns a type's schema. No field is marked as required, because the same schemas check the partial objects in a
/// test's `patch`.
fn schema<T: JsonSchema>(refuses_unknown_keys: bool) -> Value {
    let loosen = RecursiveTransform(move |schema: &mut schemars::Schema| {
        for keyword in ["required", "format", "title"] {
            schema.remove(keyword);
        }
        if refuses_unknown_keys && schema.get("properties").is_some() {
            schema.insert("additionalProperties".into(), false.into());
        }
    });
    let settings = SchemaSettings::draft07()
        .with(|settings| {
            settings.inline_subschemas = true;
            settings.meta_schema = None;
        })
        .with_transform(loosen);
    settings.into_generator().into_root_schema_for::<T>().into()
}
