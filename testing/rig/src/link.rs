//! Simulates a network path to a server on loopback. The path can add delay, can stall, and counts its connections.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::tcp::OwnedWriteHalf;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep_until};

#[derive(Clone)]
pub struct Link {
    pub port: u16,
    server_port: u16,
    one_way: Duration,
    /// Whether the link starts each connection as an HTTP proxy does, whichever host is asked for.
    is_proxy: bool,
    is_stalled: watch::Sender<bool>,
    connections: Arc<AtomicUsize>,
}

impl Link {
    pub async fn start(server_port: u16, round_trip: Duration) -> Self {
        Self::listen(server_port, round_trip / 2, false).await
    }

    pub async fn proxy(server_port: u16) -> Self {
        Self::listen(server_port, Duration::ZERO, true).await
    }

    async fn listen(server_port: u16, one_way: Duration, is_proxy: bool) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let link = Self {
            port: listener.local_addr().unwrap().port(),
            server_port,
            one_way,
            is_proxy,
            is_stalled: watch::Sender::new(false),
            connections: Arc::default(),
        };
        let serving = link.clone();
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                serving.connections.fetch_add(1, Ordering::Relaxed);
                tokio::spawn(serving.clone().connect(client));
            }
        });
        link
    }

    /// Stalls the link or lets it run. While it is stalled nothing arrives, and nothing is lost.
    pub fn stall(&self, is_stalled: bool) {
        self.is_stalled.send_replace(is_stalled);
    }

    /// Returns how many connections have ever been made over the link.
    pub fn connections(&self) -> usize {
        self.connections.load(Ordering::Relaxed)
    }

    async fn connect(self, client: TcpStream) -> io::Result<()> {
        let server = TcpStream::connect(("127.0.0.1", self.server_port)).await?;
        [&client, &server].into_iter().try_for_each(|stream| stream.set_nodelay(true))?;
        let (from_client, mut to_client) = client.into_split();
        let (from_server, to_server) = server.into_split();
        let mut from_client = BufReader::new(from_client);
        if self.is_proxy {
            while from_client.read_line(&mut String::new()).await? > "\r\n".len() {}
            to_client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
        }
        tokio::join!(self.carry(from_client, to_server), self.carry(from_server, to_client));
        Ok(())
    }

    async fn carry(&self, mut from: impl AsyncRead + Unpin, mut to: OwnedWriteHalf) {
        let (departures, mut arrivals) = mpsc::unbounded_channel();
        let receive = async move {
            let mut bytes = vec![0; 64 << 10];
            while let Ok(length @ 1..) = from.read(&mut bytes).await {
                let _ = departures.send((Instant::now() + self.one_way, bytes[..length].to_vec()));
            }
        };
        let deliver = async move {
            while let Some((due, bytes)) = arrivals.recv().await {
                if due > Instant::now() {
                    sleep_until(due).await;
                }
                self.is_stalled
                    .subscribe()
                    .wait_for(|is_stalled| !is_stalled)
                    .await
                    .map(drop)
                    .unwrap();
                if to.write_all(&bytes).await.is_err() {
                    return;
                }
            }
        };
        tokio::join!(receive, deliver);
    }
}
