//! Judges from its text alone whether a file could hold something that this project reads. This is for files that are
//! not parsed, such as templates. When in doubt, the answer is yes.

/// Returns whether the text could hold a Namespace, or an object of one of Sympozium's kinds.
pub fn objects(text: &str) -> bool {
    has_any(text, &["sympozium", "cellnexecution", "cellntool", "runtimeprofile", "ceilings"])
        || has_value(text, "Namespace")
        || hides_its_kind(text)
}

pub fn secrets(text: &str) -> bool {
    has_value(text, "Secret") || text.contains("secretGenerator")
}

/// Returns whether the text could hold tests, quotas or prices.
pub fn own_documents(text: &str) -> bool {
    has_any(text, &["celln-authz", "policytest", "modelquota", "modelprices"])
}

pub fn anything(text: &str) -> bool {
    objects(text) || secrets(text) || own_documents(text)
}

/// Returns whether a file that does not parse clearly belongs to another tool. A file with no sign of what it is for
/// does not, because it may be a badly damaged policy.
pub fn only_other_tools(text: &str) -> bool {
    let has_comment = || {
        text.lines().any(|line| {
            line.contains("// ") || line.contains("/*") || line.trim_start().starts_with("//")
        })
    };
    (has_any(text, &["kind:", "\"kind\"", "{{", "{%"]) || has_comment()) && !anything(text)
}

fn has_any(text: &str, words: &[&str]) -> bool {
    let text = text.to_ascii_lowercase();
    words.iter().any(|word| text.contains(word))
}

/// Returns whether the word starts a scalar somewhere, as it does not in a sentence or in `.Release.Namespace`.
fn has_value(text: &str, word: &str) -> bool {
    text.match_indices(word).any(|(start, _)| {
        let before = text[..start].trim_end_matches([' ', '\t', '"', '\'']);
        let last_word = || before.rsplit(char::is_whitespace).next().unwrap_or_default();
        let is_quoted = text[..start].ends_with(['"', '\'']);
        let is_spaced = before.len() < start;
        let starts_scalar = is_quoted
            || before.ends_with([':', ',', '[', '\n', '\r'])
            || (is_spaced && last_word().starts_with(['&', '!', '-']));
        starts_scalar && !text[start + word.len()..].starts_with(char::is_alphanumeric)
    })
}

/// Returns whether the text could have a kind that a search would miss, because a template chooses it or escapes
/// spell it.
fn hides_its_kind(text: &str) -> bool {
    let is_template = |(start, key): (usize, &str)| {
        let value = text[start + key.len()..].trim_start_matches([' ', '"', '\'']);
        value.trim_start_matches(char::is_alphanumeric).starts_with(['{', '$'])
    };
    let is_in_word = |(start, _): (usize, &str)| {
        let escape = &text[start + 1..];
        let code = ["x", "u00", "U000000"].into_iter().find_map(|form| escape.strip_prefix(form));
        code.is_some_and(|code| code.starts_with(['4', '5', '6', '7']))
            || (escape.starts_with(['\n', '\r']) && text[..start].ends_with(char::is_alphabetic))
    };
    text.match_indices("kind:").any(is_template)
        || text.match_indices('\\').any(is_in_word)
        || text.contains("!!binary")
}
