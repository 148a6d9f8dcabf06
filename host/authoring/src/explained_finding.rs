use celln_authz::{Expectation, Explanation, Finding, FindingCode, Form, Place};

/// Something said about a field: one of the component's findings, or one of lint's own.
#[derive(Clone)]
pub struct ExplainedFinding {
    pub code: &'static str,
    pub words: Explanation,
    pub at: Place,
    pub related: Option<Place>,
    /// The value at `at` may hold a password, and must not be shown.
    pub is_bad_url: bool,
}

impl ExplainedFinding {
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
