//! Sentences for what the component reports as data. Rewording one never changes its digest.

mod expectation;
mod finding;
mod names;
mod quotas;
mod refusal;

pub use quotas::{Measure, decimal};

use std::fmt::{self, Write};

pub use finding::Explanation;

/// Shows text with its control and text-direction characters escaped, so that it stays text in a
/// terminal or a log.
pub struct Escaped<'a>(pub &'a str);

impl Escaped<'_> {
    /// Whether this character is shown as it is.
    pub fn leaves(character: char) -> bool {
        let is_invisible = matches!(
            character,
            '\u{61c}' | '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}'
        );
        !character.is_control() && !is_invisible
    }
}

impl fmt::Display for Escaped<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.chars().try_for_each(|character| {
            if Self::leaves(character) {
                out.write_char(character)
            } else {
                write!(out, "{}", character.escape_default())
            }
        })
    }
}

/// A JSON Pointer as people write it: `/spec/tools/0/ref` is `spec.tools[0].ref`.
pub fn field_name(path: &str) -> String {
    let mut name = String::new();
    for step in path.split('/').skip(1) {
        let step = Escaped(&step.replace("~1", "/").replace("~0", "~")).to_string();
        if !step.is_empty() && step.bytes().all(|byte| byte.is_ascii_digit()) {
            name += &format!("[{step}]");
        } else if step.is_empty() || step.contains(['.', '/', ' ']) {
            name += &format!("[\"{step}\"]");
        } else {
            name += if name.is_empty() { "" } else { "." };
            name += &step;
        }
    }
    name
}

fn quoted(value: &str) -> String {
    if value.is_empty() {
        "empty".into()
    } else {
        format!("`{}`", Escaped(&without_password(value)))
    }
}

/// Leaves out a URL's user and query.
fn without_password(value: &str) -> String {
    let Some((scheme, rest)) = value.split_once("://") else { return value.into() };
    let (rest, query) = rest.split_once('?').map_or((rest, ""), |(rest, _)| (rest, "?..."));
    match rest.rsplit_once('@') {
        Some((_, place)) => format!("{scheme}://...@{place}{query}"),
        // The `?` may be inside a password.
        None if value.contains('@') => format!("{scheme}://..."),
        None => format!("{scheme}://{rest}{query}"),
    }
}
