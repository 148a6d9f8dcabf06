//! The way out to a provider: no proxy, no redirect, no retry, and only to an address that was judged.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::{Context, ensure};
use axum::body::Bytes;
use axum::http::{self, HeaderValue, Request, Uri, header};
use celln_authz::{Component, Destination};
use celln_authz_ledger::Ticket;
use http_body_util::Full;
use quick_cache::sync::Cache;
use rustls::ClientConfig;
use tokio::time::timeout;
use url::{Host, Url};

use super::connections::{Pool, connect_failure, pool};
use super::names::Names;
use super::response::{Ending, provider_failed};
use crate::shell::{Buffer, Buffers, Refusal, Sender, Settings, Unread, client_config};

const MAX_CALL_SECONDS: u32 = 120;

pub struct Providers {
    private_origins: Vec<String>,
    /// None for OpenAI's own hosts.
    renaming_origins: Option<Vec<String>>,
    public_tls: Arc<ClientConfig>,
    private_tls: Arc<ClientConfig>,
    anthropic_version: HeaderValue,
    call_time: Duration,
    max_response_bytes: usize,
    names: Names,
    /// A pool of connections for each origin and set of judged addresses.
    pools: Cache<(String, Vec<IpAddr>), Pool>,
}

/// An endpoint whose addresses have been judged.
pub struct Target {
    pool: Pool,
    uri: Uri,
}

pub struct Outgoing<'a> {
    pub protocol: &'a str,
    pub key: Option<&'a str>,
    pub body: Bytes,
}

impl Providers {
    pub fn configure(settings: &mut Settings) -> anyhow::Result<Self> {
        let anthropic_version: String =
            settings.optional("anthropicVersion")?.unwrap_or_else(|| "2023-06-01".into());
        let seconds = settings.positive("providerTimeoutSeconds", MAX_CALL_SECONDS)? as u64;
        ensure!(
            seconds <= MAX_CALL_SECONDS.into(),
            "`providerTimeoutSeconds` may be at most {MAX_CALL_SECONDS}"
        );
        Ok(Self {
            private_origins: origins(settings, "privateOrigins")?.unwrap_or_default(),
            renaming_origins: origins(settings, "maxCompletionTokensOrigins")?,
            public_tls: client_config(None)?.into(),
            private_tls: client_config(settings.path("providerCaFile")?.as_deref())
                .context("`providerCaFile`")?
                .into(),
            anthropic_version: anthropic_version
                .try_into()
                .context("`anthropicVersion` is not valid")?,
            call_time: Duration::from_secs(seconds),
            max_response_bytes: settings.positive("maxResponseBytes", 1 << 20)?,
            names: Names::default(),
            pools: Cache::new(256),
        })
    }

    pub fn renames_max_tokens(&self, origin: &str) -> bool {
        match &self.renaming_origins {
            Some(origins) => origins.iter().any(|listed| listed == origin),
            None => is_openai(origin),
        }
    }

    pub async fn target(
        &self,
        origin: &str,
        endpoint: &str,
        component: &Component,
    ) -> Result<Target, Refusal> {
        // `0x7f.1` is an address, so the host is judged and called in its normal form.
        let no_url = || provider_failed("the endpoint is no URL", "url".into());
        let url = Url::parse(endpoint).map_err(|_| no_url())?;
        let uri = url.as_str().parse().map_err(|_| no_url())?;
        let mut addresses = match url.host() {
            Some(Host::Ipv4(address)) => vec![address.into()],
            Some(Host::Ipv6(address)) => vec![address.into()],
            _ => self.names.resolve(url.domain().unwrap_or_default()).await.map_err(|error| {
                provider_failed("the provider's name did not resolve", format!("dns: {error}"))
            })?,
        };
        addresses.sort();
        addresses.dedup();
        let is_listed = self.private_origins.iter().any(|listed| listed == origin);
        component.check_destination(&Destination {
            origin: origin.into(),
            is_listed,
            addresses: addresses.iter().map(ToString::to_string).collect(),
        })?;

        let key = (origin.to_owned(), addresses);
        let pool = self.pools.get(&key).unwrap_or_else(|| {
            let tls = if is_listed { &self.private_tls } else { &self.public_tls };
            let pool = pool(&key.1, Arc::clone(tls));
            self.pools.insert(key, pool.clone());
            pool
        });
        Ok(Target { pool, uri })
    }

    /// The body of a 2xx response. It takes the ticket as proof that the call is paid for.
    pub async fn send(
        &self,
        ticket: &Ticket,
        target: Target,
        outgoing: Outgoing<'_>,
        buffers: &Buffers,
    ) -> Result<Buffer, Box<Ending>> {
        let deadline = UNIX_EPOCH + Duration::from_secs(ticket.deadline.unsigned_abs());
        let left =
            deadline.duration_since(SystemTime::now()).map_err(|_| Ending::unsent("timeout"))?;
        let exchange = async {
            let request =
                self.request(target.uri, outgoing).map_err(|_| Ending::unsent("header"))?;
            let response = target.pool.request(request).await.map_err(|error| {
                connect_failure(&error).map_or(Ending::aborted("connection-lost"), Ending::unsent)
            })?;
            // Its body and headers may echo the key, so they are never read.
            if !response.status().is_success() {
                return Err(Ending::status(response.status().as_u16()));
            }
            buffers
                .read(response.into_body(), self.max_response_bytes, Sender::Provider)
                .await
                .map_err(|unread| match unread {
                    Unread::TooLarge => Ending::too_large(),
                    Unread::NoRoom => Ending::no_room(),
                    Unread::Failed(_) => Ending::aborted("connection-lost"),
                })
        };
        Ok(timeout(self.call_time.min(left), exchange)
            .await
            .unwrap_or_else(|_| Err(Ending::aborted("timeout")))?)
    }

    /// No header of the caller's is forwarded.
    fn request(
        &self,
        uri: Uri,
        Outgoing { protocol, key, body }: Outgoing<'_>,
    ) -> http::Result<Request<Full<Bytes>>> {
        let request = Request::post(uri).header(header::CONTENT_TYPE, "application/json");
        let request = if protocol == "anthropic-messages" {
            key.into_iter().fold(
                request.header("anthropic-version", &self.anthropic_version),
                |request, key| request.header("x-api-key", key),
            )
        } else {
            key.into_iter().fold(request, |request, key| {
                request.header(header::AUTHORIZATION, format!("Bearer {key}"))
            })
        };
        request.body(body.into())
    }
}

fn origins(settings: &mut Settings, key: &'static str) -> anyhow::Result<Option<Vec<String>>> {
    let origins: Option<Vec<String>> = settings.optional(key)?;
    for origin in origins.iter().flatten() {
        let authority = origin.strip_prefix("https://").or(origin.strip_prefix("http://"));
        let is_bare = |authority: &str| {
            !authority.contains(['/', '@', '?', '#', '*']) && *origin == origin.to_lowercase()
        };
        ensure!(
            authority.is_some_and(is_bare) && Url::parse(origin).is_ok(),
            "`{key}` takes only `scheme://host[:port]`, in lower case and with no path"
        );
    }
    Ok(origins)
}

fn is_openai(origin: &str) -> bool {
    origin == "https://api.openai.com" || origin.ends_with(".api.openai.com")
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_openais_own_hosts_get_the_newer_bound_by_default() {
        assert!(
            ["https://api.openai.com", "https://eu.api.openai.com"].map(super::is_openai)
                == [true; 2]
        );
        assert!(
            ["https://api.openai.com.example", "https://myapi.openai.com"].map(super::is_openai)
                == [false; 2]
        );
    }
}
