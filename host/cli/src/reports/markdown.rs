//! Quotes a user's text for Markdown. The text goes in a code span, where no markup, link or mention counts.

use celln_authz::Escaped;

pub fn code(text: &str) -> String {
    let text = Escaped(text).to_string();
    let fence =
        "`".repeat(1 + text.split(|character| character != '`').map(str::len).max().unwrap_or(0));
    // The padding keeps a backtick at either end from joining the fence, and Markdown drops it when it renders.
    let padding = if text.contains('`') || text.is_empty() { " " } else { "" };
    format!("{fence}{padding}{text}{padding}{fence}")
}
