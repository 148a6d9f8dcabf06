//! Real service processes, on both stores.
#![cfg(target_os = "linux")]

/// Runs each of these functions on SQLite and, among the ignored tests, on PostgreSQL.
macro_rules! on_both_stores {
    ($($name:ident),* $(,)?) => {
        mod sqlite {
            $(#[tokio::test(flavor = "multi_thread")]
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

mod gateway;

use std::collections::BTreeMap;

use celln_authz_rig::Reply;
use serde_json::{Value, json};

/// Sends them all at once, and returns the replies in order.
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

/// How many had each verdict.
fn tally(replies: &[Reply]) -> Value {
    let mut counts = BTreeMap::<_, u64>::new();
    replies.iter().for_each(|reply| *counts.entry(reply.verdict()).or_default() += 1);
    json!(counts)
}
