//! Checks a service's files every second, because Kubernetes updates a mounted Secret and sends no signal.

use std::sync::Arc;
use std::time::Duration;

use celln_authz::Escaped;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;
use tokio::task::block_in_place;
use tokio::time::sleep;

use crate::database::WatchedDatabase;
use crate::{Service, Watcher};

const CHECK_EVERY: Duration = Duration::from_secs(1);

pub fn start(
    service: &Arc<impl Service>,
    files: &Arc<Watcher>,
    database: Option<WatchedDatabase>,
    registry: &mut Registry,
) {
    let stale = Gauge::default();
    let help = "Above 0 while a bad key, token, certificate, database or quota file leaves the old one in force";
    registry.register("trust_stale", help, stale.clone());

    let mut report = Report { stale: stale.clone(), causes: Vec::new() };
    let files = Arc::clone(files);
    tokio::spawn(async move {
        loop {
            sleep(CHECK_EVERY).await;
            report.update(block_in_place(|| files.refresh()));
        }
    });

    // Trying a new database can take seconds, and a withdrawn key must not wait for that.
    let Some(mut database) = database else { return };
    let mut report = Report { stale, causes: Vec::new() };
    let service = Arc::clone(service);
    tokio::spawn(async move {
        loop {
            sleep(CHECK_EVERY).await;
            let error = database.refresh(&*service).await.err();
            report.update(Vec::from_iter(error.map(|error| format!("{error:#}"))));
        }
    });
}

/// Reads the watched files again in answer to SIGHUP, and logs the result.
pub fn reload(service: &impl Service, files: &Watcher) {
    let mut causes = files.refresh();
    causes.extend(service.reload(causes.is_empty()).err().map(|error| format!("{error:#}")));
    if causes.is_empty() {
        tracing::info!(event = "keys-reloaded");
    } else {
        tracing::error!(event = "keys-kept", cause = %Escaped(&causes.join("; ")));
    }
}

/// The current causes of failed reloads, kept so that each is logged once for as long as it lasts.
struct Report {
    stale: Gauge,
    causes: Vec<String>,
}

impl Report {
    fn update(&mut self, causes: Vec<String>) {
        for cause in causes.iter().filter(|cause| !self.causes.contains(cause)) {
            tracing::error!(event = "cannot-reread", cause = %Escaped(cause));
        }
        self.stale.inc_by(i64::from(!causes.is_empty()) - i64::from(!self.causes.is_empty()));
        self.causes = causes;
    }
}
