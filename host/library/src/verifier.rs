//! Verifying credentials under a set of trusted keys.

use std::sync::Arc;

use arc_swap::ArcSwap;

use crate::component::clip;
use crate::{
    Component, Context, Error, MAX_CREDENTIAL_BYTES, MAX_DOCUMENT_BYTES, MAX_KEY_SET_BYTES, Permit,
    PublicKey,
};

/// A component and the keys that it trusts. Clones share the keys, so one reload reaches all.
#[derive(Clone, Debug)]
pub struct Verifier {
    component: Component,
    jwks: Arc<ArcSwap<Vec<u8>>>,
}

impl Component {
    /// A verifier that trusts the keys of this public key set (JWKS), and no others.
    pub fn verifier(&self, jwks: impl AsRef<[u8]>) -> Result<Verifier, Error> {
        self.check_keys(&jwks)?;
        Ok(Verifier {
            component: self.clone(),
            jwks: Arc::new(ArcSwap::from_pointee(jwks.as_ref().into())),
        })
    }

    /// The keys of a public key set, if it is well formed.
    pub fn check_keys(&self, jwks: impl AsRef<[u8]>) -> Result<Vec<PublicKey>, Error> {
        let jwks = clip(jwks.as_ref(), MAX_KEY_SET_BYTES);
        self.call(jwks.len(), |rules, store| rules.call_check_keys(store, jwks))
    }
}

impl Verifier {
    /// Verifies a credential and the JSON text of the decision that came with it.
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

    /// Checks only that a trusted key signed the credential, and returns the budget ID that it names. This
    /// grants nothing: it lets a service turn a stranger away before it reads a large body.
    pub fn check_signature(&self, credential: impl AsRef<[u8]>) -> Result<String, Error> {
        let (credential, jwks) =
            (clip(credential.as_ref(), MAX_CREDENTIAL_BYTES), self.jwks.load());
        self.component.call(jwks.len() + credential.len(), |rules, store| {
            rules.call_check_signature(store, &jwks, credential)
        })
    }

    /// Replaces the trusted keys for every call that starts after it returns. A bad set is refused,
    /// and the old keys stay in force.
    ///
    /// To rotate, keep the old key in the set until 5 seconds after its last credential expires.
    pub fn reload(&self, jwks: impl AsRef<[u8]>) -> Result<(), Error> {
        self.component.check_keys(&jwks)?;
        self.jwks.store(Arc::new(jwks.as_ref().into()));
        Ok(())
    }

    pub fn component(&self) -> &Component {
        &self.component
    }
}
