//! The interface between admission and whatever runs the work.
//!
//! Implement [`Executor`], and then embed admission as a library or serve the trait over HTTP.
//! [`suite::check`] tests these guarantees:
//!
//! 1. **At most once.** An operation ID runs at most once, however often it is handed off.
//! 2. **A stop is remembered**, even if it comes first: a later hand-off of that ID is declined. A
//!    parent's stop covers its turns; a turn's leaves its parent usable.
//! 3. **[`State::Gone`] is a promise** that nothing of the operation runs or ever can.
//! 4. **An outcome never changes** once it is reported.
//! 5. **The owner names the live state.** It changes whenever the executor may have forgotten work
//!    or a stop, is never used again, and work for another owner is declined.
//! 6. **A parent is never recreated.** A turn whose parent is not running is declined.
//!
//! No suite can test the rest: enforce every limit and deadline in [`Work`], check file bytes against
//! their hashes, and keep the model permit out of the guest, the logs and the disk.

#![deny(clippy::expect_used, clippy::indexing_slicing, clippy::panic, clippy::unwrap_used)]
#![deny(missing_docs, clippy::missing_errors_doc)]

#[cfg(feature = "example")]
pub mod example;
#[cfg(feature = "http")]
pub mod http;
mod messages;
pub mod suite;

use anyhow::Result;

pub use messages::*;

/// A system that runs admitted work.
///
/// An error from any method means that the result is unknown. Admission never repeats [`Self::start`]. It may repeat
/// any other call, and from several processes at once.
pub trait Executor: Send + Sync + 'static {
    /// Returns the executor's current owner and the brokers that it enforces.
    ///
    /// # Errors
    /// The executor gave no answer.
    fn describe(&self) -> impl Future<Output = Result<Description>> + Send;

    /// Returns the exact text of the descriptor that has this `blake3:` hash, or `None` if there is none.
    ///
    /// # Errors
    /// The executor gave no answer, so it is unknown whether the descriptor exists.
    fn closure(&self, hash: &str) -> impl Future<Output = Result<Option<String>>> + Send;

    /// Takes the work and returns `None`, or returns why it is declined. It does not wait for the work to end.
    ///
    /// # Errors
    /// The executor gave no answer, so the work may or may not have been taken.
    fn start(&self, work: Work) -> impl Future<Output = Result<Option<Declined>>> + Send;

    /// Returns an operation's state, and its outcome if it has one.
    ///
    /// # Errors
    /// The executor gave no answer, so the state is unknown.
    fn report(&self, name: &Name) -> impl Future<Output = Result<Report>> + Send;

    /// Begins an operation's teardown and returns its report. It need not wait for the teardown to end.
    ///
    /// # Errors
    /// The executor gave no answer, so the teardown may or may not have begun.
    fn stop(&self, name: &Name) -> impl Future<Output = Result<Report>> + Send;
}

/// Returns `sha256:` and 64 random hex digits, for use as a new owner or as an operation ID in a test.
///
/// # Errors
/// The operating system gives no random bytes.
pub fn random_id() -> Result<String> {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes).map_err(anyhow::Error::msg)?;
    Ok(format!("sha256:{}", hex::encode(bytes)))
}

/// The executor answered 401, so the token that was sent is not one of its own.
#[derive(Debug)]
pub struct WrongToken;

impl std::fmt::Display for WrongToken {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str("the executor refused admission's token: check `executorTokenFile`")
    }
}
