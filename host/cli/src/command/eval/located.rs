//! Finds a finding's lines in the files.

use celln_authz::{Expectation, Finding, Form, Place};
use celln_authz_manifests::Position;

use super::Evaluation;

/// Fields whose values may be a prompt or a key.
const PRIVATE_FIELDS: [&str; 5] = ["task", "systemPrompt", "env", "providerHeaders", "baseURL"];

impl Evaluation<'_> {
    pub fn position(&self, place: &Place) -> Option<Position> {
        let mut position = self.manifests.locate(place)?;
        let field = place.path.rsplit('/').next().unwrap_or_default();
        if PRIVATE_FIELDS.contains(&field) {
            hide_value(&mut position, field);
        }
        Some(position)
    }

    pub fn finding_position(&self, finding: &Finding) -> Option<Position> {
        let mut position = self.position(&finding.at)?;
        // An endpoint may be invalid because it holds a password.
        if finding.expected == Expectation::Form(Form::Endpoint) {
            hide_value(&mut position, "endpoint");
        }
        Some(position)
    }
}

fn hide_value(position: &mut Position, field: &str) {
    let Some(excerpt) = &mut position.excerpt else { return };
    if [field, "spec"].contains(&excerpt.marked.trim_matches(['"', '\''])) {
        excerpt.after = ": ...".into();
    } else {
        (excerpt.marked, excerpt.after) = ("...".into(), String::new());
    }
}
