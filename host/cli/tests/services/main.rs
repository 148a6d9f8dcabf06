//! Tests real service processes, on both stores.
#![cfg(target_os = "linux")]

/// Runs each of these functions on SQLite and, among the ignored tests, on PostgreSQL.
macro_rules! on_both_stores {
    ($($(#[$on_sqlite:meta])* $name:ident),* $(,)?) => {
        mod sqlite {
            $(#[tokio::test(flavor = "multi_thread")]
            $(#[$on_sqlite])*
            async fn $name() {
                super::$name(celln_authz_rig::Store::Sqlite).await;
            })*
        }
        mod postgres {
            $(#[tokio::test(flavor = "multi_thread")]
            #[ignore = "needs PostgreSQL"]
            async fn $name() {
                super::$name(celln_authz_rig::Store::Postgres).await;
            })*
        }
    };
}

mod admission;
mod cluster;
mod demo;
mod explaining;
mod gateway;
mod monitoring;
mod pipeline;
mod resolver;
mod retention;
mod rotation;
mod stores;
mod transactions;
mod trial;
mod webhook;

use std::collections::BTreeMap;
use std::time::Duration;

use celln_authz_rig::Reply;
use serde_json::{Value, json};

/// Sends all the calls at once, and returns the replies in order.
async fn race(
    calls: impl IntoIterator<Item = impl Future<Output = Reply> + Send + 'static>,
) -> Vec<Reply> {
    let ready: Vec<_> = calls.into_iter().collect();
    let mut replies = Vec::new();
    for call in ready.into_iter().map(tokio::spawn).collect::<Vec<_>>() {
        replies.push(call.await.unwrap());
    }
    replies
}

/// Counts how many replies had each verdict.
fn tally(replies: &[Reply]) -> Value {
    let mut counts = BTreeMap::<_, u64>::new();
    replies.iter().for_each(|reply| *counts.entry(reply.verdict()).or_default() += 1);
    json!(counts)
}

/// Waits for a moment under load that `round` seeds: up to `most` more steps of progress, and then some microseconds.
async fn seeded_moment(progress: impl Fn() -> usize, most: u64, round: u64) {
    let seed = u64::from_str_radix(&celln_authz::sha256(round.to_string())[7..19], 16).unwrap();
    let calls = progress() + (seed % most) as usize;
    let deadline = std::time::Instant::now() + Duration::from_secs(120);
    while progress() < calls {
        assert!(std::time::Instant::now() < deadline, "the load stopped at {} calls", progress());
        tokio::time::sleep(Duration::from_millis(1)).await;
    }
    std::thread::sleep(Duration::from_micros(seed / most % 3000));
}

/// Returns the rounds of a test under load. `scripts/soak` raises their number.
fn rounds() -> std::ops::Range<u64> {
    0..std::env::var("SOAK_ROUNDS").map_or(4, |rounds| rounds.parse().unwrap())
}

/// Runs a command that must exit with status 2, such as a service that refuses to start, and returns its message.
fn failure(mut command: std::process::Command) -> String {
    let output = command.output().unwrap();
    assert_eq!((output.status.code(), output.stdout.len()), (Some(2), 0));
    String::from_utf8(output.stderr).unwrap()
}
