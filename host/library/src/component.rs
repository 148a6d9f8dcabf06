//! The loaded component, and the calls that need no more than their arguments.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use sha2::{Digest, Sha256};
use wasmtime::component::types::ComponentItem;

use crate::bindings::exports::celln::authz::rules::{Failure, Guest};
use crate::pool::{Pool, Store};
use crate::{
    Builder, Canonical, Charge, Decision, Dialect, Error, LivePolicy, LoadError,
    MAX_CREDENTIAL_BYTES, MAX_DOCUMENT_BYTES, Operation, Parent, Reservation, Unverified,
};

/// The compiled component and its pool of instances. Load it once: clones share both, and any
/// number of threads may call at once.
#[derive(Clone)]
pub struct Component(Arc<Loaded>, Dialect);

struct Loaded {
    bytes: Cow<'static, [u8]>,
    digest: String,
    pool: Pool,
}

impl Component {
    /// Loads the component that this crate carries.
    pub fn new() -> Result<Self, LoadError> {
        Self::builder().build()
    }

    pub fn builder() -> Builder {
        Builder::new()
    }

    pub(crate) fn from_parts(bytes: Cow<'static, [u8]>, digest: String, pool: Pool) -> Self {
        Self(Arc::new(Loaded { bytes, digest, pool }), Dialect::ContractV1)
    }

    /// The same compiled component and pool, answering under another dialect.
    #[must_use]
    pub fn with_dialect(&self, dialect: Dialect) -> Self {
        Self(Arc::clone(&self.0), dialect)
    }

    pub fn dialect(&self) -> Dialect {
        self.1
    }

    /// `sha256:` and the hex digest of [`Self::bytes`].
    pub fn sha256(&self) -> &str {
        &self.0.digest
    }

    /// The `.wasm` file.
    pub fn bytes(&self) -> &[u8] {
        &self.0.bytes
    }

    /// What the component imports. Loading refuses one that imports anything.
    pub fn imports(&self) -> Vec<String> {
        let compiled = self.0.pool.compiled();
        compiled.component_type().imports(compiled.engine()).map(|(name, _)| name.into()).collect()
    }

    /// The exported functions, each as `interface#function`.
    pub fn exports(&self) -> Vec<String> {
        let compiled = self.0.pool.compiled();
        let mut functions = Vec::new();
        for (interface, export) in compiled.component_type().exports(compiled.engine()) {
            let ComponentItem::ComponentInstance(instance) = export.ty else { continue };
            for (name, export) in instance.exports(compiled.engine()) {
                if matches!(export.ty, ComponentItem::ComponentFunc(_)) {
                    functions.push(format!("{interface}#{name}"));
                }
            }
        }
        functions
    }

    /// The canonical form (RFC 8785) of strict JSON, and its digest.
    pub fn canonicalize(&self, json: impl AsRef<[u8]>) -> Result<Canonical, Error> {
        let json = clip(json.as_ref(), MAX_DOCUMENT_BYTES);
        self.call(json.len(), |rules, store| rules.call_canonicalize(store, json))
    }

    /// The digest that a start or turn decision has for this task or message. A receiver computes
    /// it from the request that it really got.
    pub fn request_digest(
        &self,
        operation: Operation,
        run_uid: &str,
        parent: Option<&Parent>,
        payload: &str,
    ) -> Result<String, Error> {
        let payload = &payload[..payload.ceil_char_boundary(MAX_DOCUMENT_BYTES + 1)];
        self.call(payload.len(), |rules, store| {
            rules.call_request_digest(store, operation.name(), run_uid, parent, payload)
        })
    }

    /// Runs the decision checks. This verifies nothing: anyone can write a decision that passes.
    pub fn check_decision(&self, decision: impl AsRef<[u8]>) -> Result<Decision, Error> {
        let decision = clip(decision.as_ref(), MAX_DOCUMENT_BYTES);
        self.call(decision.len(), |rules, store| rules.call_check_decision(store, decision))
    }

    /// Decodes a credential for a person to read. It checks no signature.
    pub fn inspect(&self, credential: impl AsRef<[u8]>) -> Result<Unverified, Error> {
        let credential = clip(credential.as_ref(), MAX_CREDENTIAL_BYTES);
        self.call(credential.len(), |rules, store| rules.call_inspect(store, credential))
    }

    /// Confirms, just before signing, that a decision's policy, tools and limits still hold.
    pub fn recheck(&self, decision: impl AsRef<[u8]>, live: &LivePolicy) -> Result<(), Error> {
        let decision = clip(decision.as_ref(), MAX_DOCUMENT_BYTES);
        self.call(decision.len(), |rules, store| rules.call_recheck(store, decision, live))
    }

    /// The reservation rule. Read its input and store the charge in one durable transaction,
    /// before the provider hears of the request.
    pub fn reserve(&self, reservation: &Reservation) -> Result<Charge, Error> {
        self.call(0, |rules, store| rules.call_reserve(store, reservation))
    }

    pub(crate) fn call<T>(
        &self,
        work_bytes: usize,
        call: impl FnOnce(&Guest, &mut Store) -> wasmtime::Result<Result<T, Failure>>,
    ) -> Result<T, Error> {
        Ok(self.pool().call(work_bytes, call)??)
    }

    pub(crate) fn pool(&self) -> &Pool {
        &self.0.pool
    }
}

impl fmt::Debug for Component {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_tuple("Component").field(&self.sha256()).finish()
    }
}

/// `sha256:` and the hex digest of these very bytes. For JSON, see [`Component::canonicalize`].
pub fn sha256(bytes: impl AsRef<[u8]>) -> String {
    format!("sha256:{}", hex::encode(Sha256::digest(bytes)))
}

/// One byte past the limit is enough for the component to refuse the size.
pub(crate) fn clip(document: &[u8], limit: usize) -> &[u8] {
    document.get(..=limit).unwrap_or(document)
}
