//! The listener: HTTP/1.1, over TLS unless it is on loopback.

use std::net::{SocketAddr, ToSocketAddrs};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use axum::Router;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpSocket};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};
use tokio_io_timeout::TimeoutWriter;
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::{Settings, tls};

const MAX_CONNECTIONS: usize = 8192;
const MAX_HEADER_BYTES: usize = 64 << 10;
/// For the handshake, and for each request's headers. It also closes an idle connection.
const HEADER_TIME: Duration = Duration::from_secs(5);
/// A caller that stops reading must not keep its connection and its answer's memory.
const WRITE_STALL_TIME: Duration = Duration::from_secs(15);
/// Above the longest that a request can take.
const DRAIN_TIME: Duration = Duration::from_secs(190);

pub struct Listener {
    address: SocketAddr,
    tls: Option<TlsAcceptor>,
}

impl Listener {
    pub fn configure(settings: &mut Settings) -> Result<Self> {
        let listen: String = settings.required("listen")?;
        // Go's `:8443` means every address.
        let full = if listen.starts_with(':') { format!("0.0.0.0{listen}") } else { listen };
        let address = full
            .to_socket_addrs()
            .ok()
            .and_then(|mut all| all.next())
            .context("`listen` must be `host:port`")?;
        let tls = tls::acceptor(settings)?;
        ensure!(
            tls.is_some() || address.ip().is_loopback(),
            "`listen` is not on loopback, so `tlsCertificateFile` and `tlsKeyFile` are required"
        );
        Ok(Self { address, tls })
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
        let _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
        let (mut hangup, mut terminate, mut interrupt) = (
            signal(SignalKind::hangup())?,
            signal(SignalKind::terminate())?,
            signal(SignalKind::interrupt())?,
        );
        let listener = bind(self.address)
            .with_context(|| format!("`listen`: cannot listen on {}", self.address))?;
        announce(&format!(
            "{}://{}",
            if self.tls.is_some() { "https" } else { "http" },
            listener.local_addr()?
        ))?;

        let stopping = CancellationToken::new();
        let mut accepting = Box::pin(self.accept(listener, router, &tasks, &stopping));
        loop {
            tokio::select! {
                _ = &mut accepting => break,
                _ = hangup.recv() => reload(),
                _ = terminate.recv() => break,
                _ = interrupt.recv() => break,
            }
        }
        drop(accepting);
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
        let room = Arc::new(Semaphore::new(MAX_CONNECTIONS));
        while let Ok(place) = Arc::clone(&room).acquire_owned().await {
            let stream = match listener.accept().await {
                Ok((stream, _)) => stream,
                Err(error) => {
                    tracing::error!(event = "cannot-accept", cause = %error);
                    sleep(Duration::from_millis(100)).await;
                    continue;
                }
            };
            let (tls, router, stopping) = (self.tls.clone(), router.clone(), stopping.clone());
            tasks.spawn(async move {
                let (_place, _) = (place, stream.set_nodelay(true));
                let Some(tls) = tls else { return converse(stream, router, stopping).await };
                if let Ok(Ok(stream)) = timeout(HEADER_TIME, tls.accept(stream)).await {
                    converse(stream, router, stopping).await;
                }
            });
        }
    }
}

fn bind(address: SocketAddr) -> std::io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(4096)
}

async fn converse(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    router: Router,
    stopping: CancellationToken,
) {
    let mut stream = Box::pin(TimeoutWriter::new(stream));
    stream.as_mut().set_timeout_pinned(Some(WRITE_STALL_TIME));
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(HEADER_TIME).max_buf_size(MAX_HEADER_BYTES);
    let mut connection =
        pin!(http.serve_connection(TokioIo::new(stream), TowerToHyperService::new(router)));
    // A connection that breaks is its caller's affair.
    if stopping.run_until_cancelled(connection.as_mut()).await.is_none() {
        connection.as_mut().graceful_shutdown();
        let _ = connection.await;
    }
}
