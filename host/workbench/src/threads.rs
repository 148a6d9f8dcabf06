//! Shares many requests between threads.

use std::{panic, thread};

use celln_authz::{Cluster, Component, Request, Resolution, ResolveError};

/// Each holds a parsed cluster of its own.
const MAX_THREADS: usize = 4;

/// A request takes longer than parsing this much of a cluster.
const BYTES_FOR_A_REQUEST: usize = 4096;

/// Each thread parses the cluster again, so it must have enough requests to pay for that.
pub fn resolve_on_threads(
    component: &Component,
    cluster: &Cluster,
    requests: &[Request],
) -> Vec<Result<Resolution, ResolveError>> {
    let least = cluster.objects.iter().map(Vec::len).sum::<usize>() / BYTES_FOR_A_REQUEST;
    let worthwhile = (requests.len() / least.max(64)).min(MAX_THREADS);
    if worthwhile < 2 {
        return component.resolve_each(cluster, requests);
    }
    let threads = thread::available_parallelism().map_or(1, usize::from).min(worthwhile);
    thread::scope(|scope| {
        let shares = requests.chunks(requests.len().div_ceil(threads));
        let running = Vec::from_iter(
            shares.map(|share| scope.spawn(|| component.resolve_each(cluster, share))),
        );
        running
            .into_iter()
            .flat_map(|share| share.join().unwrap_or_else(|cause| panic::resume_unwind(cause)))
            .collect()
    })
}
