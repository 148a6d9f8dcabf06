//! What the operator has stopped. Every replica reads that from the ledger four times a second.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use axum::http::StatusCode;
use celln_authz::{Escaped, Run};
use celln_authz_server::ErrorReply;
use tokio::time::Instant;

use crate::ledger::{Ledger, Stop, Stops};

/// The longest that a stop takes to reach every replica. No call is let through on a reading of the stops that began
/// longer ago than this.
pub const STOP_DELAY: Duration = Duration::from_millis(500);

#[derive(Default)]
pub struct KnownStops(Mutex<Option<(Instant, Arc<Stops>)>>);

impl KnownStops {
    /// Reads the stops from the ledger again, and logs what has changed.
    pub async fn refresh(&self, ledger: &Ledger) -> Result<Arc<Stops>, crate::ledger::Error> {
        let began = Instant::now();
        let stops = Arc::new(ledger.stops().await?);
        let mut known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if known.as_ref().is_none_or(|(earlier, _)| *earlier < began) {
            let before = known
                .replace((began, Arc::clone(&stops)))
                .map(|(_, before)| before)
                .unwrap_or_default();
            for (event, these, others) in
                [("stopped", &stops, &before), ("resumed", &before, &stops)]
            {
                for Stop { scope, name, why, .. } in
                    these.0.iter().filter(|stop| others.0.binary_search(stop).is_err())
                {
                    tracing::warn!(event, scope, name = %Escaped(name), why = %Escaped(why));
                }
            }
        }
        Ok(stops)
    }

    pub fn is_known_to_be_stopped(&self, run: &Run) -> bool {
        let known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        known.as_ref().is_some_and(|(_, stops)| stops.covering(run).is_some())
    }

    /// Refuses a run that is stopped, with this status and reason.
    pub async fn check(
        &self,
        run: &Run,
        ledger: &Ledger,
        status: StatusCode,
        reason: &'static str,
    ) -> Result<(), ErrorReply> {
        let known = self.0.lock().unwrap_or_else(PoisonError::into_inner).clone();
        let stops = match known.filter(|(began, _)| began.elapsed() < STOP_DELAY) {
            Some((_, stops)) => stops,
            None => self.refresh(ledger).await?,
        };
        let Some(Stop { scope, why, .. }) = stops.covering(run) else { return Ok(()) };
        let what = if scope == "all" { "every run".into() } else { format!("this {scope}") };
        let why = if why.is_empty() { String::new() } else { format!(": {why}") };
        Err(ErrorReply::new(status, reason, format!("the operator has stopped {what}{why}")))
    }
}
