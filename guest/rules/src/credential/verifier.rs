//! Verifying, with what an instance remembers between calls.

use super::authentic::Authentic;
use super::keys::KeySets;
use super::recent::Recent;
use super::signatures::Signatures;
use crate::api::{Context, Failure, Permit};

/// All of this is bounded, and changes how long a call takes but never its verdict.
#[derive(Default)]
pub struct Verifier {
    key_sets: KeySets,
    signatures: Signatures,
    recent: Recent,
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
        let authentic =
            Authentic::new(keys, &mut self.signatures, &self.recent, &credential, &decision)?;
        let permit = authentic.permit(context)?;
        // Only after an accept, so that old credentials, which anyone may have, displace nothing.
        self.recent.remember(credential, decision, authentic);
        Ok(permit)
    }
}

#[cfg(test)]
#[path = "verifier_tests.rs"]
mod tests;
