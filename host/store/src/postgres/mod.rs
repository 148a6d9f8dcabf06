//! The store for any number of replicas. A batch that writes takes two round trips, and one that reads
//! takes one. Several batches run at once, each on a connection of its own.
//!
//! A batch waits only briefly for a lock. Then it finds out what is locked, sets aside the operations
//! that need it, and runs again without them. So one locked row holds up only those who need it.

mod connection;
mod mutex;
mod queue;
mod session;
mod statements;
mod tls;
mod url;

use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use tokio::time::{sleep, timeout};
use tokio_postgres::error::SqlState;

use crate::operation::{Job, LONG_TIME_LIMIT, Operation, Query, Reply, answer, apply, fail};
use crate::schema::Access;
use crate::{Cell, Rows};
use connection::Connection;
use mutex::lock;
use queue::{Queue, Resource, Write, resources_of};
use url::Server;
pub use url::tls_files;

/// How long the next batch waits for the one in front. Close to the database, waiting makes the next batch larger and
/// so cheaper. Far from it, an unlimited wait would be most of an operation's time.
const GATHER_TIME: Duration = Duration::from_millis(4);
const RECHECK_LOCKS_EVERY: Duration = Duration::from_millis(20);
/// How long probes fail after a write has found the disk full. A probe cannot find that out by itself, because its
/// small write may fit into a page that the disk already holds.
const FULL_DISK_TIME: Duration = Duration::from_secs(10);

pub struct Postgres<R> {
    server: Mutex<Arc<Server>>,
    time_limit: Duration,
    queue: Mutex<Queue<R>>,
    idle: Mutex<Vec<Arc<Connection>>>,
    disk_was_full: Mutex<Option<Instant>>,
}

impl<R: Rows> Postgres<R> {
    pub fn open(
        url: &str,
        tls: rustls::ClientConfig,
        access: Access,
        time_limit: Duration,
    ) -> Result<Self> {
        let server = Arc::new(Server::parse(url, tls)?);
        let migrate = || {
            tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
                let connection = within(Duration::from_secs(5), Connection::open(&server)).await?;
                within(LONG_TIME_LIMIT, connection.migrate::<R>(access)).await
            })
        };
        // The caller may be inside a runtime, where another cannot start.
        thread::scope(|scope| scope.spawn(migrate).join())
            .map_err(|_| anyhow!("the migration panicked"))??;
        Ok(Self {
            server: Mutex::new(server),
            time_limit,
            queue: Mutex::default(),
            idle: Mutex::default(),
            disk_was_full: Mutex::default(),
        })
    }

    pub async fn reconnect(&self, url: &str, tls: rustls::ClientConfig) -> Result<()> {
        let server = Arc::new(Server::parse(url, tls)?);
        let connection =
            within(self.time_limit, Connection::ready::<R>(&server, self.time_limit)).await?;
        // A standby or a role that may only read would pass the version check, and then fail every call.
        within(self.time_limit, connection.probe::<R>()).await?;
        *lock(&self.server) = server;
        *lock(&self.idle) = vec![Arc::new(connection)];
        Ok(())
    }

    /// Queues or starts a job, or returns false if too many jobs are waiting.
    pub fn submit(self: &Arc<Self>, job: Job<R>) -> bool {
        if lock(&self.queue).is_full() {
            return false;
        }
        match job {
            Job::Probe(reply) => drop(tokio::spawn(Arc::clone(self).probe(reply))),
            Job::PurgeLog(reply) => answer(reply, Ok(())),
            Job::Execute(sql, parameters, reply) => {
                let this = Arc::clone(self);
                tokio::spawn(async move { answer(reply, this.execute(&sql, &parameters).await) });
            }
            Job::Read(operation) => self.update(|queue| queue.reads.push(operation)),
            Job::Query(query) => self.update(|queue| queue.queries.push(query)),
            Job::Write(operation) => {
                let write = Write::new(operation);
                self.update(|queue| queue.writes.push(write));
            }
        }
        true
    }

    /// Changes the queue, and starts whatever can then run.
    fn update(self: &Arc<Self>, change: impl FnOnce(&mut Queue<R>)) {
        let mut queue = lock(&self.queue);
        change(&mut queue);
        let writes = queue.start_writes();
        let reads = queue.start_reads();
        let must_watch = queue.start_watching();
        drop(queue);
        // A runtime that is shutting down drops its tasks, and can run no more.
        let Ok(runtime) = tokio::runtime::Handle::try_current() else { return };
        if let Some(batch) = writes {
            runtime.spawn(Arc::clone(self).write(batch));
        }
        if let Some((batch, queries)) = reads {
            runtime.spawn(Arc::clone(self).read(batch, queries));
        }
        if must_watch {
            runtime.spawn(Arc::clone(self).watch_locked());
        }
    }

    /// Changes the queue when the result is dropped, which also happens after a panic.
    fn on_drop(self: &Arc<Self>, change: impl FnOnce(&mut Queue<R>)) -> impl Sized {
        scopeguard::guard(Arc::clone(self), |this| this.update(change))
    }

    async fn write(self: Arc<Self>, batch: Vec<Write<R>>) {
        let (batch, locks): (Vec<_>, Vec<_>) =
            batch.into_iter().map(|write| (write.operation, write.locks)).unzip();
        let locks = locks.concat();
        let _writer = self.on_drop(|queue| queue.writers -= 1);
        let holding = self.on_drop(|queue| queue.release(&locks));
        let gathering = self.on_drop(|queue| queue.is_gathering = false);

        let resources = &resources_of(&batch);
        let mut gathering = Some(gathering);
        let mut begin =
            pin!(self.with_connection(|connection| async move {
                connection.begin::<R>(resources).await
            }));
        let begun = match timeout(GATHER_TIME, &mut begin).await {
            Ok(begun) => begun,
            Err(_) => {
                gathering = None;
                begin.await
            }
        };
        match begun {
            Ok((connection, Some(mut rows))) => {
                let results = apply(batch, &mut rows);
                // The next batch may now be sent. The database holds it back until this one commits.
                drop((holding, gathering));
                let committed = within(self.time_limit, connection.commit(&mut rows)).await;
                match &committed {
                    Ok(()) => self.release(connection),
                    Err(error) => self.note_failed_write(error),
                }
                results.answer(&committed);
            }
            Ok((connection, None)) => {
                self.release(connection);
                match self.find_locked(resources).await {
                    Ok(locked) => self.update(|queue| queue.set_aside(batch, locked)),
                    Err(error) => fail(replies(batch), &error),
                }
            }
            Err(error) => fail(replies(batch), &error),
        }
    }

    async fn read(self: Arc<Self>, batch: Vec<Operation<R>>, queries: Vec<Query>) {
        let _reader = self.on_drop(|queue| queue.readers -= 1);
        let resources = &resources_of(&batch);
        let asked = &queries;
        match self
            .run_and_release(
                |connection| async move { connection.read::<R>(resources, asked).await },
            )
            .await
        {
            Ok((mut rows, answers)) => {
                apply(batch, &mut rows).answer(&Ok(()));
                queries
                    .into_iter()
                    .zip(answers)
                    .for_each(|(query, records)| answer(query.reply, Ok(records)));
            }
            Err(error) => {
                fail(replies(batch), &error);
                fail(queries.into_iter().map(|query| query.reply), &error);
            }
        }
    }

    /// Lets the operations that were set aside run again, as soon as what they need is free.
    async fn watch_locked(self: Arc<Self>) {
        let _watcher = self.on_drop(|queue| queue.is_watching = false);
        for round in 0_usize.. {
            sleep(RECHECK_LOCKS_EVERY).await;
            let mut watched = Vec::from_iter(lock(&self.queue).locked_elsewhere.iter().cloned());
            if watched.is_empty() {
                return;
            }
            // In an outage nothing counts as locked, and so the operations fail with its cause.
            let mut locked = self.find_locked(&watched).await.unwrap_or_default();
            // A busy lock passes straight from one waiter to the next and is never seen free. So each round also joins
            // the queue for one of the locked resources.
            if let Some(index) = round.checked_rem(locked.len())
                && let Some(one) = locked.get(index..=index)
            {
                let is_free = self.run_and_release(|connection| async move {
                    connection.can_lock::<R>(one).await
                });
                if is_free.await.unwrap_or(true) {
                    locked.remove(index);
                }
            }
            watched.retain(|resource| !locked.contains(resource));
            self.update(|queue| {
                watched.iter().for_each(|free| _ = queue.locked_elsewhere.remove(free))
            });
        }
    }

    async fn find_locked(&self, resources: &[Resource]) -> Result<Vec<Resource>> {
        self.run_and_release(
            |connection| async move { connection.find_locked::<R>(resources).await },
        )
        .await
    }

    async fn execute(&self, sql: &str, parameters: &[Cell<'_>]) -> Result<u64> {
        let (connection, ()) = self
            .with_connection(|connection| async move { connection.begin_plain().await })
            .await?;
        let changed =
            within(self.time_limit, connection.execute_and_commit(sql, parameters)).await?;
        self.release(connection);
        Ok(changed)
    }

    async fn probe(self: Arc<Self>, reply: Reply<()>) {
        let probed =
            self.run_and_release(|connection| async move { connection.probe::<R>().await }).await;
        answer(
            reply,
            probed.and_then(|()| {
                let was_full =
                    lock(&self.disk_was_full).is_some_and(|when| when.elapsed() < FULL_DISK_TIME);
                ensure!(!was_full, "the database's disk is full");
                Ok(())
            }),
        );
    }

    /// Keeps a connection for later, unless it was made from a URL that has since been replaced.
    fn release(&self, connection: Arc<Connection>) {
        let server = lock(&self.server);
        if Arc::ptr_eq(&server, &connection.server) {
            lock(&self.idle).push(connection);
        }
    }

    fn note_failed_write(&self, error: &anyhow::Error) {
        if error.downcast_ref().and_then(tokio_postgres::Error::code) == Some(&SqlState::DISK_FULL)
        {
            *lock(&self.disk_was_full) = Some(Instant::now());
        }
    }

    /// Runs work that leaves no transaction open, and then keeps its connection for later.
    async fn run_and_release<T, F: Future<Output = Result<T>>>(
        &self,
        work: impl Fn(Arc<Connection>) -> F,
    ) -> Result<T> {
        let (connection, value) = self.with_connection(work).await?;
        self.release(connection);
        Ok(value)
    }

    /// Runs `work` on an idle or new connection, and returns that connection too. `work` must change nothing, since it
    /// is run again if an idle connection turns out to be dead. A connection on which anything failed is dropped, which
    /// rolls back its transaction.
    async fn with_connection<T, F: Future<Output = Result<T>>>(
        &self,
        work: impl Fn(Arc<Connection>) -> F,
    ) -> Result<(Arc<Connection>, T)> {
        let attempt = async {
            let idle = lock(&self.idle).pop();
            if let Some(connection) = idle {
                match work(Arc::clone(&connection)).await {
                    Ok(value) => return Ok((connection, value)),
                    Err(_) => lock(&self.idle).clear(),
                }
            }
            let server = Arc::clone(&lock(&self.server));
            let connection = Arc::new(Connection::ready::<R>(&server, self.time_limit).await?);
            let value = work(Arc::clone(&connection)).await?;
            Ok((connection, value))
        };
        let result = within(self.time_limit, attempt).await;
        if result.is_err() {
            // The other idle connections probably lead to the same stalled or departed server.
            lock(&self.idle).clear();
        }
        result
    }
}

fn replies<R>(batch: Vec<Operation<R>>) -> impl Iterator<Item = Reply<crate::operation::Output>> {
    batch.into_iter().map(|operation| operation.reply)
}

async fn within<T>(time_limit: Duration, work: impl Future<Output = Result<T>>) -> Result<T> {
    timeout(time_limit, work).await.context("PostgreSQL did not answer in time")?
}
