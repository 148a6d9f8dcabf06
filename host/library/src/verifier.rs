//! Verifies credentials against a set of trusted keys.

use std::sync::Arc;

use arc_swap::ArcSwap;

use crate::component::clip;
use crate::{
    Component, Context, Error, MAX_CREDENTIAL_BYTES, MAX_DOCUMENT_BYTES, MAX_KEY_SET_BYTES, Permit,
    PublicKey,
};

/// A component together with the keys that it trusts. Clones share the keys, so one reload reaches all of them.
#[derive(Clone, Debug)]
pub struct Verifier {
    component: Component,
    jwks: Arc<ArcSwap<Vec<u8>>>,
}

impl Component {
    /// Returns a verifier that trusts the keys of this public key set (JWKS), and no others.
    ///
    /// # Errors
    /// Returns the same errors as [`Self::check_keys`].
    pub fn verifier(&self, jwks: impl AsRef<[u8]>) -> Result<Verifier, Error> {
        self.check_keys(&jwks)?;
        Ok(Verifier {
            component: self.clone(),
            jwks: Arc::new(ArcSwap::from_pointee(jwks.as_ref().into())),
        })
    }

    /// Checks a public key set (JWKS), and returns its keys.
    ///
    /// # Errors
    /// - [`Error::Refused`]: the set is over [`MAX_KEY_SET_BYTES`], or is not strict JSON with 1 to 64 Ed25519 public
    ///   keys that each have their own `kid`.
    /// - [`Error::Fault`]: the host could not finish the call.
    pub fn check_keys(&self, jwks: impl AsRef<[u8]>) -> Result<Vec<PublicKey>, Error> {
        let jwks = clip(jwks.as_ref(), MAX_KEY_SET_BYTES);
        self.call(jwks.len(), |rules, store| rules.call_check_keys(store, jwks))
    }
}

impl Verifier {
    /// Verifies a credential and the JSON text of the decision that came with it, and returns what they permit.
    ///
    /// # Errors
    /// - [`Error::Refused`]: the credential or the decision is malformed, no trusted key signed them, or they are not
    ///   valid for the time, operation, cluster or run in `context`.
    /// - [`Error::Recovered`]: the credential is valid, but `context` says that this start or turn was admitted
    ///   before. Return the earlier result and run nothing.
    /// - [`Error::Fault`]: the host could not finish the call.
    pub fn verify(
        &self,
        credential: impl AsRef<[u8]>,
        decision: impl AsRef<[u8]>,
        context: &Context,
    ) -> Result<Permit, Error> {
        let credential = clip(credential.as_ref(), MAX_CREDENTIAL_BYTES);
        let decision = clip(decision.as_ref(), MAX_DOCUMENT_BYTES);
        let jwks = self.jwks.load();
        self.component.call(jwks.len() + credential.len() + decision.len(), |rules, store| {
            rules.call_verify(store, &jwks, credential, decision, context)
        })
    }

    /// Checks only that a trusted key signed the credential, and returns the budget ID that it names.
    ///
    /// This grants nothing. It lets a service turn away an unknown caller before it reads a large body.
    ///
    /// # Errors
    /// - [`Error::Refused`]: the credential is too large or malformed, or no trusted key signed it.
    /// - [`Error::Fault`]: the host could not finish the call.
    pub fn check_signature(&self, credential: impl AsRef<[u8]>) -> Result<String, Error> {
        let credential = clip(credential.as_ref(), MAX_CREDENTIAL_BYTES);
        let jwks = self.jwks.load();
        self.component.call(jwks.len() + credential.len(), |rules, store| {
            rules.call_check_signature(store, &jwks, credential)
        })
    }

    /// Replaces the trusted keys for every call that starts after this one returns.
    ///
    /// To rotate keys, keep the old key in the set until 5 seconds after its last credential expires.
    ///
    /// # Errors
    /// Returns the same errors as [`Component::check_keys`]. The old keys then stay in force.
    pub fn reload(&self, jwks: impl AsRef<[u8]>) -> Result<(), Error> {
        self.component.check_keys(&jwks)?;
        self.jwks.store(Arc::new(jwks.as_ref().into()));
        Ok(())
    }

    /// Returns the component that this verifier calls.
    pub fn component(&self) -> &Component {
        &self.component
    }
}
