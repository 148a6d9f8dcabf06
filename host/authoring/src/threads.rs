//! Shares many requests between threads.

use std::sync::Mutex;
use std::{panic, thread};

use celln_authz::{Cluster, Component, Request, Resolution, ResolveError};

/// Each thread holds a parsed cluster of its own, so more threads need more memory.
const MAX_THREADS: usize = 4;

/// The number of bytes of a cluster that can be parsed in less time than one request takes to resolve.
const BYTES_FOR_A_REQUEST: usize = 4096;

/// Resolves requests on several threads. Each thread parses the cluster again, so another thread is used only if it
/// gets enough requests to pay for that.
pub fn resolve_on_threads(
    component: &Component,
    cluster: &Cluster,
    requests: &[Request],
) -> Vec<Result<Resolution, ResolveError>> {
    let least = cluster.objects.iter().map(Vec::len).sum::<usize>() / BYTES_FOR_A_REQUEST;
    let threads = thread_count(requests.len() / least.max(64));
    let shares = requests.chunks(requests.len().div_ceil(threads).max(1));
    let Ok(results) = map_on_threads(shares, |share| {
        Ok::<_, std::convert::Infallible>(component.resolve_each(cluster, share))
    });
    results
}

/// Works on each batch, on several threads, and joins the results in the order of the batches.
pub fn map_on_threads<B, T: Send, E: Send>(
    batches: impl ExactSizeIterator<Item = B> + Send,
    work: impl Fn(B) -> Result<Vec<T>, E> + Sync,
) -> Result<Vec<T>, E> {
    let threads = thread_count(batches.len());
    let queue = Mutex::new(batches.enumerate());
    let next = || queue.lock().ok()?.next();
    let take_batches = || {
        Vec::from_iter(std::iter::from_fn(next).map(|(position, batch)| (position, work(batch))))
    };
    let mut done = thread::scope(|scope| {
        let helpers = Vec::from_iter((1..threads).map(|_| scope.spawn(take_batches)));
        let mut done = take_batches();
        for helper in helpers {
            done.extend(helper.join().unwrap_or_else(|cause| panic::resume_unwind(cause)));
        }
        done
    });
    done.sort_by_key(|(position, _)| *position);
    let mut results = Vec::new();
    for (_, batch) in done {
        results.extend(batch?);
    }
    Ok(results)
}

fn thread_count(worthwhile: usize) -> usize {
    if worthwhile < 2 {
        return 1;
    }
    thread::available_parallelism().map_or(1, usize::from).min(worthwhile).min(MAX_THREADS)
}
