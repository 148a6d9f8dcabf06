//! Another of the operator's services, which is sent a token or a credential.

use std::path::Path;
use std::time::Duration;

use anyhow::{Result, ensure};
use reqwest::{Client, Url};
use url::Host;

use crate::{Watcher, client_config};

/// The URL of another service, and a client that can be trusted with a token for it.
pub struct Peer {
    /// A client that uses no proxy, follows no redirect and never sends a request twice.
    pub client: Client,
    /// The service's base URL, without a trailing slash.
    pub url: String,
}

impl Peer {
    /// Checks the URL and builds the client. Each value comes with the name of its setting, which errors quote.
    ///
    /// # Errors
    /// The URL is neither HTTPS nor HTTP on loopback, or has a user, query or fragment, or the file of authorities
    /// cannot be used.
    pub fn new(
        (url_key, url): (&str, &str),
        (authority_key, authority): (&'static str, Option<&Path>),
        files: &mut Watcher,
    ) -> Result<Self> {
        ensure!(
            is_safe(url),
            "`{url_key}` must be an HTTPS URL, or HTTP on loopback, with no user, query or fragment"
        );
        let client = direct_client(client_config(authority_key, authority, files)?).build()?;
        Ok(Self { client, url: url.trim_end_matches('/').into() })
    }
}

/// How long a client keeps an idle connection. This is below the idle time of common servers, so a pooled connection is
/// seldom found closed.
pub const IDLE_TIME: Duration = Duration::from_secs(4);

/// Starts to build a client that connects only to the URL that it is given, and sends each request once.
fn direct_client(tls: rustls::ClientConfig) -> reqwest::ClientBuilder {
    Client::builder()
        .tls_backend_preconfigured(tls)
        .no_proxy()
        .redirect(reqwest::redirect::Policy::none())
        .retry(reqwest::retry::never())
        .http1_only()
        .pool_idle_timeout(IDLE_TIME)
}

fn is_safe(url: &str) -> bool {
    let Ok(url) = Url::parse(url) else { return false };
    let is_loopback = match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        name => name == Some(Host::Domain("localhost")),
    };
    let is_bare =
        url.username().is_empty() && url.password().or(url.query()).or(url.fragment()).is_none();
    is_bare && (url.scheme() == "https" || (url.scheme() == "http" && is_loopback))
}

#[cfg(test)]
mod tests {
    #[test]
    fn plain_http_goes_only_to_loopback() {
        for url in
            ["https://a.example/base", "http://127.0.0.1:1", "http://[::1]", "http://localhost:1/"]
        {
            assert!(super::is_safe(url), "{url}");
        }
        for url in [
            "http://a.example",
            "http://192.0.2.1",
            "http://localhost.example",
            "https://u@a.example",
            "https://a.example?a",
            "a.example",
        ] {
            assert!(!super::is_safe(url), "{url}");
        }
    }
}
