//! The line of a file that a message quotes. A message may end up in a CI log, so the excerpt must hold no prompt,
//! password or key.

/// The keys whose values are private. Such a value may run to the end of the line, and on to the next.
const PRIVATE_KEYS: [&str; 8] =
    ["task", "message", "systemPrompt", "env", "providerHeaders", "baseURL", "data", "stringData"];
const URL_KEYS: [&str; 2] = ["endpoint", "endpointOrigins"];

/// The line around a position, as it was written. It is cut off where private text may begin.
#[derive(Clone, Debug)]
pub struct Excerpt {
    /// The text before the position.
    pub before: String,
    /// The text that the position points at.
    pub marked: String,
    /// The rest of the line.
    pub after: String,
}

impl Excerpt {
    /// Builds an excerpt, or returns `None` if the marked text itself is in the private part of the line.
    pub(crate) fn new(before: &str, marked: &str, after: &str) -> Option<Self> {
        let whole = Self { before: before.into(), marked: marked.into(), after: after.into() };
        let line = whole.line();
        let mut urls = line.match_indices("://").map(|(at, separator)| at + separator.len());
        let has_user_or_query = |start: &usize| {
            line[*start..].split(' ').next().is_some_and(|url| url.contains(['@', '?']))
        };
        match key_end(&line, &PRIVATE_KEYS).into_iter().chain(urls.find(has_user_or_query)).min() {
            Some(end) => whole.cut_at(end),
            None => Some(whole),
        }
    }

    /// Cuts a malformed URL off the line, because the URL may be malformed by holding a key. The cut is made after
    /// the URL's field name, or at the marked text for a list item, whose line has no field name. Returns `None` if
    /// the marked text is cut off too.
    pub fn without_url(self) -> Option<Self> {
        self.cut_at(key_end(&self.line(), &URL_KEYS).unwrap_or(self.before.len()))
    }

    fn line(&self) -> String {
        format!("{}{}{}", self.before, self.marked, self.after)
    }

    fn cut_at(&self, end: usize) -> Option<Self> {
        let kept = &self.line()[..end];
        let shown = format!("{kept}{}...", if kept.ends_with(':') { " " } else { "" });
        let (before, rest) =
            shown.split_at_checked(self.before.len()).filter(|_| self.before.len() <= end + 1)?;
        let (marked, after) = rest.split_at(rest.floor_char_boundary(self.marked.len()));
        Some(Self { before: before.into(), marked: marked.into(), after: after.into() })
    }
}

/// Returns whether any line of a file that has not been parsed could be part of a private value. The test looks for
/// `data` and `stringData` too, because a Secret whose `kind` is misspelt or cut off still has those.
pub fn may_hold_private_values(text: &str) -> bool {
    let mut data = text.match_indices("data");
    data.any(|(at, _)| !text[..at].ends_with("meta"))
        || ["Secret", "stringData"].iter().any(|word| text.contains(word))
        || key_end(text, &PRIVATE_KEYS).is_some()
}

/// Returns the offset just past the colon of the first of these keys, however it is quoted, spaced or capitalised.
fn key_end(text: &str, keys: &[&str]) -> Option<usize> {
    let has_key_before = |colon: &usize| {
        let before = text[..*colon].trim_end_matches([' ', '\t', '"', '\'']);
        let word = before.rsplit(|character: char| !character.is_ascii_alphanumeric()).next();
        keys.iter().any(|key| word.is_some_and(|word| word.eq_ignore_ascii_case(key)))
    };
    text.match_indices(':').map(|(colon, _)| colon).find(has_key_before).map(|colon| colon + 1)
}
