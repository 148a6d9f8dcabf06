//! Finds the lines that a finding is about, and shows it with them.

use annotate_snippets::Level;
use celln_authz::{Escaped, Finding, FindingCode, Kind, Place};
use celln_authz_authoring::ExplainedFinding;
use celln_authz_authoring::cases::Case;
use celln_authz_manifests::{Excerpt, Manifests, Position};
use serde::Serialize;

use crate::diagnostic::Diagnostic;

#[derive(Clone, Copy)]
pub struct Places<'a> {
    pub manifests: &'a Manifests<'a>,
    /// The test case that is being run. Its objects and patches are searched before the manifests.
    pub case: Option<&'a Case<'a>>,
}

/// A finding, a warning or an assumption, as JSON.
#[derive(Serialize)]
pub struct Item {
    pub code: &'static str,
    pub message: String,
    #[serde(flatten)]
    pub location: Option<Location>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub help: Option<String>,
}

#[derive(Serialize)]
pub struct Location {
    pub file: String,
    pub line: usize,
    pub column: usize,
}

impl From<Position> for Location {
    fn from(Position { file, line, column, .. }: Position) -> Self {
        Self { file, line, column }
    }
}

impl<'a> Places<'a> {
    pub fn new(manifests: &'a Manifests<'a>) -> Self {
        Self { manifests, case: None }
    }

    pub fn position(self, place: &Place) -> Option<Position> {
        self.case.and_then(|case| case.locate(place)).or_else(|| self.manifests.locate(place))
    }

    pub fn item(self, ExplainedFinding { code, words, at, .. }: &ExplainedFinding) -> Item {
        Item {
            code,
            message: words.message.clone(),
            location: self.position(at).map(Into::into),
            help: Some(words.help.clone()),
        }
    }

    pub fn items(self, findings: &[Finding]) -> Vec<Item> {
        findings.iter().map(|finding| self.item(&self.explained(finding))).collect()
    }

    pub fn diagnostic(
        self,
        level: Level<'static>,
        ExplainedFinding { code, words, at, related, is_bad_url }: &ExplainedFinding,
    ) -> String {
        let mut at = self.position(at);
        if let (Some(at), true) = (&mut at, is_bad_url) {
            at.excerpt = at.excerpt.take().and_then(Excerpt::without_url);
        }
        let related = related.as_ref().and_then(|place| self.position(place));
        let places = [(&at, words.label.as_str()), (&related, words.related_label)];
        let places = places
            .into_iter()
            .filter_map(|(position, label)| Some((position.as_ref()?, label)))
            .collect();
        Diagnostic { level, code: Some(code), message: &words.message, places, help: &words.help }
            .render()
    }

    /// Explains a finding, and adds what only the files can tell: that a missing object is in another namespace.
    pub fn explained(self, finding: &Finding) -> ExplainedFinding {
        let mut explained = ExplainedFinding::from(finding);
        let kind = match finding.code {
            FindingCode::AgentMissing => Kind::Agent,
            FindingCode::RuntimeMissing => Kind::AgentRuntime,
            FindingCode::ConnectionMissing => Kind::ModelConnection,
            _ => return explained,
        };
        if let Some(namespace) = self.manifests.namespace_of(kind, &finding.subject).map(Escaped) {
            explained.words.help += &format!(
                ". There is one in `{namespace}`; an object with no `namespace` gets that of `-n`"
            );
        }
        explained
    }
}
