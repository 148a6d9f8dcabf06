//! Lets callers share a read without ever getting an old answer.
//!
//! A caller never joins a read that is already under way, since that one may miss a write which finished
//! before the caller arrived. It waits for the next, together with everyone else who has arrived since.

use std::collections::HashMap;
use std::hash::Hash;
use std::mem;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::{Result, anyhow};
use tokio::sync::{Semaphore, oneshot};

type Waiters<V> = Vec<oneshot::Sender<Result<V, String>>>;

/// A set of reads that callers share. At most one read of each key is under way at a time.
pub struct SharedReads<K, V> {
    /// The callers who wait for the next read of each key. A key is present exactly while a task is serving it.
    waiting: Mutex<HashMap<K, Waiters<V>>>,
    permits: Semaphore,
}

impl<K: Clone + Eq + Hash + Send + Sync + 'static, V: Clone + Send + 'static> SharedReads<K, V> {
    /// Returns an empty set that runs at most this many reads at once, across all keys.
    pub fn new(max_reads_at_once: usize) -> Arc<Self> {
        Arc::new(Self { waiting: Mutex::default(), permits: Semaphore::new(max_reads_at_once) })
    }

    /// Returns the result of a read that began after this call. All callers with the same key must pass a `read` that
    /// does the same thing, and that always ends.
    ///
    /// # Errors
    /// The shared read failed, or the task that ran it was dropped.
    pub async fn read<F: Future<Output = Result<V>> + Send + 'static>(
        self: &Arc<Self>,
        key: K,
        read: impl Fn() -> F + Send + 'static,
    ) -> Result<V> {
        let (reply, answer) = oneshot::channel();
        let is_served = {
            let mut waiting = self.waiting();
            let is_served = waiting.contains_key(&key);
            waiting.entry(key.clone()).or_default().push(reply);
            is_served
        };
        if !is_served {
            tokio::spawn(Arc::clone(self).serve(key, read));
        }
        answer.await?.map_err(|cause| anyhow!(cause))
    }

    async fn serve<F: Future<Output = Result<V>>>(self: Arc<Self>, key: K, read: impl Fn() -> F) {
        loop {
            let permit = self.permits.acquire().await;
            let mut waiters = self.waiting().get_mut(&key).map(mem::take).unwrap_or_default();
            waiters.retain(|waiter| !waiter.is_closed());
            if !waiters.is_empty() {
                let answer = read().await.map_err(|error| format!("{error:#}"));
                waiters.into_iter().for_each(|waiter| drop(waiter.send(answer.clone())));
            }
            drop(permit);
            let mut waiting = self.waiting();
            if waiting.get(&key).is_none_or(Vec::is_empty) {
                waiting.remove(&key);
                return;
            }
        }
    }

    fn waiting(&self) -> MutexGuard<'_, HashMap<K, Waiters<V>>> {
        self.waiting.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use futures_util::future::join_all;

    use super::*;

    #[tokio::test]
    async fn those_who_arrive_during_a_read_share_the_next_one() {
        static BEGUN: AtomicUsize = AtomicUsize::new(0);
        static MAY_END: Semaphore = Semaphore::const_new(0);
        let reads = SharedReads::new(8);
        let call = async || {
            let read = async || {
                let number = BEGUN.fetch_add(1, Ordering::SeqCst) + 1;
                MAY_END.acquire().await?.forget();
                Ok(number)
            };
            reads.read("key", read).await.unwrap()
        };
        let later = async {
            while BEGUN.load(Ordering::SeqCst) == 0 {
                tokio::task::yield_now().await;
            }
            tokio::join!(biased; join_all((0..100).map(|_| call())), async { MAY_END.add_permits(9) }).0
        };
        assert_eq!(tokio::join!(call(), later), (1, vec![2; 100]));
        assert_eq!(call().await, 3);
    }
}
