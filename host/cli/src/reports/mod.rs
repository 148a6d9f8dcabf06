//! Formats that other programs read. In each, a user's text stays text.

pub mod github;
pub mod junit;
pub mod markdown;
pub mod sarif;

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
