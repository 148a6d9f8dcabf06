//! The calls that are waiting for a provider. One loop aborts those whose turn is fenced (closed) or whose run is
//! stopped.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use celln_authz::Run;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout_at};

use crate::ledger::{Ledger, TurnKey};
use crate::stops::KnownStops;

const CHECK_EVERY: Duration = Duration::from_millis(250);
/// How long calls go on while the ledger cannot say whether they are fenced.
const MAX_TIME_UNCHECKED: Duration = Duration::from_secs(30);

/// The turns with calls in flight. Each has its run, and a signal that carries the cause of an abort.
type Turns = HashMap<TurnKey, (Run, watch::Sender<&'static str>)>;

#[derive(Default)]
pub struct CallsInFlight(Mutex<Turns>);

pub struct AbortSignal(watch::Receiver<&'static str>);

impl CallsInFlight {
    pub fn register(&self, turn: TurnKey, run: &Run) -> AbortSignal {
        let mut turns = self.turns();
        let (_, signal) =
            turns.entry(turn).or_insert_with(|| (run.clone(), watch::Sender::default()));
        AbortSignal(signal.subscribe())
    }

    pub async fn watch(&self, ledger: &Ledger, stops: &KnownStops) {
        let mut last_answer = Instant::now();
        loop {
            sleep(CHECK_EVERY).await;
            self.turns().retain(|_, (_, signal)| !signal.is_closed());
            let turns: Vec<_> = self.turns().keys().cloned().collect();
            let fenced = async {
                if turns.is_empty() { Ok(Vec::new()) } else { ledger.fenced(turns.clone()).await }
            };
            let check = async { tokio::try_join!(fenced, stops.refresh(ledger)) };
            match timeout_at(last_answer + MAX_TIME_UNCHECKED, check).await {
                Ok(Ok((fenced, stops))) => {
                    self.abort(&fenced, "fenced");
                    let stopped = |(turn, (run, _)): (&TurnKey, &(Run, _))| {
                        stops.covering(run).map(|_| turn.clone())
                    };
                    let stopped = Vec::from_iter(self.turns().iter().filter_map(stopped));
                    self.abort(&stopped, "stopped");
                }
                _ if last_answer.elapsed() >= MAX_TIME_UNCHECKED => {
                    self.abort(&turns, "ledger-lost")
                }
                _ => continue,
            }
            last_answer = Instant::now();
        }
    }

    fn abort(&self, turns: &[TurnKey], cause: &'static str) {
        let mut in_flight = self.turns();
        turns
            .iter()
            .filter_map(|turn| in_flight.remove(turn))
            .for_each(|(_, signal)| _ = signal.send_replace(cause));
    }

    fn turns(&self) -> MutexGuard<'_, Turns> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl AbortSignal {
    pub async fn cause(&self) -> &'static str {
        let mut signal = self.0.clone();
        // A signal is dropped only after it is sent, or when no call is listening.
        let _ = signal.changed().await;
        *signal.borrow()
    }
}
