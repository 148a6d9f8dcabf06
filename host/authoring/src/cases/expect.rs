//! Compares a verdict with what its case expects.

use celln_authz::{Denial, Finding, Resolution};
use serde_json::{Value, json};

use super::Case;
use super::format::{Expect, Outcome};
use crate::schema::pointer_step;

/// One difference between a verdict and what its case expects.
pub struct Mismatch {
    /// The JSON Pointer of the value within the case's `expect`.
    pub path: String,
    /// The value that the case expects.
    pub expected: Value,
    /// The value in the verdict, or `None` if the verdict has no such value.
    pub actual: Option<Value>,
}

impl Expect {
    /// Returns the numbers that the case expects in the decision, outside its lists.
    pub fn numbers(&self) -> Vec<i64> {
        let mut parts = Vec::from_iter(self.decision.iter().flat_map(|decision| decision.values()));
        let mut numbers = Vec::new();
        while let Some(part) = parts.pop() {
            numbers.extend(part.as_i64());
            parts.extend(part.as_object().into_iter().flat_map(|members| members.values()));
        }
        numbers
    }

    pub fn asserts_something(&self) -> bool {
        fn has_value(part: &Value) -> bool {
            part.as_object().is_none_or(|members| members.values().any(has_value))
        }
        let mut parts = [&self.decision, &self.runtime_limits]
            .into_iter()
            .flatten()
            .flat_map(|part| part.values());
        self.outcome.is_some()
            || self.reason.is_some()
            || self.findings.is_some()
            || self.warnings.is_some()
            || parts.any(has_value)
    }
}

impl Case<'_> {
    /// Returns each way in which a verdict differs from what this case expects. The case passes if there is none.
    pub fn mismatches(&self, verdict: &Result<Resolution, Denial>) -> Vec<Mismatch> {
        let expect = &self.expect;
        let accepted = verdict.as_ref().ok();
        let denial = verdict.as_ref().err();
        let outcome = |is_accept| json!(if is_accept { "accept" } else { "reject" });
        let sorted = |mut codes: Vec<&str>| {
            codes.sort_unstable();
            json!(codes.join(", "))
        };
        let written = |codes: &Vec<String>| sorted(codes.iter().map(String::as_str).collect());
        let found = |findings: &[Finding]| {
            Some(sorted(findings.iter().map(|finding| finding.code.name()).collect()))
        };

        let mut mismatches = Vec::new();
        let mut check =
            |path: &str, expected: Option<Value>, actual: &dyn Fn() -> Option<Value>| {
                expected.into_iter().for_each(|expected| {
                    compare(path.into(), &expected, actual().as_ref(), &mut mismatches)
                });
            };
        // A case that names no outcome, reason or finding expects an accept.
        let implied =
            (expect.reason.is_none() && expect.findings.is_none()).then_some(Outcome::Accept);
        check(
            "/outcome",
            expect.outcome.or(implied).map(|expected| outcome(matches!(expected, Outcome::Accept))),
            &|| Some(outcome(accepted.is_some())),
        );
        check("/reason", expect.reason.as_deref().map(Into::into), &|| {
            denial.map(|denial| denial.reason.name().into())
        });
        check("/findings", expect.findings.as_ref().map(written), &|| {
            found(denial.map_or(&[], |denial| &denial.findings))
        });
        check("/warnings", expect.warnings.as_ref().map(written), &|| {
            found(
                verdict
                    .as_ref()
                    .map_or_else(|denial| &denial.warnings, |accepted| &accepted.warnings),
            )
        });
        check("/decision", expect.decision.clone().map(Into::into), &|| {
            accepted?.canonical.parse().ok()
        });
        check("/runtimeLimits", expect.runtime_limits.clone().map(Into::into), &|| {
            Some(crate::runtime_limits_json(&accepted?.runtime_limits))
        });
        // A run with a misspelt name is refused whatever the policies say, so such a case could pass and test
        // nothing.
        let misnamed = denial
            .iter()
            .flat_map(|denial| &denial.findings)
            .map(|finding| finding.code.name())
            .find(|code| code.ends_with("-missing") || code.ends_with("-revision-mismatch"));
        if let Some(code) = misnamed.filter(|_| expect.findings.is_none() && mismatches.is_empty())
        {
            mismatches.push(Mismatch {
                path: "/findings".into(),
                expected: "only objects that exist, unless `findings` says otherwise".into(),
                actual: Some(code.into()),
            });
        }
        mismatches
    }
}

fn compare(path: String, expected: &Value, actual: Option<&Value>, mismatches: &mut Vec<Mismatch>) {
    match (expected, actual) {
        (Value::Object(members), Some(actual @ Value::Object(_))) => {
            members.iter().for_each(|(name, member)| {
                compare(
                    format!("{path}{}", pointer_step(name)),
                    member,
                    actual.get(name),
                    mismatches,
                )
            });
        }
        (Value::Array(items), Some(Value::Array(actual))) if items.len() == actual.len() => {
            items.iter().zip(actual).enumerate().for_each(|(index, (item, actual))| {
                compare(format!("{path}/{index}"), item, Some(actual), mismatches)
            });
        }
        _ if Some(expected) == actual => {}
        _ => {
            mismatches.push(Mismatch { path, expected: expected.clone(), actual: actual.cloned() })
        }
    }
}
