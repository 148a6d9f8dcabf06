//! A finding in the form in which the commands print it.

use celln_authz::{Expectation, Explanation, Finding, FindingCode, Form, Place};

/// A finding with its explanation. It comes either from the component or from this crate's own checks.
#[derive(Clone)]
pub struct ExplainedFinding {
    /// The stable name of the finding, such as `tool-not-in-policy`.
    pub code: &'static str,
    /// The message, the labels and the suggested fix.
    pub words: Explanation,
    /// The field that the finding is about.
    pub at: Place,
    /// Another field that helps to explain the finding.
    pub related: Option<Place>,
    /// Whether the value at `at` may be a malformed URL. Such a value may hold a password, and must not be shown.
    pub is_bad_url: bool,
}

impl ExplainedFinding {
    /// Builds a finding whose field is safe to show.
    pub fn new(code: &'static str, words: Explanation, at: Place, related: Option<Place>) -> Self {
        Self { code, words, at, related, is_bad_url: false }
    }
}

impl From<&Finding> for ExplainedFinding {
    fn from(finding: &Finding) -> Self {
        Self {
            code: finding.code.name(),
            words: finding.explain(),
            at: finding.at.clone(),
            related: finding.related.clone(),
            is_bad_url: matches!(
                finding.expected,
                Expectation::Form(Form::Endpoint | Form::Origin)
            ) || (finding.code == FindingCode::EntryUnusable
                && finding.found.is_none()),
        }
    }
}
