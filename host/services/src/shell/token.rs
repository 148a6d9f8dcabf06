//! Bearer tokens.

use std::path::PathBuf;
use std::sync::{Mutex, PoisonError, RwLock};

use anyhow::{Context, Result};
use axum::http::{HeaderMap, header};
use celln_authz::sha256;
use subtle::ConstantTimeEq;

use super::{Settings, read_secret};

/// The controller's standing token. It opens the transport, and authorises no work.
pub struct TransportToken {
    key: &'static str,
    file: PathBuf,
    reading: Mutex<()>,
    digest: RwLock<String>,
}

impl TransportToken {
    pub fn configure(settings: &mut Settings, key: &'static str) -> Result<Self> {
        let token = Self {
            key,
            file: settings.required_path(key)?,
            reading: Mutex::default(),
            digest: RwLock::default(),
        };
        token.refresh().map(|()| token)
    }

    /// Reads the file again. After an error the old token is still in force.
    pub fn refresh(&self) -> Result<()> {
        // This lock keeps an older reading from replacing a newer one, and stops no caller meanwhile.
        let _reading = self.reading.lock().unwrap_or_else(PoisonError::into_inner);
        let token = read_secret(&self.file)
            .with_context(|| format!("`{}`: cannot use `{}`", self.key, self.file.display()))?;
        *self.digest.write().unwrap_or_else(PoisonError::into_inner) = sha256(token);
        Ok(())
    }

    /// Digests are compared, so that not even the token's length shows in the time that it takes.
    pub fn admits(&self, headers: &HeaderMap) -> bool {
        let digest = self.digest.read().unwrap_or_else(PoisonError::into_inner);
        bearer(headers)
            .is_some_and(|token| sha256(token).as_bytes().ct_eq(digest.as_bytes()).into())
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
