//! Repeating a write that must not be lost, while the store is unavailable or busy.

use std::time::{Duration, Instant};

use crate::ledger::Error;

const TIME_LIMIT: Duration = Duration::from_secs(30);
const PAUSE: Duration = Duration::from_millis(100);

/// Repeats a write for up to 30 seconds while the store fails. The write must count once however often it is made.
pub(crate) async fn retry_during_outage<T, F: Future<Output = Result<T, Error>>>(
    write: impl Fn() -> F,
) -> Result<T, Error> {
    let started = Instant::now();
    loop {
        match write().await {
            Err(Error::Store(_)) if started.elapsed() < TIME_LIMIT => {
                tokio::time::sleep(PAUSE).await
            }
            written => return written,
        }
    }
}
