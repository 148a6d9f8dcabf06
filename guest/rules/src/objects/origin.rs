//! Extracts an endpoint's origin, and matches it with the patterns of a policy.
//!
//! The origin is cut from the text. A URL library would drop `:443` or map the host, and then the origin would not be
//! the one that other verifiers compare.

use std::net::Ipv6Addr;

use crate::api::Form;
use crate::field_error::FieldError;
use crate::pattern::{Pattern, is_dns_label, is_word};

pub const ORIGIN_PATTERN: Pattern =
    Pattern::new(Form::OriginPattern, |text| OriginPattern::parse(text).is_some());

pub struct Origin {
    /// The origin as `scheme://host[:port]`, in lower case.
    pub text: String,
    pub is_https: bool,
    pub port: Option<u16>,
    host: String,
}

impl Origin {
    /// Returns the origin of an endpoint. The error does not show the endpoint, which may hold a password or a key.
    pub fn of(endpoint: &str) -> Result<Self, FieldError> {
        Self::parse(endpoint).ok_or_else(|| FieldError::unshown("/endpoint", Form::Endpoint))
    }

    fn parse(endpoint: &str) -> Option<Self> {
        let is_barred =
            |character: char| character.is_ascii_control() || matches!(character, '?' | '#');
        if endpoint.len() > 2048 || endpoint.contains(is_barred) {
            return None;
        }
        let endpoint = endpoint.to_ascii_lowercase();
        let (scheme, rest) = endpoint.split_once("://")?;
        let (authority, path) = rest.split_once('/')?;
        let is_escape = |rest: &str| {
            rest.as_bytes()
                .first_chunk::<2>()
                .is_some_and(|hex| hex.iter().all(u8::is_ascii_hexdigit))
        };
        if !path.split('%').skip(1).all(is_escape) {
            return None;
        }
        let (host, port) = match authority.rsplit_once(':') {
            Some((host, port)) if !authority.ends_with(']') => {
                (host, Some(digits(port)?.parse().ok()?))
            }
            _ => (authority, None),
        };
        let is_host = match host.strip_prefix('[').and_then(|host| host.strip_suffix(']')) {
            Some(address) => address.parse::<Ipv6Addr>().is_ok(),
            None => !host.is_empty() && is_word(host, b".-_"),
        };
        (is_host && matches!(scheme, "http" | "https")).then(|| Self {
            text: format!("{scheme}://{authority}"),
            is_https: scheme == "https",
            port,
            host: host.into(),
        })
    }

    /// Returns whether a pattern in `deniedOrigins` matches. `host.` is the same server as `host`, so a denied pattern
    /// covers both spellings. An allowed pattern does not.
    pub fn is_denied_by(&self, pattern: &OriginPattern<'_>) -> bool {
        pattern.covers(self.host.trim_end_matches('.')) && self.has_port_of(pattern)
    }

    pub fn is_allowed_by(&self, pattern: &OriginPattern<'_>) -> bool {
        pattern.covers(&self.host) && self.has_port_of(pattern)
    }

    fn has_port_of(&self, pattern: &OriginPattern<'_>) -> bool {
        let port = self.port.unwrap_or(if self.is_https { 443 } else { 80 });
        pattern.port.is_none_or(|wanted| wanted == u32::from(port))
    }
}

pub struct OriginPattern<'a> {
    pub host: &'a str,
    pub covers_subdomains: bool,
    pub port: Option<u32>,
}

impl<'a> OriginPattern<'a> {
    pub fn covers(&self, host: &str) -> bool {
        let is_below = || host.strip_suffix(self.host).is_some_and(|rest| rest.ends_with('.'));
        host == self.host || (self.covers_subdomains && is_below())
    }

    pub fn parse(text: &'a str) -> Option<Self> {
        let (name, port) = match text.split_once(':') {
            Some((name, port)) => (name, Some(digits(port)?.parse().ok()?)),
            None => (text, None),
        };
        let host = name.strip_prefix("*.").unwrap_or(name);
        host.split('.').all(is_dns_label).then_some(Self {
            host,
            covers_subdomains: host != name,
            port,
        })
    }
}

fn digits(port: &str) -> Option<&str> {
    (port.len() <= 5 && port.bytes().all(|byte| byte.is_ascii_digit())).then_some(port)
}
