//! Connections to a provider. They go only to addresses that the component has checked, use no proxy and follow no
//! redirect.

use std::convert::Infallible;
use std::error::Error;
use std::future::{Ready, ready};
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use axum::body::Bytes;
use celln_authz_server::IDLE_TIME;
use http_body_util::Full;
use hyper_rustls::HttpsConnector;
use hyper_timeout::TimeoutConnector;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::dns::Name;
use hyper_util::client::legacy::{self, Client};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use rustls::ClientConfig;

const CONNECT_TIME: Duration = Duration::from_secs(10);
/// The size limit of a connection's read buffer. With hyper's default of 400 KB, 1,024 calls would take 400 MB.
const READ_BUFFER_BYTES: usize = 32 << 10;

/// A pool of connections to one set of addresses.
pub type Pool =
    Client<TimeoutConnector<HttpsConnector<HttpConnector<CheckedAddresses>>>, Full<Bytes>>;

pub fn pool(addresses: &[IpAddr], tls: Arc<ClientConfig>) -> Pool {
    let addresses = addresses.iter().map(|address| SocketAddr::new(*address, 0)).collect();
    let mut tcp = HttpConnector::new_with_resolver(CheckedAddresses(addresses));
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    // The connector divides this time among the addresses, so one dead address does not use it all.
    tcp.set_connect_timeout(Some(CONNECT_TIME));
    let mut connector = TimeoutConnector::new(HttpsConnector::from((tcp, tls)));
    connector.set_connect_timeout(Some(CONNECT_TIME));
    Client::builder(TokioExecutor::new())
        .pool_timer(TokioTimer::new())
        .pool_idle_timeout(IDLE_TIME)
        .http1_max_buf_size(READ_BUFFER_BYTES)
        .build(connector)
}

/// Returns why no connection was made, or `None` if the request may have been written.
pub fn connect_failure(error: &legacy::Error) -> Option<&'static str> {
    let is_timeout = |cause: &(dyn Error + 'static)| {
        cause.downcast_ref().map(io::Error::kind) == Some(io::ErrorKind::TimedOut)
    };
    match error {
        _ if !error.is_connect() => None,
        _ if causes(error).any(<dyn Error>::is::<rustls::Error>) => Some("tls"),
        _ if causes(error).any(is_timeout) => Some("timeout"),
        _ => Some("connect"),
    }
}

fn causes<'e>(error: &'e (dyn Error + 'static)) -> impl Iterator<Item = &'e (dyn Error + 'static)> {
    std::iter::successors(Some(error), |&error| {
        // An `io::Error` leaves the error that it wraps out of its chain of sources.
        let wrapped = error.downcast_ref::<io::Error>().and_then(io::Error::get_ref);
        wrapped.map(|inner| inner as _).or(error.source())
    })
}

/// A resolver that answers every lookup with the same addresses, so a name cannot change between check and use.
#[derive(Clone)]
pub struct CheckedAddresses(Vec<SocketAddr>);

impl tower_service::Service<Name> for CheckedAddresses {
    type Response = std::vec::IntoIter<SocketAddr>;
    type Error = Infallible;
    type Future = Ready<Result<Self::Response, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, _: Name) -> Self::Future {
        ready(Ok(self.0.clone().into_iter()))
    }
}
