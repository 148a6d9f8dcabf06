//! Writes SARIF 2.1.0, which code scanning services read.

use std::collections::BTreeSet;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use super::LintFinding;
use crate::codes;
use crate::places::Location;

const NOT_IN_PATH: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');

pub fn log(findings: &[LintFinding]) -> Value {
    let codes = BTreeSet::from_iter(findings.iter().map(|finding| finding.item.code));
    let rule = |code: &&str| json!({"id": code, "shortDescription": message(codes::meaning(code).unwrap_or(code))});
    let result = |finding: &LintFinding| {
        let locations = Vec::from_iter(finding.item.location.iter().map(location));
        json!({"ruleId": finding.item.code, "level": finding.severity, "message": message(&finding.text()), "locations": locations})
    };
    let driver = json!({"name": "celln-authz", "version": env!("CARGO_PKG_VERSION"), "rules": Vec::from_iter(codes.iter().map(rule))});
    json!({
        "$schema": "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json",
        "version": "2.1.0",
        "runs": [{"tool": {"driver": driver}, "columnKind": "unicodeCodePoints", "results": Vec::from_iter(findings.iter().map(result))}],
    })
}

/// Returns an escaped SARIF message. Even in plain text, SARIF reads `{0}` as a placeholder and `[text](url)` as a
/// link.
fn message(text: &str) -> Value {
    json!({"text": text.replace('{', "{{").replace('}', "}}").replace("](", "] (")})
}

fn location(Location { file, line, column }: &Location) -> Value {
    let scheme = if file.starts_with('/') { "file://" } else { "" };
    let uri =
        format!("{scheme}{}", utf8_percent_encode(file.trim_start_matches("./"), NOT_IN_PATH));
    json!({"physicalLocation": {"artifactLocation": {"uri": uri}, "region": {"startLine": line, "startColumn": column}}})
}
