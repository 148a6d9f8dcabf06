//! Writes the formats that other programs read. In each of them, a user's text stays text and never becomes markup.

pub mod github;
pub mod junit;
pub mod markdown;
pub mod page;
pub mod sarif;

use celln_authz_manifests::InputError;
use serde::Serialize;

use crate::places::Item;

/// One of lint's findings, with its severity.
#[derive(Serialize)]
pub struct LintFinding {
    /// The word `error` or `warning`. GitHub and SARIF use the same two words.
    pub severity: &'static str,
    #[serde(flatten)]
    pub item: Item,
}

impl LintFinding {
    /// Returns the message, followed by its help.
    fn text(&self) -> String {
        format!("{}\nhelp: {}", self.item.message, self.item.help.as_deref().unwrap_or_default())
    }
}

impl From<&InputError> for LintFinding {
    fn from(InputError { message, help, places }: &InputError) -> Self {
        let location = places.first().map(|(position, _)| position.clone().into());
        Self {
            severity: "error",
            item: Item {
                code: "unreadable",
                message: message.clone(),
                location,
                help: Some(help.clone()),
            },
        }
    }
}
