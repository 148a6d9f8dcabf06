//! Bearer tokens.

use axum::http::{HeaderMap, header};
use celln_authz::sha256;
use subtle::ConstantTimeEq;

/// The controller's standing token. It opens the transport, and authorises no work.
pub struct TransportToken {
    digest: String,
}

impl TransportToken {
    pub fn new(token: &str) -> Self {
        Self { digest: sha256(token) }
    }

    /// Digests are compared, so that not even the token's length shows in the time that it takes.
    pub fn admits(&self, headers: &HeaderMap) -> bool {
        bearer(headers)
            .is_some_and(|token| sha256(token).as_bytes().ct_eq(self.digest.as_bytes()).into())
    }
}

pub fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, token) = only_header(headers, header::AUTHORIZATION.as_str())?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then_some(token)
}

/// None if it is repeated, since two parties might each believe a different one.
pub fn only_header<'h>(headers: &'h HeaderMap, name: &str) -> Option<&'h str> {
    let mut values = headers.get_all(name).iter();
    values.next().filter(|_| values.next().is_none())?.to_str().ok()
}
