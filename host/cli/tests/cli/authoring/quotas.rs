use serde_json::{Value, json};

use super::*;
use crate::*;

#[test]
fn lint_and_the_schema_find_each_slip_at_its_line() {
    let workdir = Workdir::new();
    let schema = workdir.run("schema all --format json").exits(0).json();
    let schema = jsonschema::validator_for(&schema).unwrap();
    let clean = workdir.read(QUOTAS);
    for (old, new, message, schema_sees_it) in [
        (
            "requests: 100000",
            "request: 100000",
            "`spec.limits.request` of ModelQuota `standard-monthly` is not a known key",
            true,
        ),
        ("requests: 100000", "requests: -1", "is -1", true),
        ("requests: 100000", "requests: 100k", "must be a whole number", true),
        (r#"cost: "250.00""#, "cost:", "must be a plain decimal", true),
        (r#""250.00""#, r#""1,000""#, "must be a plain decimal", true),
        (r#""250.00""#, "$250", "must be a plain decimal", true),
        (r#""250.00""#, r#""0.0000001""#, "at most 6 decimals", true),
        ("period: month", "period: monthly", "must be `day`, `week` or `month`", true),
        ("per: namespace", "per: team", "must be `run`, `namespace` or `all`", true),
        ("kind: ModelQuota", "kind: ModelQuotas", "must be `ModelQuota` or `ModelPrices`", false),
        ("kind: ModelQuota", "kind: Quota", "must be `ModelQuota` or `ModelPrices`", false),
        ("celln-authz/v1", "sympozium.ai/v1alpha1", "must be `celln-authz/v1`", false),
        ("currency: USD", "currency: dollars", "three capital letters", true),
        (r#"com", model: acme-small"#, r#"com/v1", model: acme-small"#, "with no path", true),
        ("model: acme-large", "model: acme-small ", "repeats `acme-small`", false),
    ] {
        workdir.write(QUOTAS, &clean);
        workdir.edit(QUOTAS, old, new);
        let finding = workdir.run("lint policies --format json").exits(1).json();
        assert!(finding["message"].as_str().unwrap().contains(message), "{new}: {finding}");
        assert_eq!(
            [&finding["code"], &finding["line"]],
            [&json!("quota-invalid"), &json!(workdir.line_of(QUOTAS, new))]
        );
        let documents: Vec<Value> = serde_saphyr::from_multiple(&workdir.read(QUOTAS)).unwrap();
        assert_eq!(
            !documents.iter().all(|document| schema.is_valid(document)),
            schema_sees_it,
            "{new}"
        );
        workdir.run("effective policies").exits(2);
    }
    workdir.write(QUOTAS, clean.replace("acme-small", "acme-tiny"));
    assert_eq!(
        workdir.run("lint policies --format json").exits(0).json()["code"],
        "model-unpriced"
    );
}

#[test]
fn effective_shows_the_quotas_that_select_each_namespace() {
    let workdir = Workdir::new();
    let quotas = || {
        Value::from_iter(
            workdir
                .run("effective policies --format json")
                .exits(0)
                .lines()
                .iter()
                .map(|line| line["quotas"].clone()),
        )
    };
    let standard = json!({"quota": "standard-monthly", "per": "namespace", "period": "month", "limits": {"requests": 100_000, "cost": "250.00"}});
    assert_eq!(quotas(), json!([[], [standard]]));
    workdir.edit(QUOTAS, r#""250.00""#, "250.0");
    assert_eq!(quotas(), json!([[], [standard]]));
}

#[test]
fn diff_calls_more_to_spend_wider() {
    let shared = ("per: namespace", "per: all");
    let renamed = ("name: standard-monthly", "name: other");
    for (first, (old, new), expected) in [
        (None, (r#""250.00""#, r#""250.000001""#), "wider"),
        (None, ("requests: 100000", "requests: 99999"), "narrower"),
        (None, ("requests: 100000", ""), "wider"),
        (None, ("requests: 100000", "outputTokens: 5"), "mixed"),
        (None, ("period: month", "period: day"), "wider"),
        (None, ("period: month", "period: week"), "mixed"),
        (None, ("tier: standard", "tier: premium"), "mixed"),
        (None, ("tier: standard", "tier: standard\n      and: more"), "wider"),
        (None, renamed, "equal"),
        (Some(shared), renamed, "wider"),
        (None, (r#"input: "0.15""#, r#"input: "0.14""#), "wider"),
        (None, (r#"output: "0.60""#, r#"output: "0.61""#), "narrower"),
    ] {
        let workdir = Workdir::new();
        first.iter().for_each(|(old, new)| workdir.edit(QUOTAS, old, new));
        workdir.copy(&workdir.path("policies"), "before");
        workdir.edit(QUOTAS, old, new);
        let status = i32::from(matches!(expected, "wider" | "mixed"));
        assert_eq!(
            workdir.run("diff before policies --format json").exits(status).json()["change"],
            expected,
            "{new}"
        );
    }
    let workdir = Workdir::new();
    workdir.copy(&workdir.path("policies"), "before");
    workdir.write(QUOTAS, "# None.");
    let text = workdir.run("diff before policies").exits(1).stdout;
    assert!(
        text.contains(
            "wider quota standard-monthly: cost from 250.00 to none\n  namespaces support"
        ),
        "{text}"
    );
}
