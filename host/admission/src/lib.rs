//! Celln admission as a library: it verifies each operation, records it durably, and hands it to an
//! [`Executor`] at most once. It can also stand in front of an unmodified [`Celln`], and forward
//! each operation there. `serve admission` serves this library over HTTP.
//!
//! Let every call run to its end, even if its caller has gone: a start that is dropped after its
//! commit is never handed off. Call [`Admission::sweep`] at start-up and then every half minute.

#![deny(clippy::expect_used, clippy::indexing_slicing, clippy::panic, clippy::unwrap_used)]
#![deny(missing_docs, clippy::missing_errors_doc)]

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
use rows::{MaterialRow, OperationId, OperationRow, Rows};
#[cfg(feature = "service")]
pub use service::{check_executor, serve};
#[cfg(feature = "service")]
pub use settings::Settings;
pub use start::{Start, Started};
pub use status::{Phase, Status};

/// How long one call to the executor may take. The controller waits only 15 seconds for admission's answer.
const EXECUTOR_TIMEOUT: Duration = Duration::from_secs(5);

const MAX_ID_BYTES: usize = 256;
const DEFAULT_MAX_PREPARED: u32 = 4096;
const DEFAULT_RETENTION_SECONDS: u32 = 86_400;

/// The settings of an [`Admission`].
pub struct Options {
    /// The cluster that every decision must name.
    pub cluster_id: String,
    /// The host's ceilings that differ from the defaults.
    pub ceilings: Vec<Ceiling>,
    /// The most operations that may be prepared, not yet started, and still inside their admission window.
    pub max_prepared: usize,
    /// How long payload, persona and output are kept once an operation is over.
    pub retention_seconds: i64,
}

impl Options {
    /// Returns the default options for a cluster.
    pub fn new(cluster_id: impl Into<String>) -> Self {
        Self {
            cluster_id: cluster_id.into(),
            ceilings: Vec::new(),
            max_prepared: DEFAULT_MAX_PREPARED as usize,
            retention_seconds: DEFAULT_RETENTION_SECONDS.into(),
        }
    }
}

/// The keys and the time by which one call is judged, and the decision that it turned out to be about.
pub struct Call<'a> {
    /// The verifier that holds the trusted keys.
    pub verifier: &'a Verifier,
    /// The time of the call, in Unix seconds.
    pub now: i64,
    /// The call's decision, for the caller's log. Admission sets it once a permit has been verified.
    pub verified: Option<Decision>,
}

/// The system that runs the admitted work.
pub enum Backend<E> {
    /// An executor, to which admission hands each operation.
    Executor(E),
    /// An unmodified Celln, to which admission forwards each call.
    Celln(Celln),
}

/// A journal and the back end whose work it admits. All callers in a process can share one.
pub struct Admission<E> {
    component: Component,
    store: Store<Rows>,
    backend: Backend<E>,
    options: Options,
    /// How many prepare calls of this process hold a slot but have not stored their operation yet.
    preparing: AtomicUsize,
    /// Whether the store's log may still hold erased text. An earlier process may have left some there.
    must_purge: AtomicBool,
    /// The descriptors that have passed the closure check, by their hash. Every start checks its descriptor again.
    descriptors: Cache<String, Arc<str>>,
}

impl<E: Executor> Admission<E> {
    /// Opens the journal for an executor. Every process that admits for one executor must share one journal, because
    /// two journals would each admit the same permit.
    ///
    /// # Errors
    /// The journal cannot be opened, created or migrated, or a newer version wrote it.
    pub fn open(
        journal: Location,
        component: Component,
        executor: E,
        options: Options,
    ) -> anyhow::Result<Self> {
        Self::with_backend(journal, component, Backend::Executor(executor), options)
    }

    /// Opens the journal as [`Self::open`] does, for either back end. A journal must keep one back end for all its
    /// life.
    ///
    /// # Errors
    /// The journal cannot be opened, created or migrated, or a newer version wrote it.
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

    /// Checks that the journal takes writes. It does not ask the executor, because fences and recorded results need
    /// none.
    ///
    /// # Errors
    /// The journal cannot be reached or takes no writes.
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

    /// Returns the body of `GET /v1/capabilities`.
    ///
    /// # Errors
    /// The back end gives no usable answer, or Celln refuses the call.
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

    /// Asks the executor for its owner and its brokers.
    ///
    /// # Errors
    /// The executor does not answer in time, its owner is malformed, or the back end is Celln.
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

    /// Reads an operation that the journal itself names. If the operation is missing, the journal is corrupt.
    async fn recorded(&self, id: &OperationId) -> Result<(OperationRow, MaterialRow), Error> {
        self.prepared(id)
            .await
            .map_err(|error| if error.is_outage() { error } else { Error::corrupt(id) })
    }

    /// Reads an operation and its material, and checks the material against the stored digests.
    async fn prepared(&self, id: &OperationId) -> Result<(OperationRow, MaterialRow), Error> {
        let key = id.key();
        let request =
            RowRequest::default().row::<OperationRow>(key.clone()).row::<MaterialRow>(key.clone());
        let read = move |rows: &mut Rows| {
            Ok::<_, Error>((rows.operations.get(&key).cloned(), rows.materials.get(&key).cloned()))
        };
        let found = if id.as_str().len() <= MAX_ID_BYTES && !id.as_str().contains('\0') {
            self.store.transact(request, read).await?
        } else {
            (None, None)
        };
        let is_intact = |operation: &OperationRow, material: &MaterialRow| {
            sha256(&material.decision) == operation.decision_digest
                && material.body.iter().all(|body| sha256(body) == operation.body_digest)
        };
        match found {
            (None, None) => Err(Error::unknown()),
            (Some(operation), Some(material)) if is_intact(&operation, &material) => {
                Ok((operation, material))
            }
            _ => Err(Error::corrupt(id)),
        }
    }
}

/// Waits a limited time for a call to the executor, and reports any error as an outage.
async fn ask<T>(question: impl Future<Output = anyhow::Result<T>>) -> Result<T, Error> {
    let answer = tokio::time::timeout(EXECUTOR_TIMEOUT, question)
        .await
        .map_err(|_| Error::no_executor("it did not answer in time"))?;
    answer.map_err(|cause| match cause.downcast_ref::<executor::WrongToken>() {
        Some(wrong) => Error::outage(&wrong.to_string(), "it answered 401"),
        None => Error::no_executor(cause),
    })
}
