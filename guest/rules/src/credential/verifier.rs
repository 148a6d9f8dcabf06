//! Verifies credentials, using the caches that an instance keeps between calls.

use bumpalo::Bump;

use super::authentic::Authentic;
use super::claims::Claims;
use super::jws::{self, Jws};
use super::keys::KeySets;
use super::recent::CredentialCache;
use super::signatures::Signatures;
use crate::api::{Context, Failure, Permit};

/// A verifier and its caches. Each cache is bounded, and changes how long a call takes but never its verdict.
#[derive(Default)]
pub struct Verifier {
    key_sets: KeySets,
    signatures: Signatures,
    recent: CredentialCache,
    caching_disabled: bool,
}

impl Verifier {
    pub fn verify(
        &mut self,
        keys: &[u8],
        credential: Vec<u8>,
        decision: Vec<u8>,
        context: &Context,
    ) -> Result<Permit, Failure> {
        let keys = self.key_sets.parsed(keys)?;
        if let Some(authentic) = self.recent.find(keys, &credential, &decision) {
            return authentic.permit(context);
        }
        let find_checked = |digest: &str| self.recent.decision(digest, &decision);
        let authentic =
            Authentic::new(keys, &mut self.signatures, find_checked, &credential, &decision)?;
        let permit = authentic.permit(context)?;
        // A credential is cached only after an accept, so that old credentials, which anyone may have, displace
        // nothing.
        if !self.caching_disabled {
            self.recent.remember(credential, decision, authentic);
        }
        Ok(permit)
    }

    pub fn check_signature(&mut self, keys: &[u8], credential: &[u8]) -> Result<String, Failure> {
        let keys = self.key_sets.parsed(keys)?;
        if let Some(claims) = self.recent.claims(keys, credential) {
            return Ok(claims.budget_id.clone());
        }
        jws::check_size(credential)?;
        let arena = Bump::with_capacity(2048);
        let signed = Jws::parse(credential, &arena)?.verify(keys, &mut self.signatures)?;
        Ok(Claims::read(signed.claims())?.budget_id)
    }

    pub fn set_caching(&mut self, enabled: bool) {
        *self = Self { caching_disabled: !enabled, ..Self::default() };
        self.signatures.tables_disabled = !enabled;
    }
}

#[cfg(test)]
#[path = "verifier_tests.rs"]
mod tests;
