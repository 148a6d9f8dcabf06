//! Writes a run's verdict as one line of JSON.

use celln_authz::{Component, Finding};
use serde::Serialize;

use super::Evaluation;
use crate::places::Item;
use crate::resolved::Resolved;

#[derive(Serialize)]
pub struct Line<'a> {
    run: String,
    #[serde(flatten)]
    verdict: Resolved<'a>,
    findings: Vec<Item>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    truncated: bool,
    warnings: Vec<Item>,
    assumptions: Vec<Item>,
    component: &'a str,
}

impl Evaluation<'_> {
    pub fn json<'a>(&'a self, component: &'a Component) -> serde_json::Result<Line<'a>> {
        let denial = self.verdict.as_ref().err();
        let assumptions = self.assumptions().into_iter().map(|assumption| Item {
            code: assumption.code,
            location: self.places.position(&assumption.at).map(Into::into),
            message: assumption.message,
            help: None,
        });
        Ok(Line {
            run: format!("{}/{}", self.run.namespace, self.run.name),
            verdict: Resolved::of(self.verdict)?,
            findings: denial.map(|denial| self.places.items(&denial.findings)).unwrap_or_default(),
            truncated: denial.is_some_and(|denial| denial.truncated),
            warnings: self.places.items(self.warnings()),
            assumptions: assumptions.collect(),
            component: component.sha256(),
        })
    }

    pub fn warnings(&self) -> &[Finding] {
        self.verdict.as_ref().map_or_else(|denial| &denial.warnings, |accepted| &accepted.warnings)
    }
}
