//! Formats that other programs read. In each, a user's text stays text.

pub mod github;
pub mod junit;
pub mod markdown;
pub mod page;
pub mod sarif;

use celln_authz_manifests::InputError;
use serde::Serialize;

use crate::places::Item;

/// One of lint's findings.
#[derive(Serialize)]
pub struct Rated {
    /// `error` or `warning`, which are also GitHub's and SARIF's names.
    pub severity: &'static str,
    #[serde(flatten)]
    pub item: Item,
}

impl Rated {
    /// The message and its fix.
    fn text(&self) -> String {
        format!("{}\nhelp: {}", self.item.message, self.item.help.as_deref().unwrap_or_default())
    }
}

impl From<&InputError> for Rated {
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
