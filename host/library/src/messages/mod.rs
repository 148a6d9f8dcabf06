//! Turns what the component reports as data into sentences. They are kept in the host, so that rewording one never
//! changes the component's digest.

mod expectation;
mod finding;
mod names;
mod quotas;
mod refusal;

pub use quotas::{Measure, decimal};

use std::fmt::{self, Write};

pub use finding::Explanation;

/// Text that is displayed with its control and text-direction characters escaped, so that it cannot alter a terminal
/// or forge a line in a log.
pub struct Escaped<'a>(pub &'a str);

impl Escaped<'_> {
    /// Returns whether this character is displayed as it is, without being escaped.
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

/// Rewrites a JSON Pointer as people write a field's name: `/spec/tools/0/ref` becomes `spec.tools[0].ref`.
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

/// Replaces a URL's user and query with `...`, because either may hold a password.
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
