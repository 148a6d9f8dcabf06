//! Adds the values that the rules ask for where one is wrong. Some depend on other fields, so they
//! are hints for completion, and constrain nothing.

use celln_authz_rules::api::{
    self, Answer, Bounds, Detail, Expectation, Finding, FindingCode, Scope,
};
use celln_authz_rules::{effective, resolve};
use celln_authz_testing::{World, arguments, paths, text};
use serde_json::{Value, json};

/// Adds hints to a kind's schema. `name` is the world's object of that kind.
pub fn add(schema: &mut Value, world: &World, name: &str) {
    let selector = json!({"matchExpressions": [{"key": "tier", "operator": "Exists"}]});
    let world = world.clone().with("/base/spec/namespaceSelector", selector);
    let object = &world.0[name];
    for path in paths(object).into_iter().filter(|path| path.starts_with("/spec/")) {
        let wrong = match object.pointer(&path) {
            Some(Value::String(_)) => json!("?"),
            Some(Value::Number(_)) => json!(-1),
            _ => continue,
        };
        let steps = path.split('/').skip(1).map(|step| {
            if step.parse::<usize>().is_ok() {
                "/items".into()
            } else {
                format!("/properties/{step}")
            }
        });
        let Some(field) = schema.pointer_mut(&steps.collect::<String>()) else { continue };
        let findings = findings(&world.clone().with(&format!("/{name}{path}"), wrong));
        let is_here = |finding: &Finding| {
            finding.at.path == path && finding.at.object.name == text(&object["metadata"]["name"])
        };
        for finding in findings.into_iter().filter(is_here).filter(holds_for_the_kind) {
            match finding.expected {
                Expectation::OneOf(values) => {
                    let known = celln_authz_testing::items(&field["examples"])
                        .map(|value| text(value).to_owned());
                    field["examples"] =
                        json!(std::collections::BTreeSet::from_iter(known.chain(values)));
                }
                Expectation::Between(Bounds { min, max }) => {
                    let range = format!(" It is from {min} to {max}.");
                    let described = text(&field["description"]).trim_end_matches(&range);
                    field["description"] = format!("{described}{range}").into()
                }
                _ => {}
            }
        }
    }
}

/// Tells whether a finding holds for any object of the kind. Other findings compare the value with something in this
/// particular world.
fn holds_for_the_kind(finding: &Finding) -> bool {
    use FindingCode::*;
    matches!(
        finding.code,
        NotACellnRun
            | LifecycleInvalid
            | SelectorInvalid
            | ProfileInvalid
            | ToolInvalid
            | ConnectionInvalid
            | RuntimeLimitsInvalid
            | ToolLimitsInvalid
            | EntryUnusable
    )
}

fn findings(world: &World) -> Vec<Finding> {
    let (cluster, request) = arguments!(api, world);
    let refused = resolve(&cluster, &[request], api::Dialect::ContractV1)
        .into_iter()
        .flatten()
        .filter_map(|answer| {
            if let Answer::Refused(denial) = answer { Some(denial.findings) } else { None }
        });
    let permissions = effective(
        &cluster.objects,
        &[Scope::Policies(vec!["base".into()])],
        Detail { sources: false, removals: true },
        api::Dialect::ContractV1,
    );
    let removed = permissions
        .into_iter()
        .flatten()
        .flat_map(|permissions| permissions.removed)
        .map(|removal| removal.causes);
    refused.chain(removed).flatten().collect()
}
