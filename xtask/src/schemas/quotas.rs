//! The schemas of ModelQuota and ModelPrices. A test holds them to what the component accepts.

use serde_json::{Value, json};

/// `selector` is the schema of a policy's `namespaceSelector`.
pub fn schemas(selector: &Value) -> [(&'static str, Value); 2] {
    let count = |least| json!({"type": "integer", "minimum": least});
    let money = |description: &str, decimals: u8| {
        let pattern = format!("^[0-9]+(\\.[0-9]{{0,{decimals}}}0*)?$");
        json!({"description": description, "type": ["string", "number"], "pattern": pattern, "minimum": 0})
    };
    let mut limits = closed(
        json!({"requests": count(0), "inputTokens": count(0), "outputTokens": count(0), "cost": money("In the currency of the prices", 6)}),
        &[],
    );
    limits["minProperties"] = 1.into();
    let mut quota = closed(
        json!({
            "namespaceSelector": selector,
            "per": {"description": "Whose spending is added up", "enum": ["run", "namespace", "all"]},
            "period": {"description": "By the UTC calendar. Leave it out with `per: run`", "enum": ["day", "week", "month"]},
            "limits": limits,
        }),
        &["namespaceSelector", "per", "limits"],
    );
    quota["if"] = json!({"properties": {"per": {"const": "run"}}});
    quota["then"] = json!({"not": {"required": ["period"]}});
    quota["else"] = json!({"required": ["period"]});

    let price = || money("For a million tokens", 9);
    let row = closed(
        json!({
            "origin": {"type": "string", "pattern": "^https?://[^/A-Z]+$"},
            "model": {"type": "string"},
            "input": price(),
            "cachedInput": price(),
            "cacheWrite": price(),
            "output": price(),
            "maxInputTokens": count(1),
        }),
        &["origin", "model", "input", "output"],
    );
    let prices = json!({"currency": {"type": "string", "pattern": "^[A-Z]{3}$"}, "models": {"type": "array", "items": row}});
    [("ModelQuota", quota), ("ModelPrices", closed(prices, &["currency"]))]
        .map(|(kind, spec)| (kind, document(kind, spec)))
}

fn document(kind: &str, spec: Value) -> Value {
    let metadata =
        json!({"type": "object", "properties": {"name": {"type": "string"}}, "required": ["name"]});
    let members = json!({"apiVersion": {"const": "celln-authz/v1"}, "kind": {"const": kind}, "metadata": metadata, "spec": spec});
    let mut schema = closed(members, &["apiVersion", "kind", "metadata", "spec"]);
    schema["title"] = kind.into();
    schema
}

fn closed(properties: Value, required: &[&str]) -> Value {
    json!({"type": "object", "additionalProperties": false, "properties": properties, "required": required})
}
