//! Calls that are with a provider. One query watches the fences of them all.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use celln_authz_ledger::{Ledger, TurnKey};
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout_at};

const CHECK_EVERY: Duration = Duration::from_millis(250);
/// How long calls go on when nobody can say whether they are fenced.
const MAX_BLIND_TIME: Duration = Duration::from_secs(30);

/// For each turn with calls in flight, a signal that carries the cause of their abort.
#[derive(Default)]
pub struct Flights(Mutex<HashMap<TurnKey, watch::Sender<&'static str>>>);

pub struct Flight(watch::Receiver<&'static str>);

impl Flights {
    pub fn board(&self, turn: TurnKey) -> Flight {
        Flight(self.turns().entry(turn).or_default().subscribe())
    }

    pub async fn watch(&self, ledger: &Ledger) {
        let mut last_sight = Instant::now();
        loop {
            sleep(CHECK_EVERY).await;
            self.turns().retain(|_, signal| !signal.is_closed());
            let turns: Vec<_> = self.turns().keys().cloned().collect();
            let fenced = if turns.is_empty() {
                Ok(Ok(Vec::new()))
            } else {
                timeout_at(last_sight + MAX_BLIND_TIME, ledger.fenced(turns.clone())).await
            };
            match fenced {
                Ok(Ok(fenced)) => self.abort(&fenced, "fenced"),
                _ if last_sight.elapsed() >= MAX_BLIND_TIME => self.abort(&turns, "ledger-lost"),
                _ => continue,
            }
            last_sight = Instant::now();
        }
    }

    fn abort(&self, turns: &[TurnKey], cause: &'static str) {
        let mut flying = self.turns();
        turns
            .iter()
            .filter_map(|turn| flying.remove(turn))
            .for_each(|signal| _ = signal.send_replace(cause));
    }

    fn turns(&self) -> MutexGuard<'_, HashMap<TurnKey, watch::Sender<&'static str>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Flight {
    pub async fn aborted(&self) -> &'static str {
        let mut signal = self.0.clone();
        // A signal is dropped only after it is sent, or when no flight is listening.
        let _ = signal.changed().await;
        *signal.borrow()
    }
}
