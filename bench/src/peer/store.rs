//! Measures the least time that a store needs for a commit, and fills stores with rows.

use celln_authz_rig::{Deployment, Store};
use tokio::runtime::Runtime;

pub const STORES: [Store; 2] = [Store::Sqlite, Store::Postgres];

const CREATE: &str = "CREATE TABLE floor (n BIGINT); INSERT INTO floor VALUES (0)";
const UPDATE: &str = "UPDATE floor SET n = n + 1";

/// Returns a function that durably commits one prepared update of one row, on the deployment's own store.
pub fn bare_commit(deployment: &Deployment, runtime: &Runtime) -> Box<dyn FnMut()> {
    runtime.block_on(deployment.sql("floor", CREATE));
    let Some(postgres) = &deployment.postgres else {
        let sqlite = deployment.sqlite("floor");
        sqlite
            .execute_batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL")
            .expect("a pragma");
        return Box::new(move || {
            _ = sqlite
                .prepare_cached(UPDATE)
                .and_then(|mut update| update.execute([]))
                .expect("a commit")
        });
    };
    // The client and its connection share one thread, so that no wake-up adds to the measured time.
    let own =
        tokio::runtime::Builder::new_current_thread().enable_all().build().expect("a runtime");
    let client = own.block_on(postgres.client());
    let update = own.block_on(client.prepare(UPDATE)).expect("a statement");
    Box::new(move || _ = own.block_on(client.execute(&update, &[])).expect("a commit"))
}

/// Fills a table with a million rows. In `values`, `ID` is a digest that differs from row to row.
pub fn add_a_million(
    deployment: &Deployment,
    runtime: &Runtime,
    store: &str,
    table: &str,
    values: &str,
) {
    add_rows(deployment, runtime, store, table, values, 1_000_000);
}

/// Fills a table with `count` rows, as [`add_a_million`] does. In `values`, `n` is the row's number.
pub fn add_rows(
    deployment: &Deployment,
    runtime: &Runtime,
    store: &str,
    table: &str,
    values: &str,
    count: usize,
) {
    let id = if deployment.postgres.is_some() {
        "encode(sha256(n::text::bytea), 'hex')"
    } else {
        "lower(hex(randomblob(32)))"
    };
    let numbers = format!(
        "WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < {count})"
    );
    let values = values.replace("ID", &format!("'sha256:' || {id}"));
    runtime.block_on(deployment.sql(
        store,
        &format!("{numbers} INSERT INTO celln_authz_{table} SELECT {values} FROM numbers"),
    ));
}
