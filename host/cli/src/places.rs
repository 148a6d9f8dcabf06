//! Finds the lines that a finding is about, and shows it with them.

use annotate_snippets::Level;
use celln_authz::{Escaped, Finding, FindingCode, Kind, Place};
use celln_authz_manifests::{Excerpt, Manifests, Position};
use celln_authz_workbench::Remark;
use celln_authz_workbench::cases::Case;
use serde::Serialize;

use crate::diagnostic::Diagnostic;

/// Fields whose values may be a prompt or a key.
const PRIVATE_FIELDS: [&str; 6] =
    ["task", "message", "systemPrompt", "env", "providerHeaders", "baseURL"];

/// Likewise where they are at fault, since a URL may be invalid because it holds a password.
const URL_FIELDS: [&str; 2] = ["endpoint", "endpointOrigins"];

#[derive(Clone, Copy)]
pub struct Places<'a> {
    pub manifests: &'a Manifests<'a>,
    /// Its objects and patches come before the manifests.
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
        let position = self
            .case
            .and_then(|case| case.locate(place))
            .or_else(|| self.manifests.locate(place))?;
        Some(without_private_fields(position))
    }

    pub fn item(self, Remark { code, words, at, .. }: &Remark) -> Item {
        Item {
            code,
            message: words.message.clone(),
            location: self.position(at).map(Into::into),
            help: Some(words.help.clone()),
        }
    }

    pub fn items(self, findings: &[Finding]) -> Vec<Item> {
        findings.iter().map(|finding| self.item(&self.remark(finding))).collect()
    }

    pub fn diagnostic(
        self,
        level: Level<'static>,
        Remark { code, words, at, related, is_bad_url }: &Remark,
    ) -> String {
        let at = self.position(at).map(|at| if *is_bad_url { without_url(at) } else { at });
        let related = related.as_ref().and_then(|place| self.position(place));
        let places = [(&at, words.label.as_str()), (&related, words.related_label)];
        let places = places
            .into_iter()
            .filter_map(|(position, label)| Some((position.as_ref()?, label)))
            .collect();
        Diagnostic { level, code: Some(code), message: &words.message, places, help: &words.help }
            .render()
    }

    /// Adds what only the files can tell: that a missing object is in another namespace.
    pub fn remark(self, finding: &Finding) -> Remark {
        let mut remark = Remark::from(finding);
        let kind = match finding.code {
            FindingCode::AgentMissing => Kind::Agent,
            FindingCode::RuntimeMissing => Kind::AgentRuntime,
            FindingCode::ConnectionMissing => Kind::ModelConnection,
            _ => return remark,
        };
        if let Some(namesake) = self.manifests.keys(kind).find(|key| key.name == finding.subject) {
            let namespace = Escaped(&namesake.namespace);
            remark.words.help += &format!(
                ". There is one in `{namespace}`; an object with no `namespace` gets that of `-n`"
            );
        }
        remark
    }
}

/// Also ends the line at a URL that may have a password or a query.
pub fn without_private_fields(position: Position) -> Position {
    let line = position
        .excerpt
        .as_ref()
        .map(|Excerpt { before, marked, after }| format!("{before}{marked}{after}"));
    let is_risky = line.is_some_and(|line| {
        line.split("://")
            .skip(1)
            .any(|rest| rest.split(' ').next().is_some_and(|url| url.contains(['@', '?'])))
    });
    let position = without_private_values(position, &PRIVATE_FIELDS);
    if is_risky { without_url(position) } else { position }
}

/// An item of a list has no key on its line, so that line is left out.
fn without_url(position: Position) -> Position {
    let mut position = without_private_values(position, &URL_FIELDS);
    position
        .excerpt
        .take_if(|excerpt| !excerpt.marked.ends_with("...") && !excerpt.after.ends_with("..."));
    position
}

fn without_private_values(mut position: Position, keys: &[&str]) -> Position {
    position.excerpt = position.excerpt.and_then(|excerpt| cut_at_keys(excerpt, keys));
    position
}

/// Ends the line at the first of these keys, since their values may run to its end.
fn cut_at_keys(Excerpt { before, marked, after }: Excerpt, keys: &[&str]) -> Option<Excerpt> {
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
