//! Calls that are with a provider. One loop watches the fences and stops of them all.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use celln_authz::Run;
use celln_authz_ledger::{Ledger, TurnKey};
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout_at};

use super::stops::KnownStops;

const CHECK_EVERY: Duration = Duration::from_millis(250);
/// How long calls go on when nobody can say whether they are fenced.
const MAX_BLIND_TIME: Duration = Duration::from_secs(30);

/// For each turn with calls in flight, its run and a signal that carries the cause of their abort.
type Turns = HashMap<TurnKey, (Run, watch::Sender<&'static str>)>;

#[derive(Default)]
pub struct Flights(Mutex<Turns>);

pub struct Flight(watch::Receiver<&'static str>);

impl Flights {
    pub fn board(&self, turn: TurnKey, run: &Run) -> Flight {
        let mut turns = self.turns();
        let (_, signal) =
            turns.entry(turn).or_insert_with(|| (run.clone(), watch::Sender::default()));
        Flight(signal.subscribe())
    }

    pub async fn watch(&self, ledger: &Ledger, stops: &KnownStops) {
        let mut last_sight = Instant::now();
        loop {
            sleep(CHECK_EVERY).await;
            self.turns().retain(|_, (_, signal)| !signal.is_closed());
            let turns: Vec<_> = self.turns().keys().cloned().collect();
            let fenced = async {
                if turns.is_empty() { Ok(Vec::new()) } else { ledger.fenced(turns.clone()).await }
            };
            let check = async { tokio::try_join!(fenced, stops.refresh(ledger)) };
            match timeout_at(last_sight + MAX_BLIND_TIME, check).await {
                Ok(Ok((fenced, stops))) => {
                    self.abort(&fenced, "fenced");
                    let stopped = |(turn, (run, _)): (&TurnKey, &(Run, _))| {
                        stops.halting(run).map(|_| turn.clone())
                    };
                    let stopped = Vec::from_iter(self.turns().iter().filter_map(stopped));
                    self.abort(&stopped, "stopped");
                }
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
            .for_each(|(_, signal)| _ = signal.send_replace(cause));
    }

    fn turns(&self) -> MutexGuard<'_, Turns> {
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
