//! Bearer tokens. A token file holds one on each line, so that an old and a new token both work during a rotation.

use std::path::Path;

use anyhow::{Result, ensure};
use axum::http::{HeaderMap, header};
use celln_authz::sha256;
use subtle::{Choice, ConstantTimeEq};

use crate::{Watched, Watcher, read_secret};

/// The tokens that a service's callers may present. They open the transport, and authorise no work.
pub struct TransportToken(Watched<Vec<String>>);

impl TransportToken {
    /// Loads the tokens, and follows their file. `key` is the setting that named the file.
    ///
    /// # Errors
    /// [`read_secret`] rejects the file, or a line is a comment or is not printable ASCII.
    pub fn watch(key: &'static str, file: &Path, files: &mut Watcher) -> Result<Self> {
        let file = file.to_owned();
        files
            .watch(vec![file.clone()], move || {
                Ok(read_tokens(key, &file)?.iter().map(sha256).collect())
            })
            .map(Self)
    }

    /// Reads the file now, so that a withdrawn token stops working at once and not within a second.
    pub fn refresh(&self) {
        self.0.latest();
    }

    /// Returns whether the headers carry one of the tokens. Digests are compared in constant time, so the time taken
    /// reveals neither a token's text nor its length.
    pub fn admits(&self, headers: &HeaderMap) -> bool {
        let Some(presented) = bearer(headers).map(sha256) else { return false };
        let is_among = |digests: &[String]| {
            let matches =
                digests.iter().map(|digest| digest.as_bytes().ct_eq(presented.as_bytes()));
            bool::from(matches.fold(Choice::from(0), |any, own| any | own))
        };
        // A caller may have its new token a moment before the next regular check of the file.
        is_among(&self.0.get()) || is_among(&self.0.latest())
    }
}

/// The token that a service sends to another: the first line of its file.
#[derive(Clone)]
pub struct OutgoingToken(Watched<String>);

impl OutgoingToken {
    /// Loads the token, and follows its file. `key` is the setting that named the file.
    ///
    /// # Errors
    /// [`read_secret`] rejects the file, or a line is a comment or is not printable ASCII.
    pub fn watch(key: &'static str, file: &Path, files: &mut Watcher) -> Result<Self> {
        let file = file.to_owned();
        files
            .watch(vec![file.clone()], move || Ok(read_tokens(key, &file)?.swap_remove(0)))
            .map(Self)
    }

    /// Returns the token that the file holds at this moment, or the last good one if the file is bad.
    pub fn current(&self) -> String {
        self.0.latest().to_string()
    }
}

/// Returns at least one token.
fn read_tokens(key: &str, file: &Path) -> Result<Vec<String>> {
    let text = read_secret(key, file)?;
    let mut tokens = Vec::new();
    for (number, line) in
        (1..).zip(text.lines().map(str::trim)).filter(|(_, line)| !line.is_empty())
    {
        // Anyone could guess a comment, and it would otherwise count as a token.
        ensure!(
            !line.starts_with('#') && line.bytes().all(|byte| matches!(byte, b' '..=b'~')),
            "`{key}`: line {number} of `{}` is no token: write one on each line, in printable ASCII and with no comments",
            file.display()
        );
        tokens.push(line.to_owned());
    }
    Ok(tokens)
}

/// Returns the bearer token, if the request has exactly one `Authorization` header and it uses that scheme.
pub fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = only_header(headers, header::AUTHORIZATION.as_str())?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then_some(token)
}

/// Returns a header's value. A repeated header gives `None`, since two parties might each believe a different value.
pub fn only_header<'h>(headers: &'h HeaderMap, name: &str) -> Option<&'h str> {
    let mut values = headers.get_all(name).iter();
    values.next().filter(|_| values.next().is_none())?.to_str().ok()
}
