//! Decides which waiting operations form the next batch.

use std::collections::{BTreeSet, HashSet};
use std::mem;

use sha2::{Digest, Sha256};

use crate::operation::{MAX_BATCH, MAX_WAITING, Operation, Query};
use crate::{Key, Rows};

const MAX_WRITERS: usize = 8;
const MAX_READERS: usize = 2;

/// Something that another session can hold.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Resource {
    /// An advisory lock. Operations use these because a row that does not exist yet cannot be locked.
    Lock(i64),
    Row(&'static str, Key),
}

/// Returns every lock and row that a batch needs, in sorted order. Every process locks in this order, which prevents
/// deadlocks.
pub fn resources_of<R: Rows>(batch: &[Operation<R>]) -> Vec<Resource> {
    let resources = batch.iter().flat_map(|Operation { request, .. }| {
        let rows = request.rows.iter().map(|(table, key)| Resource::Row(table, key.clone()));
        rows.chain(request.locks.iter().map(|name| Resource::Lock(lock_id::<R>(name))))
    });
    BTreeSet::from_iter(resources).into_iter().collect()
}

/// Returns the ID of the advisory lock for a name. Replicas of different releases may share a database, so this mapping
/// must never change.
pub fn lock_id<R: Rows>(name: &Key) -> i64 {
    let digest = Sha256::digest(format!("celln-authz\0{}\0{}", R::NAME, name.join("\0")));
    // The ID is the first eight bytes of the digest, read as a big-endian number.
    digest.iter().take(8).fold(0, |id, byte| (id << 8) | i64::from(*byte))
}

pub struct Write<R> {
    pub operation: Operation<R>,
    pub locks: Vec<i64>,
}

impl<R: Rows> Write<R> {
    pub fn new(operation: Operation<R>) -> Self {
        Self { locks: operation.request.locks.iter().map(lock_id::<R>).collect(), operation }
    }
}

pub struct Queue<R> {
    pub writes: Vec<Write<R>>,
    pub reads: Vec<Operation<R>>,
    pub queries: Vec<Query>,
    pub writers: usize,
    pub readers: usize,
    /// Whether a batch has only just been sent, so that the next one is still gathering its operations.
    pub is_gathering: bool,
    /// The locks of this process's own batches.
    held: HashSet<i64>,
    /// The resources that another session has held for too long. An operation that needs one stays in the queue.
    pub locked_elsewhere: BTreeSet<Resource>,
    pub is_watching: bool,
}

impl<R> Default for Queue<R> {
    fn default() -> Self {
        Self {
            writes: Vec::new(),
            reads: Vec::new(),
            queries: Vec::new(),
            writers: 0,
            readers: 0,
            is_gathering: false,
            held: HashSet::new(),
            locked_elsewhere: BTreeSet::new(),
            is_watching: false,
        }
    }
}

impl<R: Rows> Queue<R> {
    pub fn is_full(&self) -> bool {
        self.writes.len() + self.reads.len() + self.queries.len() >= MAX_WAITING
    }

    pub fn start_writes(&mut self) -> Option<Vec<Write<R>>> {
        if self.is_gathering || self.writers == MAX_WRITERS {
            return None;
        }
        // An operation that must wait keeps its place, or later ones could take its locks for ever.
        let mut awaited = HashSet::new();
        let mut batch = Vec::new();
        for write in mem::take(&mut self.writes) {
            if write.operation.reply.is_closed() {
                continue;
            }
            if batch.len() == MAX_BATCH || self.is_locked_elsewhere(&write) {
                self.writes.push(write);
            } else if write.locks.iter().any(|id| self.held.contains(id) || awaited.contains(id)) {
                awaited.extend(write.locks.iter().copied());
                self.writes.push(write);
            } else {
                batch.push(write);
            }
        }
        if batch.is_empty() {
            return None;
        }
        self.held.extend(batch.iter().flat_map(|write| &write.locks));
        self.writers += 1;
        self.is_gathering = true;
        Some(batch)
    }

    fn is_locked_elsewhere(&self, write: &Write<R>) -> bool {
        !self.locked_elsewhere.is_empty()
            && (resources_of(std::slice::from_ref(&write.operation)).iter())
                .any(|resource| self.locked_elsewhere.contains(resource))
    }

    pub fn release(&mut self, locks: &[i64]) {
        locks.iter().for_each(|id| _ = self.held.remove(id));
    }

    /// Puts a batch back at the front of the queue. Its operations that need a locked resource will wait there.
    pub fn set_aside(&mut self, batch: Vec<Operation<R>>, locked: Vec<Resource>) {
        self.writes.splice(..0, batch.into_iter().map(Write::new));
        self.locked_elsewhere.extend(locked);
    }

    pub fn start_reads(&mut self) -> Option<(Vec<Operation<R>>, Vec<Query>)> {
        if self.readers == MAX_READERS || (self.reads.is_empty() && self.queries.is_empty()) {
            return None;
        }
        self.readers += 1;
        Some((first_batch(&mut self.reads), first_batch(&mut self.queries)))
    }

    pub fn start_watching(&mut self) -> bool {
        !self.locked_elsewhere.is_empty() && !mem::replace(&mut self.is_watching, true)
    }
}

fn first_batch<T>(waiting: &mut Vec<T>) -> Vec<T> {
    waiting.drain(..waiting.len().min(MAX_BATCH)).collect()
}
