//! The floor that a store sets.

use celln_authz_rig::Site;
use tokio::runtime::Runtime;

const CREATE: &str = "CREATE TABLE floor (n BIGINT); INSERT INTO floor VALUES (0)";
const UPDATE: &str = "UPDATE floor SET n = n + 1";

/// One prepared update of one row, durably committed, on the site's own store.
pub fn bare_commit(site: &Site, runtime: &Runtime) -> Box<dyn FnMut()> {
    runtime.block_on(site.sql("floor", CREATE));
    let Some(postgres) = &site.postgres else {
        let sqlite = site.sqlite("floor");
        sqlite.execute_batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL").expect("a pragma");
        return Box::new(move || {
            _ = sqlite
                .prepare_cached(UPDATE)
                .and_then(|mut update| update.execute([]))
                .expect("a commit")
        });
    };
    // One thread for the client and its connection, so that no wake-up pads the floor.
    let own =
        tokio::runtime::Builder::new_current_thread().enable_all().build().expect("a runtime");
    let client = own.block_on(postgres.client());
    let update = own.block_on(client.prepare(UPDATE)).expect("a statement");
    Box::new(move || _ = own.block_on(client.execute(&update, &[])).expect("a commit"))
}
