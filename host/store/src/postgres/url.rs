//! Reads a connection string as psql does: a URL, or `key=value` pairs. No error quotes a value, since it
//! could be the password.

use std::net::IpAddr;

use anyhow::{Context, Result, anyhow, bail};
use percent_encoding::percent_decode_str;
use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::tls::TlsOptions;

const MALFORMED: &str = "it is not a PostgreSQL URL";
/// The folder in which Debian's and Red Hat's builds of psql look for a socket when no host is named.
const SOCKET_FOLDER: &str = "/var/run/postgresql";

pub struct Server {
    pub config: Config,
    pub tls: MakeRustlsConnect,
}

impl Server {
    pub fn parse(text: &str, default_tls: rustls::ClientConfig) -> Result<Self> {
        let (config, options) = parse(text)?;
        Ok(Self { config, tls: MakeRustlsConnect::new(options.client_config(default_tls)?) })
    }
}

pub fn tls_files(text: &str) -> Vec<std::path::PathBuf> {
    let Ok((_, TlsOptions { authorities, revocations, certificate, key, .. })) = parse(text) else {
        return Vec::new();
    };
    [authorities, revocations, certificate, key].into_iter().flatten().collect()
}

fn parse(text: &str) -> Result<(Config, TlsOptions)> {
    let is_url = text.starts_with("postgres://") || text.starts_with("postgresql://");
    let (base, pairs) =
        if is_url { split_url(text)? } else { ("", split_pairs(text).context(MALFORMED)?) };
    let mut options = TlsOptions::default();
    let mut mode = String::new();
    let mut kept = Vec::new();
    for (key, value) in pairs {
        match (&*key, &*value) {
            ("sslmode", _) => mode = value,
            ("ssl", "true") | ("requiressl", "1") => mode = "require".into(),
            ("sslrootcert", "system") => mode = "verify-full".into(),
            ("sslrootcert", _) => options.authorities = Some(value.into()),
            ("sslcrl", _) => options.revocations = Some(value.into()),
            ("sslcert", _) => options.certificate = Some(value.into()),
            ("sslkey", _) => options.key = Some(value.into()),
            ("keepalives_count", _) => kept.push(("keepalives_retries".into(), value)),
            ("target_session_attrs", "primary") => kept.push((key, "read-write".into())),
            // These ask for what we do anyway, or are about features that we never use.
            ("gssencmode", "disable" | "prefer")
            | ("ssl_min_protocol_version", "TLSv1" | "TLSv1.1" | "TLSv1.2")
            | ("requiressl", "0")
            | ("client_encoding" | "fallback_application_name" | "sslsni" | "sslcompression", _)
            | ("krbsrvname" | "gsslib" | "gssdelegation", _) => {}
            // Ignoring one of these would make the connection less safe, or would reach another server.
            (
                "gssencmode"
                | "ssl_min_protocol_version"
                | "ssl_max_protocol_version"
                | "sslcrldir"
                | "sslpassword"
                | "require_auth"
                | "requirepeer"
                | "passfile"
                | "service",
                _,
            ) => bail!("its parameter `{key}` is not supported"),
            _ => kept.push((key, value)),
        }
    }
    let rest = if is_url { join_url(base, &kept) } else { join_pairs(&kept) };
    let mut config: Config = rest.parse().map_err(|_| anyhow!(MALFORMED))?;
    if config.get_hosts().is_empty() && config.get_hostaddrs().is_empty() {
        config.host_path(SOCKET_FOLDER);
    }
    options.checks_name = !matches!(&*mode, "require" | "verify-ca");
    config.ssl_mode(match &*mode {
        "disable" => SslMode::Disable,
        // psql would fall back to plain text, which anyone on the path can force.
        "" | "allow" | "prefer" if is_local(&config) => SslMode::Disable,
        "" | "allow" | "prefer" | "require" | "verify-ca" | "verify-full" => SslMode::Require,
        _ => bail!("its `sslmode` is not one that PostgreSQL has"),
    });
    Ok((config, options))
}

fn is_local(config: &Config) -> bool {
    let is_local = |host: &Host| match host {
        Host::Tcp(name) => {
            name == "localhost" || name.parse().is_ok_and(|address: IpAddr| address.is_loopback())
        }
        Host::Unix(_) => true,
    };
    config.get_hosts().iter().all(is_local)
        && config.get_hostaddrs().iter().all(IpAddr::is_loopback)
}

type Pairs = Vec<(String, String)>;

fn split_url(url: &str) -> Result<(&str, Pairs)> {
    // A password may hold a question mark, so the query is looked for after it.
    let authority = url.split('/').nth(2).unwrap_or_default();
    let host = if authority.contains('@') { url.find('@').unwrap_or(0) } else { 0 };
    let Some(mark) = url[host..].find('?') else { return Ok((url, Vec::new())) };
    let decode = |text| percent_decode_str(text).decode_utf8().ok().map(String::from);
    let pairs = url[host + mark + 1..].split('&').filter(|pair| !pair.is_empty()).map(|pair| {
        let (key, value) = pair.split_once('=')?;
        decode(key).zip(decode(value))
    });
    Ok((&url[..host + mark], pairs.collect::<Option<_>>().context(MALFORMED)?))
}

fn join_url(base: &str, pairs: &Pairs) -> String {
    let encode =
        |text| percent_encoding::utf8_percent_encode(text, percent_encoding::NON_ALPHANUMERIC);
    let pairs = pairs.iter().map(|(key, value)| format!("{}={}", encode(key), encode(value)));
    format!("{base}?{}", Vec::from_iter(pairs).join("&"))
}

/// Splits `key=value` pairs. A value may be in single quotes, and a backslash escapes the next character.
fn split_pairs(mut text: &str) -> Option<Pairs> {
    let mut pairs = Vec::new();
    while !text.trim().is_empty() {
        let (key, rest) = text.split_once('=')?;
        let is_quoted = rest.trim_start().starts_with('\'');
        let mut characters = rest.trim_start()[usize::from(is_quoted)..].chars();
        let mut value = String::new();
        loop {
            match characters.next() {
                Some('\\') => value.push(characters.next()?),
                Some('\'') if is_quoted => break,
                Some(character) if is_quoted || !character.is_whitespace() => value.push(character),
                _ if is_quoted => return None,
                _ => break,
            }
        }
        pairs.push((key.trim().into(), value));
        text = characters.as_str();
    }
    Some(pairs)
}

fn join_pairs(pairs: &Pairs) -> String {
    let quote = |value: &str| value.replace('\\', "\\\\").replace('\'', "\\'");
    pairs.iter().map(|(key, value)| format!("{key}='{}' ", quote(value))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_local_server_goes_without_tls_by_default() {
        for (url, mode) in [
            ("postgres://db.example.com/ledger", SslMode::Require),
            ("postgres://db.example.com/ledger?sslmode=verify-full", SslMode::Require),
            ("postgres://db.example.com/ledger?sslmode=allow", SslMode::Require),
            ("postgres://localhost,db.example.com/ledger", SslMode::Require),
            ("host=localhost hostaddr=192.0.2.1", SslMode::Require),
            ("postgres://127.0.0.1/ledger?sslmode=require", SslMode::Require),
            ("postgres://127.0.0.1/ledger", SslMode::Disable),
            ("postgresql:///ledger", SslMode::Disable),
            ("postgres://db.example.com/ledger?sslmode=disable", SslMode::Disable),
        ] {
            assert_eq!(parse(url).unwrap().0.get_ssl_mode(), mode, "{url}");
        }
    }

    #[test]
    fn both_forms_keep_an_awkward_password_and_their_files() {
        for text in [
            "postgresql://me:a?b%20'%5C@db/ledger?sslmode=verify-ca&sslrootcert=/my%20ca.pem&gssencmode=disable&connect_timeout=3",
            r"user=me password='a?b \'\\' host=db sslmode = verify-ca sslrootcert=/my\ ca.pem connect_timeout=3",
        ] {
            let (config, options) = parse(text).unwrap();
            assert_eq!(config.get_password(), Some(&br"a?b '\"[..]), "{text}");
            assert_eq!(config.get_connect_timeout().unwrap().as_secs(), 3);
            assert_eq!(
                (options.authorities, options.checks_name),
                (Some("/my ca.pem".into()), false)
            );
        }
    }

    #[test]
    fn an_error_never_quotes_a_value() {
        for (text, expected) in [
            (
                "postgres://me:secret@db/ledger?sslpassword=secret",
                "its parameter `sslpassword` is not supported",
            ),
            (
                "postgres://me:secret@db/ledger?sslmode=secret",
                "its `sslmode` is not one that PostgreSQL has",
            ),
            ("postgres://me:secret@db:port/ledger", MALFORMED),
            ("password='secret", MALFORMED),
        ] {
            assert_eq!(format!("{:#}", parse(text).err().unwrap()), expected);
        }
    }
}
