//! Runs real servers for the services' tests and the benchmark. Each is started here, on loopback, and stops when it is
//! dropped.

mod admission;
mod api_server;
mod celln;
mod deployment;
mod executor;
mod gateway;
mod grant;
mod link;
mod postgres;
mod process;
mod provider;
mod saved;
mod service;
mod steady_executor;
mod tls;
mod webhook;

use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

pub use admission::Enrolled;
pub use api_server::ApiServer;
pub use celln::{Forwarded, ScriptedCelln, ScriptedReply};
pub use deployment::{CELLN_TOKEN, Deployment, PROVIDER_KEY, Store, TOKEN};
pub use executor::{Script, ScriptedExecutor};
pub use grant::{COMPONENT, Grant};
pub use link::Link;
pub use postgres::{CommitCuttingProxy, PgBouncer, Postgres};
pub use process::{Process, free_port};
pub use provider::{Provider, Received};
pub use reqwest::Method;
pub use rustix::process::Signal;
pub use service::{Reply, Service};
pub use steady_executor::SteadyExecutor;
pub use tls::{client, client_config, new_identity, other_certificate};

pub fn now() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs().cast_signed()
}

/// Waits for something that must happen. The time limit is there only to end a test that has failed.
pub async fn eventually(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    let start = Instant::now();
    while !holds().await {
        assert!(start.elapsed() < Duration::from_secs(90), "it never happened: {what}");
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}
