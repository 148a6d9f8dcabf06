//! The one thread that talks to the store. Whatever is waiting when it is free shares a transaction.

use std::sync::mpsc::{self, Receiver, SyncSender};
use std::time::Duration;
use std::{iter, thread};

use anyhow::{Result, ensure};
use tokio::sync::oneshot;

use crate::backend::{Access, Backend, Location, select};
use crate::{Error, Row, Rows, Wanted};

pub const PATIENCE: Duration = Duration::from_secs(5);
const MAX_WAITING: usize = 16_384;
const MAX_IN_TRANSACTION: usize = 512;

/// Changes the rows, and returns the reply to send once they are durable.
type Apply<R> = Box<dyn FnOnce(&mut R) -> Box<dyn FnOnce()> + Send>;
type Query = Box<dyn FnOnce(&mut dyn Backend) -> Result<()> + Send>;

enum Job<R> {
    Transact { wanted: Wanted, apply: Apply<R>, failure: oneshot::Sender<String> },
    Query(Query),
}

/// Every method gives up after 5 seconds.
pub struct Store<R>(SyncSender<Job<R>>);

impl<R: Rows> Store<R> {
    /// Creates or migrates it. One that a newer version wrote is refused and left untouched.
    pub fn open(location: Location) -> Result<Self> {
        let (jobs, waiting) = mpsc::sync_channel(MAX_WAITING);
        let (opened, opening) = mpsc::channel();
        // The PostgreSQL store has a runtime of its own, which cannot start inside another.
        thread::Builder::new().name(R::SCHEMA.name.into()).spawn(move || {
            match location.open(R::SCHEMA, Access::Create) {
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

    pub async fn ping(&self) -> Result<(), Error> {
        self.transact(Wanted::default(), |_| Ok(())).await
    }

    /// Whatever `change` has written is committed, even if it returns an error.
    pub async fn transact<T: Send + 'static, E: From<Error> + Send + 'static>(
        &self,
        wanted: Wanted,
        change: impl FnOnce(&mut R) -> Result<T, E> + Send + 'static,
    ) -> Result<T, E> {
        // PostgreSQL cannot store one, and would fail everyone who shares the transaction.
        if wanted.keys.values().flatten().flatten().any(|text| text.contains('\0')) {
            return Err(Error::Unstorable.into());
        }
        let ((reply, answer), (failure, cause)) = (oneshot::channel(), oneshot::channel());
        let apply: Apply<R> = Box::new(move |rows| {
            let result = change(rows);
            Box::new(move || drop(reply.send(result)))
        });
        self.submit(Job::Transact { wanted, apply, failure }, async {
            match answer.await {
                Ok(result) => Ok(result),
                Err(_) => Err(Error::Unavailable(cause.await.unwrap_or_default())),
            }
        })
        .await?
    }

    /// The rows that meet a condition in SQL, in which `$1` is the parameter.
    pub async fn select<T: Row>(
        &self,
        condition: String,
        parameter: Option<String>,
    ) -> Result<Vec<T>, Error> {
        let (reply, answer) = oneshot::channel();
        let query = Job::Query(Box::new(move |store| {
            select(store, &condition, parameter.as_deref().as_slice())
                .map(|rows| drop(reply.send(rows)))
        }));
        self.submit(query, async {
            answer.await.map_err(|_| Error::Unavailable("a query failed".into()))
        })
        .await
    }

    async fn submit<T>(
        &self,
        job: Job<R>,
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
    store: Option<Box<dyn Backend>>,
}

impl Worker {
    fn run<R: Rows>(&mut self, jobs: &Receiver<Job<R>>) {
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
                    Job::Query(query) => drop(self.with_store::<R, _>(query)),
                }
            }
            if !changes.is_empty()
                && let Err(error) = self.transact(&wanted, changes)
            {
                failures.into_iter().for_each(|failure| drop(failure.send(format!("{error:#}"))));
            }
        }
    }

    fn transact<R: Rows>(&mut self, wanted: &Wanted, changes: Vec<Apply<R>>) -> Result<()> {
        let was_open = self.store.is_some();
        let mut begin = || self.with_store::<R, _>(|store| Ok(R::read(store.begin(wanted)?)?));
        // A connection may have died while idle. Nothing is written yet, so a second try is safe.
        let mut rows = begin().or_else(|error| if was_open { begin() } else { Err(error) })?;
        let replies: Vec<_> = changes.into_iter().map(|apply| apply(&mut rows)).collect();
        self.with_store::<R, _>(|store| {
            let changes = rows.changes()?;
            ensure!(
                !wanted.locks.is_empty() || changes.iter().all(Vec::is_empty),
                "a write took no lock"
            );
            store.commit(&changes)
        })?;
        replies.into_iter().for_each(|reply| reply());
        Ok(())
    }

    fn with_store<R: Rows, T>(
        &mut self,
        work: impl FnOnce(&mut dyn Backend) -> Result<T>,
    ) -> Result<T> {
        let mut store =
            self.store.take().map_or_else(|| self.location.open(R::SCHEMA, Access::Reopen), Ok)?;
        let value = work(&mut *store)?;
        self.store = Some(store);
        Ok(value)
    }
}
