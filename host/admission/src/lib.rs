//! Celln admission as a library: it verifies each operation, records it durably, and hands it to an
//! [`Executor`] at most once. It can also stand in front of an unmodified [`Celln`], and forward
//! each operation there. `serve admission` is this behind HTTP.
//!
//! Let every call run to its end, even if its caller has gone: a start that is dropped after its
//! commit is never handed off. Call [`Admission::sweep`] at start-up and then every half minute.

mod access;
mod claim;
#[cfg(feature = "service")]
mod endpoints;
mod error;
mod front;
mod prepare;
mod progress;
mod retention;
mod rows;
#[cfg(feature = "service")]
mod service;
#[cfg(feature = "service")]
mod settings;
mod start;
mod status;
mod sweep;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::Duration;

use celln_authz::{Ceiling, Component, Decision, Verifier, sha256};
pub use celln_authz_executor as executor;
use celln_authz_executor::{Description, Executor, is_hash};
pub use celln_authz_store::Location;
use celln_authz_store::{RowRequest, Store};
use quick_cache::sync::Cache;
use serde_json::{Value, json};

pub use access::Access;
pub use error::{Error, ErrorKind};
pub use front::Celln;
pub use prepare::Enrolled;
pub use retention::{Erased, erase_run};
use rows::{MaterialRow, OperationRow, Rows};
#[cfg(feature = "service")]
pub use service::{check_executor, serve};
#[cfg(feature = "service")]
pub use settings::Settings;
pub use start::{Start, Started};
pub use status::{Phase, Status};

/// The controller waits 15 seconds for an answer.
const EXECUTOR_PATIENCE: Duration = Duration::from_secs(5);

const MAX_ID_BYTES: usize = 256;
const DEFAULT_MAX_PREPARED: u32 = 4096;
const DEFAULT_RETENTION_SECONDS: u32 = 86_400;

pub struct Options {
    pub cluster_id: String,
    /// Those that differ from the defaults.
    pub ceilings: Vec<Ceiling>,
    /// Of operations that are prepared, not started, and still inside their window.
    pub max_prepared: usize,
    /// How long payload, persona and output are kept once an operation is over.
    pub retention_seconds: i64,
}

impl Options {
    pub fn new(cluster_id: impl Into<String>) -> Self {
        Self {
            cluster_id: cluster_id.into(),
            ceilings: Vec::new(),
            max_prepared: DEFAULT_MAX_PREPARED as usize,
            retention_seconds: DEFAULT_RETENTION_SECONDS.into(),
        }
    }
}

/// What one call is judged by, and what it was found to be about.
pub struct Call<'a> {
    pub verifier: &'a Verifier,
    pub now: i64,
    /// Set once a permit has held, for the caller's log.
    pub verified: Option<Decision>,
}

/// What runs the work.
pub enum Backend<E> {
    Executor(E),
    Celln(Celln),
}

pub struct Admission<E> {
    component: Component,
    store: Store<Rows>,
    backend: Backend<E>,
    options: Options,
    preparing: AtomicUsize,
    /// Whether the store's log may still hold erased text. An earlier process may have left some there.
    must_purge: AtomicBool,
    /// By hash, of those that have passed the closure check. They are judged again at every start.
    descriptors: Cache<String, Arc<str>>,
}

impl<E: Executor> Admission<E> {
    /// Every process that admits for one executor must share one journal: two would each admit the
    /// same permit.
    pub fn open(
        journal: Location,
        component: Component,
        executor: E,
        options: Options,
    ) -> anyhow::Result<Self> {
        Self::with_backend(journal, component, Backend::Executor(executor), options)
    }

    /// Like [`Self::open`]. A journal serves one back end for all its life.
    pub fn with_backend(
        journal: Location,
        component: Component,
        backend: Backend<E>,
        options: Options,
    ) -> anyhow::Result<Self> {
        Ok(Self {
            component,
            store: Store::open(journal)?,
            backend,
            options,
            preparing: AtomicUsize::new(0),
            must_purge: AtomicBool::new(true),
            descriptors: Cache::new(128),
        })
    }

    /// Whether the journal takes writes. Fences and recorded results need no executor.
    pub async fn ping(&self) -> Result<(), Error> {
        Ok(self.store.ping().await?)
    }

    /// Moves the journal to another PostgreSQL URL, such as one with a new password.
    ///
    /// # Errors
    /// The journal is not there or takes no writes there. The old URL is then still in use.
    pub async fn reconnect(&self, journal: Location) -> anyhow::Result<()> {
        self.store.reconnect(journal).await
    }

    /// The body of `GET /v1/capabilities`.
    pub async fn capabilities(&self) -> Result<Value, Error> {
        if let Backend::Celln(celln) = &self.backend {
            return celln.relay_capabilities().await;
        }
        let contracts = self.describe().await?.contracts;
        let has = |name: &str| contracts.iter().any(|contract| contract == name);
        let [v1, v2, https] =
            ["celln.scoped-artifacts/v1", "celln.scoped-artifacts/v2", "celln.scoped-https/v1"];
        let artifacts = [(has(v1) || has(v2)).then_some(v1), has(v2).then_some(v2)];
        Ok(json!({
            "apiVersion": "celln.dev/capabilities-v1alpha1",
            "preflightOnly": true,
            "scopedArtifactContracts": Vec::from_iter(artifacts.into_iter().flatten()),
            "scopedHttpsContracts": Vec::from_iter(has(https).then_some(https)),
        }))
    }

    pub async fn describe(&self) -> Result<Description, Error> {
        let description = ask(self.executor()?.describe()).await?;
        if is_hash("sha256:", &description.owner) {
            Ok(description)
        } else {
            Err(Error::no_executor("its owner is no `sha256:` value"))
        }
    }

    fn executor(&self) -> Result<&E, Error> {
        match &self.backend {
            Backend::Executor(executor) => Ok(executor),
            Backend::Celln(_) => Err(Error::no_executor("this admission stands in front of Celln")),
        }
    }

    /// For an ID that the journal names, which must be there.
    async fn recorded(&self, id: &str) -> Result<(OperationRow, MaterialRow), Error> {
        self.prepared(id)
            .await
            .map_err(|error| if error.is_outage() { error } else { Error::corrupt(id) })
    }

    async fn prepared(&self, id: &str) -> Result<(OperationRow, MaterialRow), Error> {
        let key = vec![id.to_owned()];
        let wanted =
            RowRequest::default().row::<OperationRow>(key.clone()).row::<MaterialRow>(key.clone());
        let read = move |rows: &mut Rows| {
            Ok::<_, Error>((rows.operations.get(&key).cloned(), rows.materials.get(&key).cloned()))
        };
        let found = if id.len() <= MAX_ID_BYTES && !id.contains('\0') {
            self.store.transact(wanted, read).await?
        } else {
            (None, None)
        };
        let is_whole = |operation: &OperationRow, material: &MaterialRow| {
            sha256(&material.decision) == operation.decision_digest
                && material.body.iter().all(|body| sha256(body) == operation.body_digest)
        };
        match found {
            (None, None) => Err(Error::unknown()),
            (Some(operation), Some(material)) if is_whole(&operation, &material) => {
                Ok((operation, material))
            }
            _ => Err(Error::corrupt(id)),
        }
    }
}

async fn ask<T>(question: impl Future<Output = anyhow::Result<T>>) -> Result<T, Error> {
    let answer = tokio::time::timeout(EXECUTOR_PATIENCE, question)
        .await
        .map_err(|_| Error::no_executor("it did not answer in time"))?;
    answer.map_err(|cause| match cause.downcast_ref::<executor::WrongToken>() {
        Some(wrong) => Error::outage(&wrong.to_string(), "it answered 401"),
        None => Error::no_executor(cause),
    })
}
