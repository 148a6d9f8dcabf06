//! The log on standard error. A thread of its own writes it, so a reader that is slow or gone holds up
//! no request. Lines that find the queue full are dropped and counted.

use std::io::{self, Write};
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::sync::{LazyLock, OnceLock};
use std::time::Duration;
use std::{iter, thread};

use prometheus_client::metrics::counter::Counter;
use prometheus_client::registry::Registry;
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

/// The length of the queue, which holds about 4 MB when it is full.
const MAX_WAITING_LINES: usize = 8192;
const MAX_LINES_IN_ONE_WRITE: usize = 256;
const FLUSH_TIME: Duration = Duration::from_secs(1);

static QUEUE: OnceLock<SyncSender<Message>> = OnceLock::new();
static DROPPED: LazyLock<Counter> = LazyLock::new(Counter::default);

enum Message {
    Line(Vec<u8>),
    /// A request to signal, by dropping this sender, that the lines before it are written.
    Flush(SyncSender<()>),
}

/// Starts the thread that writes the log. Call this once, before serving.
///
/// # Panics
/// The thread cannot be started, or logging has been started already.
pub fn start_logging() {
    let (queue, messages) = mpsc::sync_channel(MAX_WAITING_LINES);
    QUEUE.get_or_init(|| queue);
    let writer = thread::Builder::new().name("log".into()).spawn(move || write_lines(&messages));
    #[expect(
        clippy::expect_used,
        reason = "A service must not run without its audit log, and it has not begun to serve."
    )]
    writer.expect("a thread can be started");
    // Only our own events are logged, because a dependency's could hold a header or an object's body.
    let ours = Targets::new().with_target("celln_authz", Level::INFO);
    let lines = tracing_subscriber::fmt::layer().json().flatten_event(true).with_target(false);
    tracing_subscriber::registry().with(lines.with_writer(|| Queued)).with(ours).init();
}

/// Waits up to a second for the lines so far to be written.
pub fn flush() {
    let (signal, written) = mpsc::sync_channel(0);
    if QUEUE.get().is_some_and(|queue| queue.try_send(Message::Flush(signal)).is_ok()) {
        let _ = written.recv_timeout(FLUSH_TIME);
    }
}

pub fn register(registry: &mut Registry) {
    registry.register(
        "log_lines_dropped",
        "Lines that standard error was too slow to take",
        DROPPED.clone(),
    );
}

fn write_lines(messages: &Receiver<Message>) {
    while let Ok(first) = messages.recv() {
        let mut text = Vec::new();
        let mut lines = 0;
        let mut signals = Vec::new();
        for message in iter::once(first).chain(messages.try_iter()).take(MAX_LINES_IN_ONE_WRITE) {
            match message {
                Message::Line(line) => {
                    text.extend(line);
                    lines += 1;
                }
                Message::Flush(signal) => signals.push(signal),
            }
        }
        if io::stderr().write_all(&text).is_err() {
            DROPPED.inc_by(lines);
        }
    }
}

/// A writer that puts each write on the queue. The formatter hands over each line in one write.
struct Queued;

impl Write for Queued {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        if QUEUE.get().is_none_or(|queue| queue.try_send(Message::Line(line.into())).is_err()) {
            DROPPED.inc();
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
