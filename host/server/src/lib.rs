//! What every service shares: settings, TLS, transport tokens, health checks, metrics, logs and shutdown.
//!
//! A service reads its settings with [`run`], builds a [`Server`], implements [`Service`], and gives its
//! endpoints to [`Server::serve`]. The rules themselves are never here: they are all in the component.

#![deny(clippy::expect_used, clippy::indexing_slicing, clippy::panic, clippy::unwrap_used)]
#![deny(missing_docs, clippy::missing_errors_doc)]

mod audit;
mod body;
mod connection;
mod database;
mod fair_share;
mod keys;
mod listener;
mod log;
mod metrics;
mod objects;
mod panics;
mod peer;
mod policies;
mod reloading;
mod reply;
mod request;
mod routes;
mod secret_file;
mod server;
pub mod settings;
mod tls;
mod token;
mod watched;

use std::time::{SystemTime, UNIX_EPOCH};

pub use audit::{Audit, RefusalDetails};
pub use body::{Buffer, Buffers, Sender, Unread};
pub use celln_authz_store::Location;
pub use database::StoreSettings;
pub use fair_share::{FairShare, Full, Share, Tenant};
pub use keys::{TrustSettings, TrustedKeys, refuse_published};
pub use log::start_logging;
pub use objects::ObjectSettings;
pub use panics::exit_on_panic;
pub use peer::{IDLE_TIME, Peer};
pub use policies::{Outlined, Policies};
pub use reply::{ErrorReply, json_reply};
pub use request::ServiceExt;
pub use secret_file::{read_secret, read_up_to};
pub use server::{Exchange, Server, ServerSettings, Service, run};
pub use tls::{client_config, is_certificate_error};
pub use token::{OutgoingToken, TransportToken, bearer, only_header};
pub use watched::{Watched, Watcher};

/// Returns the time in Unix seconds.
pub fn now() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_secs().cast_signed())
}
