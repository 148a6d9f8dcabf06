//! An example executor. It isolates nothing and runs no guest code: it relays a task to the model
//! gateway, and the model's answer is the output. It keeps all that it knows in memory.

mod closures;
mod relay;

use std::collections::HashMap;
use std::fs::File;
use std::io::ErrorKind;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::Result;
use serde_json::Value;
use tokio::task::AbortHandle;
use tokio::time::{sleep, timeout};

use crate::{
    Declined, Description, Executor, Name, Outcome, Report, State, Work, is_hash, random_id,
};
pub use closures::{Publisher, blake3, file_name};
pub use relay::Relay;

/// The most operations that the executor takes. It needs a limit because it forgets none until it is restarted.
const MAX_OPERATIONS: usize = 100_000;

/// An executor that answers each task with one call to the model gateway.
pub struct ExampleExecutor {
    owner: String,
    /// The folder of descriptors. Each is named by the hex digits of its hash and `.json`.
    closures: PathBuf,
    /// The folder that has a file for each owner that has run here. A file is locked while its owner's process lives.
    owners: PathBuf,
    _lock: File,
    relay: Relay,
    operations: Operations,
}

#[derive(Clone, Default)]
struct Operations(Arc<Mutex<HashMap<String, Operation>>>);

#[derive(Default)]
struct Operation {
    /// The task that runs the work. There is none if the operation was stopped before its hand-off arrived.
    task: Option<AbortHandle>,
    is_stopped: bool,
    outcome: Option<Outcome>,
    turns: Vec<AbortHandle>,
}

impl ExampleExecutor {
    /// Returns an executor with a new owner. It reads descriptors from the folder `closures`, and records its owner
    /// in the folder `owners`.
    ///
    /// # Errors
    /// The owner's file cannot be created or locked, or the operating system gives no random bytes.
    pub fn new(closures: PathBuf, owners: PathBuf, relay: Relay) -> Result<Self> {
        let owner = random_id()?;
        std::fs::create_dir_all(&owners)?;
        let lock = File::create_new(owners.join(owner.replace(':', "-")))?;
        lock.lock()?;
        Ok(Self { owner, closures, owners, _lock: lock, relay, operations: Operations::default() })
    }

    /// Returns whether an earlier owner's process has ended. All of an owner's work runs in its process, so a free
    /// lock shows that the work is gone.
    fn has_ended(&self, owner: &str) -> bool {
        is_hash("sha256:", owner)
            && File::open(self.owners.join(owner.replace(':', "-")))
                .is_ok_and(|file| file.try_lock_shared().is_ok())
    }
}

impl Executor for ExampleExecutor {
    /// Lists no contracts, because this executor has no brokers.
    async fn describe(&self) -> Result<Description> {
        Ok(Description { owner: self.owner.clone(), contracts: Vec::new() })
    }

    async fn closure(&self, hash: &str) -> Result<Option<String>> {
        if !is_hash("blake3:", hash) {
            return Ok(None);
        }
        match std::fs::read_to_string(self.closures.join(file_name(hash))) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            text => Ok(Some(text?)),
        }
    }

    async fn start(&self, work: Work) -> Result<Option<Declined>> {
        let name = work.name.clone();
        let mut operations = self.operations.lock();
        let parent = name.parent.as_ref().map(|id| operations.get(id));
        let declined = match (operations.get(&name.id), parent) {
            _ if name.owner != self.owner => Declined::ContextLost,
            (Some(Operation { task: Some(_), .. }), _) => return Ok(None),
            (Some(_), _) | (_, Some(Some(Operation { is_stopped: true, .. }))) => Declined::Stopped,
            (_, Some(parent)) if !parent.is_some_and(Operation::is_alive) => Declined::ContextLost,
            _ if operations.len() >= MAX_OPERATIONS => Declined::Full,
            _ => {
                let task = tokio::spawn(run(work, self.relay.clone(), self.operations.clone()))
                    .abort_handle();
                if let Some(parent) = name.parent.and_then(|id| operations.get_mut(&id)) {
                    parent.turns.push(task.clone());
                }
                operations.insert(name.id, Operation { task: Some(task), ..Operation::default() });
                return Ok(None);
            }
        };
        Ok(Some(declined))
    }

    async fn report(&self, name: &Name) -> Result<Report> {
        let operations = self.operations.lock();
        let is_barred = name
            .parent
            .as_ref()
            .and_then(|id| operations.get(id))
            .is_some_and(|parent| parent.is_stopped);
        let (state, outcome) = match operations.get(&name.id) {
            _ if name.owner != self.owner => {
                (if self.has_ended(&name.owner) { State::Gone } else { State::Unknown }, None)
            }
            Some(known) => (
                if known.is_running() { State::Running } else { State::Gone },
                known.outcome.clone(),
            ),
            None => (if is_barred { State::Gone } else { State::Unknown }, None),
        };
        Ok(Report { owner: self.owner.clone(), state, outcome })
    }

    async fn stop(&self, name: &Name) -> Result<Report> {
        self.operations.lock().entry(name.id.clone()).or_default().stop();
        // An aborted task ends when it is next polled.
        tokio::task::yield_now().await;
        self.report(name).await
    }
}

impl Operations {
    fn lock(&self) -> MutexGuard<'_, HashMap<String, Operation>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Operation {
    fn is_alive(&self) -> bool {
        self.task.as_ref().is_some_and(|task| !task.is_finished())
    }

    fn is_running(&self) -> bool {
        self.task.iter().chain(&self.turns).any(|task| !task.is_finished())
    }

    fn stop(&mut self) {
        self.is_stopped = true;
        self.task.iter().chain(&self.turns).for_each(AbortHandle::abort);
    }
}

async fn run(work: Work, relay: Relay, operations: Operations) {
    let answer = timeout(until(work.deadline), relay.answer(&work))
        .await
        .unwrap_or_else(|_| Err("AUTH_WORK_DEADLINE_EXPIRED".into()));
    let stays = answer.is_ok() && work.is_parent();
    let outcome = relay::outcome(&work, answer);
    operations.lock().entry(work.name.id.clone()).or_default().outcome = Some(outcome);
    if let Some(deadline) = work.parent_deadline.filter(|_| stays) {
        sleep(until(deadline)).await;
    }
}

/// Returns the value at a JSON Pointer, or null if there is none.
fn at<'a>(value: &'a Value, pointer: &str) -> &'a Value {
    value.pointer(pointer).unwrap_or(&Value::Null)
}

fn until(deadline: i64) -> Duration {
    (UNIX_EPOCH + Duration::from_secs(deadline.max(0).unsigned_abs()))
        .duration_since(SystemTime::now())
        .unwrap_or_default()
}
