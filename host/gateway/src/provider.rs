//! Sends calls to providers. A call goes only to an address that was checked, and only after it has been reserved.

use std::net::IpAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::{Context, ensure};
use axum::body::Bytes;
use axum::http::{self, HeaderValue, Request, Uri, header};
use celln_authz::{Component, MAX_ANSWER_BYTES, Protocol};
use celln_authz_server::{Buffer, Buffers, ErrorReply, Tenant, Unread, Watcher, client_config};
use http_body_util::Full;
use hyper::body::Incoming;
use quick_cache::sync::Cache;
use rustls::ClientConfig;
use tokio::time::{Instant, sleep, timeout_at};
use url::{Host, Url};

use crate::connections::{Pool, connect_failure, pool};
use crate::ledger::Ticket;
use crate::names::NameLookups;
use crate::origins::Origins;
use crate::refusals::refused;
use crate::response::{CallResult, provider_failed};
use crate::retry::{MAX_ATTEMPTS, backoff, is_turned_away, requested_delay};
use crate::settings::{MAX_CALL_SECONDS, Settings};

pub struct Providers {
    pub origins: Origins,
    public_tls: Arc<ClientConfig>,
    private_tls: Arc<ClientConfig>,
    anthropic_version: HeaderValue,
    call_time: Duration,
    max_response_bytes: usize,
    names: NameLookups,
    /// A pool of connections for each origin and set of checked addresses.
    pools: Cache<(String, Vec<IpAddr>), Pool>,
}

/// An endpoint whose addresses the component has checked.
pub struct Target {
    pool: Pool,
    uri: Uri,
}

pub struct Outgoing<'a> {
    pub protocol: Protocol,
    pub key: Option<&'a str>,
    pub body: Bytes,
    /// The tenant whose share of the buffers the answer takes.
    pub tenant: &'a Tenant,
}

impl Providers {
    pub fn new(
        settings: &Settings,
        component: &Component,
        files: &mut Watcher,
    ) -> anyhow::Result<Self> {
        let seconds = settings.provider_timeout_seconds.seconds().unsigned_abs();
        ensure!(
            seconds <= MAX_CALL_SECONDS.into(),
            "`providerTimeoutSeconds` may be at most {MAX_CALL_SECONDS}"
        );
        let max_response_bytes = settings.max_response_bytes.count();
        ensure!(
            max_response_bytes <= MAX_ANSWER_BYTES,
            "`maxResponseBytes` may be at most {MAX_ANSWER_BYTES}"
        );
        Ok(Self {
            origins: Origins::new(settings, component)?,
            public_tls: client_config("", None, files)?.into(),
            private_tls: client_config(
                "providerCaFile",
                settings.provider_ca_file.as_deref(),
                files,
            )?
            .into(),
            anthropic_version: settings
                .anthropic_version
                .parse()
                .context("`anthropicVersion` is not valid")?,
            call_time: Duration::from_secs(seconds),
            max_response_bytes,
            names: NameLookups::default(),
            pools: Cache::new(256),
        })
    }

    pub async fn target(
        &self,
        origin: &str,
        endpoint: &str,
        component: &Component,
    ) -> Result<Target, ErrorReply> {
        // `0x7f.1` is an address, so the host is checked and called in its normal form.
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
        let destination = self.origins.destination(origin, &addresses);
        component.check_destination(&destination).map_err(refused)?;

        let key = (origin.to_owned(), addresses);
        let pool = self.pools.get(&key).unwrap_or_else(|| {
            let tls = if destination.is_listed { &self.private_tls } else { &self.public_tls };
            let pool = pool(&key.1, Arc::clone(tls));
            self.pools.insert(key, pool.clone());
            pool
        });
        Ok(Target { pool, uri })
    }

    /// Sends the call and returns the body of a 2xx response. The ticket proves that the call is paid for. The call is
    /// given up when `aborted` yields a cause.
    pub async fn send(
        &self,
        ticket: Ticket,
        target: Target,
        outgoing: Outgoing<'_>,
        buffers: &Buffers,
        aborted: impl Future<Output = &'static str>,
    ) -> Result<Buffer, Box<CallResult>> {
        let turn_ends = UNIX_EPOCH + Duration::from_secs(ticket.redeem().unsigned_abs());
        let left = turn_ends
            .duration_since(SystemTime::now())
            .map_err(|_| CallResult::unsent("timeout"))?;
        let deadline = Instant::now() + self.call_time.min(left);
        let mut aborted = pin!(async { timeout_at(deadline, aborted).await.unwrap_or("timeout") });

        tokio::select! {
            biased;
            cause = &mut aborted => return Err(CallResult::unsent(cause).into()),
            () = std::future::ready(()) => {}
        }

        let mut attempts = 0;
        let mut was_received = false;
        let answer = loop {
            attempts += 1;
            let attempt = tokio::select! {
                biased;
                cause = &mut aborted => Attempt::Failed(CallResult::aborted(cause)),
                attempt = self.attempt(&target, &outgoing) => attempt,
            };
            let (mut result, delay) = match attempt {
                Attempt::Answered(answer) => break answer,
                Attempt::Failed(result) => return Err(result.into()),
                Attempt::NoWorkDone(result, delay) => (result, delay.unwrap_or(backoff(attempts))),
            };
            was_received |= result.outcome.provider_attempted;
            result.outcome.provider_attempted = was_received;
            if attempts == MAX_ATTEMPTS || delay >= deadline - Instant::now() {
                return Err(result.into());
            }
            tokio::select! {
                biased;
                _ = &mut aborted => return Err(result.into()),
                () = sleep(delay) => {}
            }
        };
        // The prompt is not needed again, and the answer may need its room.
        let tenant = outgoing.tenant;
        drop(outgoing);
        let body = tokio::select! {
            biased;
            cause = aborted => return Err(CallResult::aborted(cause).into()),
            body = buffers.read_answer(answer, self.max_response_bytes, tenant) => body,
        };
        Ok(body.map_err(|unread| match unread {
            Unread::TooLarge => CallResult::too_large(),
            Unread::NoRoom => CallResult::no_room(),
            Unread::Failed(_) => CallResult::aborted("connection-lost"),
        })?)
    }

    async fn attempt(&self, target: &Target, outgoing: &Outgoing<'_>) -> Attempt {
        let Ok(request) = self.request(target.uri.clone(), outgoing) else {
            return Attempt::Failed(CallResult::unsent("header"));
        };
        let response = match target.pool.request(request).await {
            Ok(response) => response,
            Err(error) => {
                return match connect_failure(&error) {
                    Some(cause) => Attempt::NoWorkDone(CallResult::unsent(cause), None),
                    None => Attempt::Failed(CallResult::aborted("connection-lost")),
                };
            }
        };
        // The body of an error response may echo the key, so it is never read.
        match response.status().as_u16() {
            200..300 => Attempt::Answered(response.into_body()),
            status if is_turned_away(status) => {
                let delay = requested_delay(response.headers(), SystemTime::now());
                Attempt::NoWorkDone(CallResult::status(status), delay)
            }
            status => Attempt::Failed(CallResult::status(status)),
        }
    }

    /// Builds the request to the provider. None of the caller's headers is forwarded.
    fn request(&self, uri: Uri, outgoing: &Outgoing<'_>) -> http::Result<Request<Full<Bytes>>> {
        let mut request = Request::post(uri)
            .header(header::CONTENT_TYPE, "application/json")
            // With no such header, a server is free to compress its answer.
            .header(header::ACCEPT_ENCODING, "identity");
        let (key_header, key_prefix) = match outgoing.protocol {
            Protocol::OpenaiChat => ("authorization", "Bearer "),
            Protocol::AnthropicMessages => {
                request = request.header("anthropic-version", &self.anthropic_version);
                ("x-api-key", "")
            }
        };
        if let Some(key) = outgoing.key {
            request = request.header(key_header, [key_prefix, key].concat());
        }
        request.body(outgoing.body.clone().into())
    }
}

enum Attempt {
    /// The status is 2xx, and this is the body, still to be read.
    Answered(Incoming),
    /// The provider did no work, so the call may be tried again, after the delay if the provider asked for one.
    NoWorkDone(CallResult, Option<Duration>),
    Failed(CallResult),
}
