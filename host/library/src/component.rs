//! The loaded component, and its general calls, which belong to no one service.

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

/// The compiled component and its pool of instances.
///
/// Load it once, at start-up. Clones are cheap and share the pool, and any number of threads may call it at once.
#[derive(Clone)]
pub struct Component(Arc<Loaded>, Dialect);

struct Loaded {
    bytes: Cow<'static, [u8]>,
    digest: String,
    pool: Pool,
}

impl Component {
    /// Loads the component that is bundled with this crate, with the default settings.
    ///
    /// # Errors
    /// Returns [`LoadError::Invalid`] if wasmtime cannot compile or start the component on this machine.
    pub fn new() -> Result<Self, LoadError> {
        Self::builder().build()
    }

    /// Returns a builder, with which to pin a digest, cache compiled code or lower the limits.
    pub fn builder() -> Builder {
        Builder::new()
    }

    pub(crate) fn from_parts(bytes: Cow<'static, [u8]>, digest: String, pool: Pool) -> Self {
        Self(Arc::new(Loaded { bytes, digest, pool }), Dialect::ContractV1)
    }

    /// Returns a handle that shares this component and its pool, but answers under another dialect.
    #[must_use]
    pub fn with_dialect(&self, dialect: Dialect) -> Self {
        Self(Arc::clone(&self.0), dialect)
    }

    /// Returns the dialect under which this handle resolves runs and admits work.
    pub fn dialect(&self) -> Dialect {
        self.1
    }

    /// Returns the digest of [`Self::bytes`], as `sha256:` and 64 hex digits.
    pub fn sha256(&self) -> &str {
        &self.0.digest
    }

    /// Returns the content of the `.wasm` file that was loaded.
    pub fn bytes(&self) -> &[u8] {
        &self.0.bytes
    }

    /// Lists what the component imports. The list is always empty, because a component with imports is never loaded.
    pub fn imports(&self) -> Vec<String> {
        let compiled = self.0.pool.compiled();
        compiled.component_type().imports(compiled.engine()).map(|(name, _)| name.into()).collect()
    }

    /// Lists the exported functions, each as `interface#function`.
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

    /// Returns the canonical form (RFC 8785) of a JSON document, and the digest of that form.
    ///
    /// # Errors
    /// - [`Error::Refused`]: the document is over [`MAX_DOCUMENT_BYTES`], or is not strict JSON. Strict JSON has no
    ///   repeated name, fraction, exponent or integer past 2^53 - 1.
    /// - [`Error::Fault`]: the host could not finish the call.
    pub fn canonicalize(&self, json: impl AsRef<[u8]>) -> Result<Canonical, Error> {
        let json = clip(json.as_ref(), MAX_DOCUMENT_BYTES);
        self.call(json.len(), |rules, store| rules.call_canonicalize(store, json))
    }

    /// Computes the digest that binds a start or turn decision to `payload`, which is its task or message. A receiver
    /// must compute it from the request that it really received.
    ///
    /// # Errors
    /// - [`Error::Mistake`]: the operation is not a start or a turn, or the request would be over
    ///   [`MAX_DOCUMENT_BYTES`].
    /// - [`Error::Fault`]: the host could not finish the call.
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

    /// Checks that a decision is well formed and consistent, and returns its main fields.
    ///
    /// This proves nothing about where the decision came from: anyone can write one that passes. Use
    /// [`Verifier::verify`](crate::Verifier::verify) for that.
    ///
    /// # Errors
    /// - [`Error::Refused`]: the decision is too large, malformed, of an unsupported version, or inconsistent.
    /// - [`Error::Fault`]: the host could not finish the call.
    pub fn check_decision(&self, decision: impl AsRef<[u8]>) -> Result<Decision, Error> {
        let decision = clip(decision.as_ref(), MAX_DOCUMENT_BYTES);
        self.call(decision.len(), |rules, store| rules.call_check_decision(store, decision))
    }

    /// Decodes a credential for a person to read. The signature is not checked, so trust nothing in the result.
    ///
    /// # Errors
    /// - [`Error::Refused`]: the credential is over [`MAX_CREDENTIAL_BYTES`], or is not a compact JWS that holds
    ///   strict JSON.
    /// - [`Error::Fault`]: the host could not finish the call.
    pub fn inspect(&self, credential: impl AsRef<[u8]>) -> Result<Unverified, Error> {
        let credential = clip(credential.as_ref(), MAX_CREDENTIAL_BYTES);
        self.call(credential.len(), |rules, store| rules.call_inspect(store, credential))
    }

    /// Checks that a decision's policies, tools and limits still hold. Call it just before signing.
    ///
    /// # Errors
    /// - [`Error::Refused`]: the decision is invalid, its policies were withdrawn or changed, its tools were replaced
    ///   or reordered, or a live limit is lower than the decision's.
    /// - [`Error::Mistake`]: a list in `live` has more than 1024 items.
    /// - [`Error::Fault`]: the host could not finish the call.
    pub fn recheck(&self, decision: impl AsRef<[u8]>, live: &LivePolicy) -> Result<(), Error> {
        let decision = clip(decision.as_ref(), MAX_DOCUMENT_BYTES);
        self.call(decision.len(), |rules, store| rules.call_recheck(store, decision, live))
    }

    /// Charges one model request to the budgets of its run and its turn, and returns their new totals.
    ///
    /// Read the inputs and store the charge in one durable transaction, before the request is sent to the provider.
    ///
    /// # Errors
    /// - [`Error::Refused`]: a budget has no room for the request, or its ID was already used for other content.
    /// - [`Error::Recovered`]: the same request was charged before, so it must not be sent again.
    /// - [`Error::Mistake`]: the number of output tokens is negative.
    /// - [`Error::Fault`]: the host could not finish the call.
    pub fn reserve(&self, reservation: &Reservation) -> Result<Charge, Error> {
        self.call(0, |rules, store| rules.call_reserve(store, reservation))
    }

    /// Calls one export on a pooled instance. `work_bytes` is the size of the input, and decides the call's fuel.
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

/// Returns the digest of exactly these bytes, as `sha256:` and 64 hex digits. To get a digest of JSON that does not
/// depend on its formatting, use [`Component::canonicalize`].
pub fn sha256(bytes: impl AsRef<[u8]>) -> String {
    format!("sha256:{}", hex::encode(Sha256::digest(bytes)))
}

/// Cuts a document to one byte past its limit, which is all that the component needs to refuse it for its size.
pub(crate) fn clip(document: &[u8], limit: usize) -> &[u8] {
    document.get(..=limit).unwrap_or(document)
}
