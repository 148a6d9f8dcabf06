//! Which proxy, if any, the environment names for the API server. These are the rules of Go's
//! `httpproxy` package, which kubectl follows.

use std::net::IpAddr;

use anyhow::{Result, anyhow};
use http::Uri;
use ipnet::IpNet;

/// Returns the proxy to use for `server`, if any. `variable` looks up an environment variable.
pub fn proxy_for(server: &Uri, variable: impl Fn(&str) -> Option<String>) -> Result<Option<Uri>> {
    let either_case = |name: &str| {
        let set = |name: &str| variable(name).filter(|value| !value.is_empty());
        set(name).or_else(|| set(&name.to_lowercase()))
    };
    let is_https = server.scheme_str() != Some("http");
    let name = if is_https { "HTTPS_PROXY" } else { "HTTP_PROXY" };
    let host = server.host().unwrap_or_default().trim_matches(['[', ']']).to_lowercase();
    let port = server.port_u16().unwrap_or(if is_https { 443 } else { 80 });
    let is_local =
        host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback());
    let exemptions = either_case("NO_PROXY").unwrap_or_default().to_lowercase();
    if is_local || exemptions.split(',').any(|entry| exempts(entry.trim(), &host, port)) {
        return Ok(None);
    }
    let with_scheme =
        |proxy: String| if proxy.contains("://") { proxy } else { format!("http://{proxy}") };
    // The value is not quoted, since it may hold a password.
    let parse = |proxy| with_scheme(proxy).parse().map_err(|_| anyhow!("`{name}` is not a URL"));
    either_case(name).map(parse).transpose()
}

fn exempts(entry: &str, host: &str, port: u16) -> bool {
    let address = host.parse::<IpAddr>().ok();
    if let Ok(range) = entry.parse::<IpNet>() {
        return address.is_some_and(|address| range.contains(&address));
    }
    let name = match entry.rsplit_once(':').filter(|_| entry.parse::<IpAddr>().is_err()) {
        Some((name, own_port)) if own_port.parse() == Ok(port) => name.trim_matches(['[', ']']),
        Some(_) => return false,
        None => entry,
    };
    match (name.trim_start_matches('*').strip_prefix('.'), address) {
        _ if name == "*" => true,
        (_, Some(address)) => name.parse() == Ok(address),
        (Some(domain), None) => host.ends_with(&format!(".{domain}")),
        (None, None) => host == name || (!name.is_empty() && host.ends_with(&format!(".{name}"))),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_rules_are_kubectls() {
        for (server, exemptions, is_proxied) in [
            ("https://api.example.com", "", true),
            ("https://api.example.com", "other.com,, example.com,", false),
            ("https://example.com", "EXAMPLE.com", false),
            ("https://example.com", ".example.com", true),
            ("https://api.example.com", "*.example.com", false),
            ("https://notexample.com", "example.com", true),
            ("https://example.com:6443", "example.com:6443", false),
            ("https://example.com", "example.com:6443", true),
            ("https://example.com", "*", false),
            ("https://10.96.0.1", "10.96.0.0/12", false),
            ("https://10.96.0.1", "0.1,10.0.0.0/16", true),
            ("https://[fd00::1]:6443", "fd00::1", false),
            ("https://[fd00::1]:6443", "[fd00::1]:6443", false),
            ("https://127.0.0.1:6443", "", false),
            ("https://localhost:6443", "", false),
            ("http://api.example.com", "", false),
        ] {
            let variable = |name: &str| match name {
                "https_proxy" => Some("proxy.example:3128".into()),
                "NO_PROXY" => Some(exemptions.into()),
                _ => None,
            };
            let proxy = super::proxy_for(&server.parse().unwrap(), variable).unwrap();
            let expected = is_proxied.then(|| "http://proxy.example:3128".parse().unwrap());
            assert_eq!(proxy, expected, "{server} with {exemptions}");
        }
    }
}
