//! Tests the commands for policy authors.

mod cases;
mod dialect;
mod diff;
mod effective;
mod history;
mod invariants;
mod lint;
mod page;
mod quotas;
mod reports;
mod starter;
mod who_can;

const BASELINE: &str = "policies/platform/baseline.yaml";
const TIERS: &str = "policies/platform/tiers.yaml";
const CATALOGUE: &str = "policies/platform/catalogue.yaml";
const QUOTAS: &str = "policies/platform/quotas.yaml";
const SUPPORT: &str = "policies/teams/support.yaml";

/// Returns a test file with these cases, each a map in YAML's flow style.
fn test_file(cases: &[&str]) -> String {
    format!("apiVersion: celln-authz/v1\nkind: PolicyTest\ncases: [\n{}\n]\n", cases.join(",\n"))
}
