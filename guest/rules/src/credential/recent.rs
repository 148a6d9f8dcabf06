//! Credentials that were authentic, so that a repeat needs neither a signature check nor a parse.
//!
//! An entry holds only what its exact bytes and its key decide. Each credential has one, which
//! nothing replaces: it can be sent with its decision spaced in endless ways, and those must not
//! push other entries out.

use std::collections::{BTreeMap, VecDeque};

use super::authentic::Authentic;
use super::claims::Claims;
use super::keys::KeySet;
use crate::api::Decision;
use crate::compare::same_bytes;

const MAX_ENTRIES: usize = 1024;
/// Above any decision that is not padded out.
const MAX_ENTRY_BYTES: usize = 32 << 10;

#[derive(Default)]
pub struct Recent {
    entries: BTreeMap<u64, Box<Entry>>,
    /// The entry that last brought each decision, which usually comes with a second credential.
    by_decision: BTreeMap<u64, u64>,
    /// Oldest first.
    order: VecDeque<u64>,
}

struct Entry {
    credential: Vec<u8>,
    decision: Vec<u8>,
    authentic: Authentic,
}

impl Recent {
    pub fn find(&self, keys: &KeySet, credential: &[u8], decision: &[u8]) -> Option<&Authentic> {
        let entry = self.entry(keys, credential)?;
        same_bytes(&entry.decision, decision).then_some(&entry.authentic)
    }

    pub fn claims(&self, keys: &KeySet, credential: &[u8]) -> Option<&Claims> {
        self.entry(keys, credential).map(|entry| entry.authentic.claims())
    }

    fn entry(&self, keys: &KeySet, credential: &[u8]) -> Option<&Entry> {
        let entry = self.entries.get(&slot(credential)?)?;
        let signer = &entry.authentic;
        let is_trusted = keys
            .get(signer.kid())
            .is_some_and(|trusted| same_bytes(trusted.as_bytes(), signer.key()));
        (is_trusted && same_bytes(&entry.credential, credential)).then_some(entry)
    }

    /// `digest` only says where to look: the text must be the same.
    pub fn decision(&self, digest: &str, text: &[u8]) -> Option<&Decision> {
        let entry = self.entries.get(self.by_decision.get(&slot(digest.as_bytes())?)?)?;
        same_bytes(&entry.decision, text).then_some(entry.authentic.decision())
    }

    pub fn remember(&mut self, credential: Vec<u8>, decision: Vec<u8>, authentic: Authentic) {
        let (Some(own), Some(digest)) = (slot(&credential), authentic.decision_slot()) else {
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
        self.entries.insert(own, Box::new(Entry { credential, decision, authentic }));
    }

    fn forget_oldest(&mut self) -> Option<()> {
        let oldest = self.order.pop_front()?;
        let digest = self.entries.remove(&oldest)?.authentic.decision_slot()?;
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
    fn decision_slot(&self) -> Option<u64> {
        slot(self.decision().digest.as_bytes())
    }
}

/// Eight characters of a digest or of a credential's signature, which a stranger cannot choose.
fn slot(text: &[u8]) -> Option<u64> {
    text.last_chunk::<32>()?.first_chunk().copied().map(u64::from_le_bytes)
}
