//! Serves HTTP/1.1 on one connection, and closes it when its caller is too slow or has gone quiet.

use std::pin::pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::time::{Instant, sleep};
use tokio_io_timeout::TimeoutWriter;
use tokio_util::io::InspectReader;
use tokio_util::sync::CancellationToken;

const MAX_HEADER_BYTES: usize = 64 << 10;
/// The time that a caller has for its handshake, and for the headers of each request once they have begun.
pub const HEADER_TIME: Duration = Duration::from_secs(5);
/// How long an idle connection stays open. Go keeps one for 90 seconds and curl for 118, and a request could be lost if
/// we closed first.
const IDLE_TIME: Duration = Duration::from_secs(130);
/// How long a write may stall. A caller that stops reading must not keep its connection and its answer's memory.
const WRITE_STALL_TIME: Duration = Duration::from_secs(15);

#[derive(Clone, Copy)]
enum Phase {
    ReadingHeaders { since: Instant },
    Handling,
    Idle { since: Instant },
}

impl Phase {
    /// Returns how long to wait before checking again, or `None` if the caller's time is up. When connections are
    /// running out, idle ones get less time.
    fn next_check(self, is_crowded: bool) -> Option<Duration> {
        let left = match self {
            Self::Handling => HEADER_TIME,
            Self::Idle { since } if !is_crowded => IDLE_TIME.checked_sub(since.elapsed())?,
            Self::Idle { since } | Self::ReadingHeaders { since } => {
                HEADER_TIME.checked_sub(since.elapsed())?
            }
        };
        (!left.is_zero()).then(|| left.min(HEADER_TIME))
    }
}

pub async fn serve(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    router: Router,
    stopping: CancellationToken,
    is_crowded: impl Fn() -> bool,
) {
    let phase = Arc::new(Mutex::new(Phase::ReadingHeaders { since: Instant::now() }));
    let stream = InspectReader::new(stream, |_: &[u8]| {
        let mut phase = lock(&phase);
        if matches!(*phase, Phase::Idle { .. }) {
            *phase = Phase::ReadingHeaders { since: Instant::now() };
        }
    });
    let mut stream = Box::pin(TimeoutWriter::new(stream));
    stream.as_mut().set_timeout_pinned(Some(WRITE_STALL_TIME));
    let router = TowerToHyperService::new(router);
    let service = service_fn(|request| {
        *lock(&phase) = Phase::Handling;
        let reply = router.call(request);
        let phase = Arc::clone(&phase);
        async move {
            let reply = reply.await;
            *lock(&phase) = Phase::Idle { since: Instant::now() };
            reply
        }
    });
    let mut http = http1::Builder::new();
    http.header_read_timeout(None).max_buf_size(MAX_HEADER_BYTES);
    let mut connection = pin!(http.serve_connection(TokioIo::new(stream), service));

    let mut is_closing = false;
    loop {
        let current = *lock(&phase);
        let next_check = match (current.next_check(is_crowded()), current) {
            (Some(next_check), _) => next_check,
            (None, Phase::ReadingHeaders { .. }) => return,
            // The last answer may still be on its way, and a graceful shutdown lets it finish.
            (None, _) => {
                connection.as_mut().graceful_shutdown();
                HEADER_TIME
            }
        };
        tokio::select! {
            // A broken connection is not the service's fault, so its error is not logged.
            _ = &mut connection => return,
            () = sleep(next_check) => {}
            () = stopping.cancelled(), if !is_closing => {
                is_closing = true;
                connection.as_mut().graceful_shutdown();
            }
        }
    }
}

fn lock(phase: &Mutex<Phase>) -> MutexGuard<'_, Phase> {
    phase.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    use super::*;

    /// Sends each text after its pause, and returns how many seconds the connection lasted after the last.
    async fn seconds_until_closed(is_crowded: bool, script: &[(u64, &str)]) -> u64 {
        let (mut caller, stream) = tokio::io::duplex(4096);
        tokio::spawn(serve(stream, Router::new(), CancellationToken::new(), move || is_crowded));
        for (pause, text) in script {
            sleep(Duration::from_secs(*pause)).await;
            caller.write_all(text.as_bytes()).await.unwrap();
        }
        let start = Instant::now();
        caller.read_to_end(&mut Vec::new()).await.unwrap();
        start.elapsed().as_secs()
    }

    /// The clock is simulated, so this takes no time.
    #[tokio::test(start_paused = true)]
    async fn an_idle_connection_outlives_the_clients_pools_and_a_slow_request_does_not() {
        let request = "GET / HTTP/1.1\r\nhost: a\r\n\r\n";
        assert_eq!(seconds_until_closed(false, &[(0, request), (120, request)]).await, 130);
        assert_eq!(seconds_until_closed(false, &[(0, request), (61, "GET / HT")]).await, 5);
        assert_eq!(seconds_until_closed(false, &[]).await, 5);
        assert_eq!(seconds_until_closed(true, &[(0, request)]).await, 5);
    }
}
