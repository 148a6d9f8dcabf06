//! Repeating a write that must not be lost, while the store is unavailable or busy.

use std::time::{Duration, Instant};

use crate::ledger::Error;

const PATIENCE: Duration = Duration::from_secs(30);
const PAUSE: Duration = Duration::from_millis(100);

/// The write must be one that counts once however often it is made.
pub(crate) async fn despite_outage<T, F: Future<Output = Result<T, Error>>>(
    write: impl Fn() -> F,
) -> Result<T, Error> {
    let started = Instant::now();
    loop {
        match write().await {
            Err(Error::Store(_)) if started.elapsed() < PATIENCE => tokio::time::sleep(PAUSE).await,
            written => return written,
        }
    }
}
