//! Finds a finding's lines in the files.

use celln_authz::{Escaped, Expectation, Explanation, Finding, FindingCode, Form, Kind, Place};
use celln_authz_manifests::{Excerpt, Position};

use super::Evaluation;

/// Fields whose values may be a prompt or a key.
const PRIVATE_FIELDS: [&str; 6] =
    ["task", "message", "systemPrompt", "env", "providerHeaders", "baseURL"];

impl Evaluation<'_> {
    pub fn position(&self, place: &Place) -> Option<Position> {
        let mut position = self.manifests.locate(place)?;
        position.excerpt =
            position.excerpt.and_then(|excerpt| without_private_values(excerpt, &PRIVATE_FIELDS));
        Some(position)
    }

    /// Adds what only the files can tell: that a missing object is in another namespace.
    pub fn explain(&self, finding: &Finding) -> Explanation {
        let mut explanation = finding.explain();
        let kind = match finding.code {
            FindingCode::AgentMissing => Kind::Agent,
            FindingCode::RuntimeMissing => Kind::AgentRuntime,
            FindingCode::ConnectionMissing => Kind::ModelConnection,
            _ => return explanation,
        };
        if let Some(namesake) = self.manifests.keys(kind).find(|key| key.name == finding.subject) {
            let namespace = Escaped(&namesake.namespace);
            explanation.help += &format!(
                ". There is one in `{namespace}`; an object with no `namespace` gets that of `-n`"
            );
        }
        explanation
    }

    pub fn finding_position(&self, finding: &Finding) -> Option<Position> {
        let mut position = self.position(&finding.at)?;
        // An endpoint may be invalid because it holds a password.
        if finding.expected == Expectation::Form(Form::Endpoint) {
            position.excerpt =
                position.excerpt.and_then(|excerpt| without_private_values(excerpt, &["endpoint"]));
        }
        Some(position)
    }
}

/// Ends the line at the first of these keys, since their values may run to its end.
fn without_private_values(
    Excerpt { before, marked, after }: Excerpt,
    keys: &[&str],
) -> Option<Excerpt> {
    let line = format!("{before}{marked}{after}");
    let key_ends = keys.iter().flat_map(|key| [":", "\":", "':"].map(|end| format!("{key}{end}")));
    let Some(end) = key_ends.filter_map(|key| Some(line.find(&key)? + key.len())).min() else {
        return Some(Excerpt { before, marked, after });
    };
    let shown = format!("{} ...", &line[..end]);
    let (before, rest) =
        shown.split_at_checked(before.len()).filter(|_| before.len() <= end + 1)?;
    let (marked, after) = rest.split_at(rest.floor_char_boundary(marked.len()));
    Some(Excerpt { before: before.into(), marked: marked.into(), after: after.into() })
}
