//! A run's verdict as one line of JSON.

use celln_authz::{Component, Finding, RuntimeLimits};
use celln_authz_manifests::Position;
use serde::Serialize;
use serde_json::value::RawValue;

use super::Evaluation;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Line<'a> {
    run: String,
    outcome: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    decision: Option<&'a RawValue>,
    #[serde(skip_serializing_if = "Option::is_none")]
    runtime_limits: Option<Limits<'a>>,
    findings: Vec<Item>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    truncated: bool,
    warnings: Vec<Item>,
    assumptions: Vec<Item>,
    component: &'a str,
}

#[derive(Serialize)]
struct Limits<'a>(#[serde(with = "LimitFields")] &'a RuntimeLimits);

#[derive(Serialize)]
#[serde(remote = "RuntimeLimits", rename_all = "camelCase")]
struct LimitFields {
    timeout_millis: i64,
    memory_bytes: i64,
    task_bytes: i64,
    output_bytes: i64,
    workspace: String,
}

#[derive(Serialize)]
struct Item {
    code: &'static str,
    message: String,
    #[serde(flatten)]
    location: Option<Location>,
    #[serde(skip_serializing_if = "Option::is_none")]
    help: Option<String>,
}

#[derive(Serialize)]
struct Location {
    file: String,
    line: usize,
    column: usize,
}

impl From<Position> for Location {
    fn from(Position { file, line, column, .. }: Position) -> Self {
        Self { file, line, column }
    }
}

impl Evaluation<'_> {
    pub fn json<'a>(&'a self, component: &'a Component) -> serde_json::Result<Line<'a>> {
        let (accepted, denial) = (self.verdict.as_ref().ok(), self.verdict.as_ref().err());
        let items =
            |findings: &[Finding]| findings.iter().map(|finding| self.item(finding)).collect();
        let assumptions = self.assumptions().into_iter().map(|assumption| Item {
            code: assumption.code,
            location: self.position(&assumption.at).map(Into::into),
            message: assumption.message,
            help: None,
        });
        Ok(Line {
            run: format!("{}/{}", self.run.namespace, self.run.name),
            outcome: if accepted.is_some() { "accept" } else { "reject" },
            reason: denial.map(|denial| denial.reason.name()),
            decision: accepted
                .map(|accepted| serde_json::from_str(&accepted.canonical))
                .transpose()?,
            runtime_limits: accepted.map(|accepted| Limits(&accepted.runtime_limits)),
            findings: denial.map(|denial| items(&denial.findings)).unwrap_or_default(),
            truncated: denial.is_some_and(|denial| denial.truncated),
            warnings: items(self.warnings()),
            assumptions: assumptions.collect(),
            component: component.sha256(),
        })
    }

    pub fn warnings(&self) -> &[Finding] {
        self.verdict.as_ref().map_or_else(|denial| &denial.warnings, |accepted| &accepted.warnings)
    }

    fn item(&self, finding: &Finding) -> Item {
        let explanation = self.explain(finding);
        Item {
            code: finding.code.name(),
            message: explanation.message,
            location: self.finding_position(finding).map(Into::into),
            help: Some(explanation.help),
        }
    }
}
