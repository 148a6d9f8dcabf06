//! Markdown. A user's text goes in a code span, where no markup, link or mention counts.

use celln_authz::Escaped;

pub fn code(text: &str) -> String {
    let text = Escaped(text).to_string();
    let fence =
        "`".repeat(1 + text.split(|character| character != '`').map(str::len).max().unwrap_or(0));
    // One space at each end is dropped, and keeps a backtick there from joining the fence.
    let padding = if text.contains('`') || text.is_empty() { " " } else { "" };
    format!("{fence}{padding}{text}{padding}{fence}")
}
