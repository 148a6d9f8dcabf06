//! Caches authentic credentials, so that a repeated one needs neither a signature check nor a parse.
//!
//! An entry holds only what follows from its exact bytes and its key. Each credential has one entry, which is never
//! replaced. A credential can be sent with endless variations of white space in its decision, and those variations must
//! not push other entries out.

use std::collections::{BTreeMap, VecDeque};

use super::authentic::Authentic;
use super::claims::Claims;
use super::keys::KeySet;
use crate::api::Decision;
use crate::compare::same_bytes;

const MAX_ENTRIES: usize = 1024;
/// The most bytes that a cached credential and its decision may have. Only a padded decision is larger.
const MAX_ENTRY_BYTES: usize = 32 << 10;

#[derive(Default)]
pub struct CredentialCache {
    entries: BTreeMap<u64, Box<CachedCredential>>,
    /// The latest entry for each decision. A decision usually comes with a second credential, which can then reuse it.
    by_decision: BTreeMap<u64, u64>,
    /// The keys of `entries`, oldest first.
    order: VecDeque<u64>,
}

struct CachedCredential {
    credential: Vec<u8>,
    decision: Vec<u8>,
    authentic: Authentic,
}

impl CredentialCache {
    pub fn find(&self, keys: &KeySet, credential: &[u8], decision: &[u8]) -> Option<&Authentic> {
        let entry = self.entry(keys, credential)?;
        same_bytes(&entry.decision, decision).then_some(&entry.authentic)
    }

    pub fn claims(&self, keys: &KeySet, credential: &[u8]) -> Option<&Claims> {
        self.entry(keys, credential).map(|entry| entry.authentic.claims())
    }

    fn entry(&self, keys: &KeySet, credential: &[u8]) -> Option<&CachedCredential> {
        let entry = self.entries.get(&cache_key(credential)?)?;
        let signer = &entry.authentic;
        let is_trusted = keys
            .get(signer.kid())
            .is_some_and(|trusted| same_bytes(trusted.as_bytes(), signer.key()));
        (is_trusted && same_bytes(&entry.credential, credential)).then_some(entry)
    }

    /// Returns the checked decision if exactly this text is cached. `digest` only says where to look, and is not
    /// trusted.
    pub fn decision(&self, digest: &str, text: &[u8]) -> Option<&Decision> {
        let entry = self.entries.get(self.by_decision.get(&cache_key(digest.as_bytes())?)?)?;
        same_bytes(&entry.decision, text).then_some(entry.authentic.decision())
    }

    pub fn remember(&mut self, credential: Vec<u8>, decision: Vec<u8>, authentic: Authentic) {
        let (Some(own), Some(digest)) = (cache_key(&credential), authentic.decision_cache_key())
        else {
            return;
        };
        if credential.len() + decision.len() > MAX_ENTRY_BYTES || self.entries.contains_key(&own) {
            return;
        }
        if self.order.len() == MAX_ENTRIES {
            self.forget_oldest();
        }
        self.order.push_back(own);
        self.by_decision.insert(digest, own);
        self.entries.insert(own, Box::new(CachedCredential { credential, decision, authentic }));
    }

    fn forget_oldest(&mut self) -> Option<()> {
        let oldest = self.order.pop_front()?;
        let digest = self.entries.remove(&oldest)?.authentic.decision_cache_key()?;
        if self.by_decision.get(&digest) == Some(&oldest) {
            self.by_decision.remove(&digest);
        }
        Some(())
    }

    #[cfg(test)]
    pub fn len(&self) -> usize {
        self.entries.len()
    }
}

impl Authentic {
    fn decision_cache_key(&self) -> Option<u64> {
        cache_key(self.decision().digest.as_bytes())
    }
}

/// Returns a cache key that is made of eight characters of a digest or of a credential's signature. A caller without
/// the signing key cannot choose the characters under which an entry is stored.
fn cache_key(text: &[u8]) -> Option<u64> {
    text.last_chunk::<32>()?.first_chunk().copied().map(u64::from_le_bytes)
}
