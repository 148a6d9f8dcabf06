//! Builds the schemas of ModelQuota and ModelPrices. A test checks them against what the component accepts.

use serde_json::{Value, json};

/// Returns both kinds' names with their schemas. `selector` is the schema of a policy's `namespaceSelector`.
pub fn schemas(selector: &Value) -> [(&'static str, Value); 2] {
    let count = |description: &str, least: u8| json!({"description": description, "type": "integer", "minimum": least});
    let money = |description: &str, decimals: u8| {
        let pattern = format!("^[0-9]+(\\.[0-9]{{0,{decimals}}}0*)?$");
        json!({"description": description, "type": ["string", "number"], "pattern": pattern, "minimum": 0})
    };
    let mut limits = closed(
        json!({
            "requests": count("How many model requests may be made.", 0),
            "inputTokens": count("How many tokens may be sent to models.", 0),
            "outputTokens": count("How many tokens models may write.", 0),
            "cost": money("How much money may be spent, in the currency of the ModelPrices.", 6),
        }),
        &[],
    );
    limits["minProperties"] = 1.into();
    limits["description"] = "The caps. Give at least one.".into();
    let mut selector = selector.clone();
    selector["description"] =
        "The namespaces that this quota applies to. `{}` selects them all.".into();
    let mut quota = closed(
        json!({
            "namespaceSelector": selector,
            "per": {"description": "Whose spending is added up: that of each run, of each namespace, or of all selected namespaces together.", "enum": ["run", "namespace", "all"]},
            "period": {"description": "When the count starts again, by the UTC calendar. Leave it out with `per: run`.", "enum": ["day", "week", "month"]},
            "limits": limits,
        }),
        &["namespaceSelector", "per", "limits"],
    );
    quota["if"] = json!({"properties": {"per": {"const": "run"}}});
    quota["then"] = json!({"not": {"required": ["period"]}});
    quota["else"] = json!({"required": ["period"]});

    let price = |tokens: &str| money(&format!("The price of a million {tokens}."), 9);
    let row = closed(
        json!({
            "origin": {"description": "The provider, as in `https://api.openai.com`.", "type": "string", "pattern": "^https?://[^/A-Z]+$"},
            "model": {"description": "The model's name.", "type": "string"},
            "input": price("input tokens"),
            "cachedInput": price("input tokens that the provider reads from its cache. The default is `input`"),
            "cacheWrite": price("input tokens that the provider writes to its cache. The default is `input`"),
            "output": price("output tokens"),
            "maxInputTokens": count("The model's largest input. It bounds the cost of a request with images or files.", 1),
        }),
        &["origin", "model", "input", "output"],
    );
    let prices = json!({
        "currency": {"description": "Three capital letters, such as `USD`.", "type": "string", "pattern": "^[A-Z]{3}$"},
        "models": {"description": "One entry for each model at each provider.", "type": "array", "items": row},
    });
    [
        ("ModelQuota", "A quota caps what runs or teams may spend on models. The gateway reads it from a file.", quota),
        ("ModelPrices", "A price list turns tokens into money. The gateway reads it from a file.", closed(prices, &["currency"])),
    ]
    .map(|(kind, description, spec)| (kind, document(kind, description, spec)))
}

fn document(kind: &str, description: &str, spec: Value) -> Value {
    let metadata =
        json!({"type": "object", "properties": {"name": {"type": "string"}}, "required": ["name"]});
    let members = json!({"apiVersion": {"const": "celln-authz/v1"}, "kind": {"const": kind}, "metadata": metadata, "spec": spec});
    let mut schema = closed(members, &["apiVersion", "kind", "metadata", "spec"]);
    schema["title"] = kind.into();
    schema["description"] = description.into();
    schema
}

fn closed(properties: Value, required: &[&str]) -> Value {
    json!({"type": "object", "additionalProperties": false, "properties": properties, "required": required})
}
