//! Work that waits for a database, and how a batch of it is run and answered.

use std::any::Any;
use std::collections::BTreeSet;

use tokio::sync::oneshot;

use crate::{Cell, Key, RowRequest, Rows, Table};

/// The time limit for a migration or a report, which may have to work through every row.
pub const LONG_TIME_LIMIT: std::time::Duration = std::time::Duration::from_secs(600);
pub const MAX_WAITING: usize = 16_384;
pub const MAX_BATCH: usize = 512;

/// The channel for a job's result. Its error is the cause of an outage, as text that a whole batch can share.
pub type Reply<T> = oneshot::Sender<Result<T, String>>;
pub type Output = Box<dyn Any + Send>;
pub type Records = Vec<Vec<Cell<'static>>>;

pub struct Operation<R> {
    pub request: RowRequest,
    pub apply: Box<dyn FnOnce(&mut R) -> Output + Send>,
    pub reply: Reply<Output>,
}

pub struct Query {
    pub sql: String,
    pub parameters: Vec<Cell<'static>>,
    pub reply: Reply<Records>,
}

pub enum Job<R> {
    /// An operation with no lock.
    Read(Operation<R>),
    Write(Operation<R>),
    Query(Query),
    /// A statement that runs in a transaction of its own. The answer is how many rows it changed.
    Execute(String, Vec<Cell<'static>>, Reply<u64>),
    /// A write that changes nothing, which is committed to learn whether real writes would work.
    Probe(Reply<()>),
    PurgeLog(Reply<()>),
}

/// Returns the keys in one table that any operation of a batch requested, sorted and without repeats.
pub fn requested_keys<'b, R>(batch: &'b [Operation<R>], table: &'b Table) -> Vec<&'b Key> {
    let keys = batch.iter().flat_map(|operation| operation.request.keys_in(table));
    BTreeSet::from_iter(keys).into_iter().collect()
}

/// The results of a batch, which nobody may learn until it has committed.
pub struct Uncommitted(Vec<(Reply<Output>, Output)>);

/// Runs each operation in turn on the batch's rows. An operation whose rows cannot be read fails alone.
pub fn apply<R: Rows>(batch: Vec<Operation<R>>, rows: &mut R) -> Uncommitted {
    let mut results = Vec::with_capacity(batch.len());
    for Operation { mut request, apply, reply } in batch {
        // The caller has given up, so running the operation would charge it for nothing.
        if reply.is_closed() {
            continue;
        }
        match rows.tables().into_iter().try_for_each(|table| table.show(&mut request)) {
            Ok(()) => results.push((reply, apply(rows))),
            Err(error) => fail([reply], &error),
        }
    }
    Uncommitted(results)
}

impl Uncommitted {
    pub fn answer(self, committed: &anyhow::Result<()>) {
        match committed {
            Ok(()) => self.0.into_iter().for_each(|(reply, output)| drop(reply.send(Ok(output)))),
            Err(error) => fail(self.0.into_iter().map(|(reply, _)| reply), error),
        }
    }
}

pub fn fail<T>(replies: impl IntoIterator<Item = Reply<T>>, error: &anyhow::Error) {
    replies.into_iter().for_each(|reply| drop(reply.send(Err(format!("{error:#}")))));
}

pub fn answer<T>(reply: Reply<T>, result: anyhow::Result<T>) {
    drop(reply.send(result.map_err(|error| format!("{error:#}"))));
}
