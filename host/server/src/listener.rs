//! Accepts connections, over TLS unless they are on loopback, and stops without losing a request.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use axum::Router;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::net::{TcpListener, TcpSocket};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::connection::{self, HEADER_TIME};
use crate::{ServerSettings, Watched, Watcher, tls};

const MAX_CONNECTIONS: usize = 8192;
/// The number of free connections below which idle ones are closed early.
const FEW_CONNECTIONS: usize = 1024;
/// How long a shutdown waits for requests, which is longer than any request can take.
const DRAIN_TIME: Duration = Duration::from_secs(190);

pub struct Listener {
    address: Address,
    tls: Option<Watched<TlsAcceptor>>,
    shutdown_delay: Duration,
    /// A token that is cancelled at SIGTERM, while the listener is still open.
    pub leaving: CancellationToken,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Address {
    /// Every address of both IP versions, which is what `:8443` means in Go.
    Every {
        port: u16,
    },
    One(SocketAddr),
}

impl Listener {
    pub fn new(settings: &ServerSettings, files: &mut Watcher) -> Result<Self> {
        let address =
            Address::parse(&settings.listen).context("`listen` must be `host:port` or `:port`")?;
        let tls = match (settings.tls_certificate_file.clone(), settings.tls_key_file.clone()) {
            (None, None) => None,
            (Some(chain), Some(key)) => Some(
                files
                    .watch(vec![chain.clone(), key.clone()], move || tls::acceptor(&chain, &key))?,
            ),
            _ => bail!("`tlsCertificateFile` and `tlsKeyFile` go together"),
        };
        ensure!(
            tls.is_some() || matches!(address, Address::One(address) if address.ip().is_loopback()),
            "`listen` is not on loopback, so `tlsCertificateFile` and `tlsKeyFile` are required"
        );
        let shutdown_delay = Duration::from_secs(settings.shutdown_delay_seconds.into());
        Ok(Self { address, tls, shutdown_delay, leaving: CancellationToken::new() })
    }

    pub async fn serve(
        self,
        router: Router,
        tasks: TaskTracker,
        announce: impl FnOnce(&str) -> Result<()>,
        reload: impl Fn(),
    ) -> Result<()> {
        // Each call in flight has two sockets, and the usual soft limit is 1024.
        let maximum = getrlimit(Resource::Nofile).maximum;
        setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }).ok();
        let mut hangup = signal(SignalKind::hangup())?;
        let mut terminate = signal(SignalKind::terminate())?;
        let mut interrupt = signal(SignalKind::interrupt())?;
        let listener = self.address.bind().context("`listen`: cannot listen there")?;
        let scheme = if self.tls.is_some() { "https" } else { "http" };
        announce(&format!("{scheme}://{}", listener.local_addr()?))?;

        // Kubernetes goes on sending new connections for a few seconds after it has sent SIGTERM.
        let endpoints_drained = async {
            terminate.recv().await;
            self.leaving.cancel();
            tracing::info!(event = "leaving");
            timeout(self.shutdown_delay, terminate.recv()).await.ok();
        };
        let reloading = async {
            while hangup.recv().await.is_some() {
                reload();
            }
        };
        let stopping = CancellationToken::new();
        tokio::select! {
            () = self.accept(listener, router, &tasks, &stopping) => {}
            () = reloading => {}
            () = endpoints_drained => {}
            _ = interrupt.recv() => {}
        }
        tracing::info!(event = "draining");
        stopping.cancel();
        tasks.close();
        timeout(DRAIN_TIME, tasks.wait()).await.context("some requests did not finish")
    }

    async fn accept(
        &self,
        listener: TcpListener,
        router: Router,
        tasks: &TaskTracker,
        stopping: &CancellationToken,
    ) {
        let permits = Arc::new(Semaphore::new(MAX_CONNECTIONS));
        while let Ok(permit) = Arc::clone(&permits).acquire_owned().await {
            let stream = match listener.accept().await {
                Ok((stream, _)) => stream,
                Err(error) => {
                    tracing::error!(event = "cannot-accept", cause = %error);
                    sleep(Duration::from_millis(100)).await;
                    continue;
                }
            };
            stream.set_nodelay(true).ok();
            let tls = self.tls.as_ref().map(Watched::get);
            let router = router.clone();
            let stopping = stopping.clone();
            let is_crowded = move || permit.semaphore().available_permits() < FEW_CONNECTIONS;
            tasks.spawn(async move {
                let Some(tls) = tls else {
                    return connection::serve(stream, router, stopping, is_crowded).await;
                };
                if let Ok(Ok(stream)) = timeout(HEADER_TIME, tls.accept(stream)).await {
                    connection::serve(stream, router, stopping, is_crowded).await;
                }
            });
        }
    }
}

impl Address {
    fn parse(text: &str) -> Option<Self> {
        match text.strip_prefix(':') {
            Some(port) => Some(Self::Every { port: port.parse().ok()? }),
            None => text.to_socket_addrs().ok()?.next().map(Self::One),
        }
    }

    fn bind(self) -> io::Result<TcpListener> {
        let (socket, address) = self.socket()?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        socket.listen(4096)
    }

    fn socket(self) -> io::Result<(TcpSocket, SocketAddr)> {
        match self {
            Self::One(address) if address.is_ipv4() => Ok((TcpSocket::new_v4()?, address)),
            Self::One(address) => Ok((TcpSocket::new_v6()?, address)),
            Self::Every { port } => match TcpSocket::new_v6() {
                Ok(socket) => {
                    rustix::net::sockopt::set_ipv6_v6only(&socket, false)?;
                    Ok((socket, (Ipv6Addr::UNSPECIFIED, port).into()))
                }
                // This machine has no IPv6.
                Err(_) => Self::One((Ipv4Addr::UNSPECIFIED, port).into()).socket(),
            },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The socket is never bound, so nothing listens beyond loopback.
    #[test]
    fn a_bare_port_takes_both_ip_versions() {
        let (socket, address) = Address::parse(":8443").unwrap().socket().unwrap();
        assert!(address.ip().is_unspecified() && address.port() == 8443);
        assert_eq!(address.is_ipv6(), TcpSocket::new_v6().is_ok());
        assert!(address.is_ipv4() || !rustix::net::sockopt::ipv6_v6only(&socket).unwrap());
        assert_eq!(Address::parse(":https"), None);
    }
}
