//! Keeps prompts and passwords out of the lines that a message quotes, which may end in a CI log.

use celln_authz_manifests::Excerpt;

/// Fields whose values may be a prompt or a key.
const PRIVATE_FIELDS: [&str; 6] =
    ["task", "message", "systemPrompt", "env", "providerHeaders", "baseURL"];

/// Likewise where the URL is at fault, or has a user or a query.
const URL_FIELDS: [&str; 2] = ["endpoint", "endpointOrigins"];

/// What may be shown of any line.
pub fn without_private_values(excerpt: Excerpt) -> Option<Excerpt> {
    let line = format!("{}{}{}", excerpt.before, excerpt.marked, excerpt.after);
    let mut urls = line.split("://").skip(1).filter_map(|rest| rest.split(' ').next());
    let excerpt = cut_at_keys(excerpt, &PRIVATE_FIELDS)?;
    if urls.any(|url| url.contains(['@', '?'])) { without_url(excerpt) } else { Some(excerpt) }
}

/// An item of a list has no key on its line, so that line is left out.
pub fn without_url(excerpt: Excerpt) -> Option<Excerpt> {
    cut_at_keys(excerpt, &URL_FIELDS)
        .filter(|cut| cut.marked.ends_with("...") || cut.after.ends_with("..."))
}

/// Ends the line at the first of these keys, since their values may run to its end.
fn cut_at_keys(Excerpt { before, marked, after }: Excerpt, keys: &[&str]) -> Option<Excerpt> {
    let line = format!("{before}{marked}{after}");
    let key_ends = keys.iter().flat_map(|key| [":", "\":", "':"].map(|end| format!("{key}{end}")));
    let Some(end) = key_ends.filter_map(|key| Some(line.find(&key)? + key.len())).min() else {
        return Some(Excerpt { before, marked, after });
    };
    let shown = format!("{} ...", &line[..end]);
    let (before, rest) =
        shown.split_at_checked(before.len()).filter(|_| before.len() <= end + 1)?;
    let (marked, after) = rest.split_at(rest.floor_char_boundary(marked.len()));
    Some(Excerpt { before: before.into(), marked: marked.into(), after: after.into() })
}
