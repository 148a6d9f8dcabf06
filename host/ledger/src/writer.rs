//! The one thread that talks to the store. Whatever is waiting when it is free shares a transaction.

use std::sync::mpsc::{self, Receiver, SyncSender};
use std::time::Duration;
use std::{iter, thread};

use anyhow::Result;
use tokio::sync::oneshot;

use crate::Error;
use crate::rows::{Rows, Wanted};
use crate::store::{Access, Location, Store};

pub const PATIENCE: Duration = Duration::from_secs(5);
const MAX_WAITING: usize = 16_384;
const MAX_IN_TRANSACTION: usize = 512;

/// Changes the rows, and returns the reply to send once they are durable.
type Apply = Box<dyn FnOnce(&mut Rows) -> Box<dyn FnOnce()> + Send>;

enum Job {
    Transact { wanted: Wanted, apply: Apply, failure: oneshot::Sender<String> },
    Query(Box<dyn FnOnce(&mut dyn Store) -> Result<()> + Send>),
}

#[derive(Clone)]
pub struct Writer(SyncSender<Job>);

impl Writer {
    pub fn start(location: Location) -> Result<Self> {
        let (jobs, waiting) = mpsc::sync_channel(MAX_WAITING);
        let (opened, opening) = mpsc::channel();
        // The PostgreSQL store has a runtime of its own, which cannot start inside another.
        thread::Builder::new().name("ledger".into()).spawn(move || {
            match location.open(Access::Write) {
                Ok(store) => {
                    let _ = opened.send(Ok(()));
                    Worker { location, store: Some(store) }.run(&waiting);
                }
                Err(error) => drop(opened.send(Err(error))),
            }
        })?;
        opening.recv()??;
        Ok(Self(jobs))
    }

    /// `change` must write nothing if it returns an error.
    pub async fn transact<T: Send + 'static>(
        &self,
        wanted: Wanted,
        change: impl FnOnce(&mut Rows) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        // PostgreSQL cannot store one, and would fail everyone who shares the transaction.
        if wanted.keys().into_iter().flatten().flatten().any(|text| text.contains('\0')) {
            return Err(Error::Unstorable);
        }
        let ((reply, answer), (failure, cause)) = (oneshot::channel(), oneshot::channel());
        let apply: Apply = Box::new(move |rows| {
            let result = change(rows);
            Box::new(move || drop(reply.send(result)))
        });
        self.submit(Job::Transact { wanted, apply, failure }, async {
            match answer.await {
                Ok(result) => result,
                Err(_) => Err(Error::Unavailable(cause.await.unwrap_or_default())),
            }
        })
        .await
    }

    pub async fn query<T: Send + 'static>(
        &self,
        read: impl FnOnce(&mut dyn Store) -> Result<T> + Send + 'static,
    ) -> Result<T, Error> {
        let (reply, answer) = oneshot::channel();
        let query = Job::Query(Box::new(|store| read(store).map(|value| drop(reply.send(value)))));
        self.submit(query, async {
            answer.await.map_err(|_| Error::Unavailable("a query failed".into()))
        })
        .await
    }

    async fn submit<T>(
        &self,
        job: Job,
        answer: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        self.0
            .try_send(job)
            .map_err(|_| Error::Unavailable("too many operations are waiting".into()))?;
        tokio::time::timeout(PATIENCE, answer)
            .await
            .unwrap_or_else(|_| Err(Error::Unavailable("it did not answer in time".into())))
    }
}

struct Worker {
    location: Location,
    /// None after an error, until it is opened again.
    store: Option<Box<dyn Store>>,
}

impl Worker {
    fn run(&mut self, jobs: &Receiver<Job>) {
        while let Ok(first) = jobs.recv() {
            let (mut wanted, mut changes, mut failures) =
                (Wanted::default(), Vec::new(), Vec::new());
            for job in iter::once(first).chain(jobs.try_iter()).take(MAX_IN_TRANSACTION) {
                match job {
                    // Its caller has given up, and would be charged for nothing.
                    Job::Transact { failure, .. } if failure.is_closed() => {}
                    Job::Transact { wanted: more, apply, failure } => {
                        wanted.absorb(more);
                        changes.push(apply);
                        failures.push(failure);
                    }
                    Job::Query(query) => drop(self.with_store(query)),
                }
            }
            if !changes.is_empty()
                && let Err(error) = self.transact(&wanted, changes)
            {
                failures.into_iter().for_each(|failure| drop(failure.send(format!("{error:#}"))));
            }
        }
    }

    fn transact(&mut self, wanted: &Wanted, changes: Vec<Apply>) -> Result<()> {
        let was_open = self.store.is_some();
        let mut begin = || self.with_store(|store| Ok(Rows::read(store.begin(wanted)?)?));
        // A connection may have died while idle. Nothing is written yet, so a second try is safe.
        let mut rows = begin().or_else(|error| if was_open { begin() } else { Err(error) })?;
        let replies: Vec<_> = changes.into_iter().map(|apply| apply(&mut rows)).collect();
        self.with_store(|store| store.commit(&rows.changes()?))?;
        replies.into_iter().for_each(|reply| reply());
        Ok(())
    }

    fn with_store<T>(&mut self, work: impl FnOnce(&mut dyn Store) -> Result<T>) -> Result<T> {
        let mut store = self.store.take().map_or_else(|| self.location.open(Access::Write), Ok)?;
        let value = work(&mut *store)?;
        self.store = Some(store);
        Ok(value)
    }
}
