//! Credentials that were authentic, so that a repeat needs neither a signature check nor a parse.
//!
//! An entry holds only what its exact bytes and its key decide. Each credential has one, which
//! nothing replaces: it can be sent with its decision spaced in endless ways, and those must not
//! push other entries out.

use std::collections::{BTreeMap, VecDeque};

use super::authentic::Authentic;
use super::keys::KeySet;

const MAX_ENTRIES: usize = 1024;
/// Above any decision that is not padded out.
const MAX_ENTRY_BYTES: usize = 32 << 10;

#[derive(Default)]
pub struct Recent {
    entries: BTreeMap<u64, Box<Entry>>,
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
        let entry = self.entries.get(&slot(credential)?)?;
        let Authentic { kid, key, .. } = &entry.authentic;
        let is_trusted = keys.get(kid).is_some_and(|trusted| trusted.as_bytes() == key);
        (is_trusted && same(&entry.credential, credential) && same(&entry.decision, decision))
            .then_some(&entry.authentic)
    }

    pub fn remember(&mut self, credential: Vec<u8>, decision: Vec<u8>, authentic: Authentic) {
        let Some(slot) = slot(&credential) else { return };
        if credential.len() + decision.len() > MAX_ENTRY_BYTES || self.entries.contains_key(&slot) {
            return;
        }
        if self.order.len() == MAX_ENTRIES {
            self.order.pop_front().and_then(|oldest| self.entries.remove(&oldest));
        }
        self.order.push_back(slot);
        self.entries.insert(slot, Box::new(Entry { credential, decision, authentic }));
    }

    #[cfg(test)]
    pub fn len(&self) -> usize {
        self.entries.len()
    }
}

/// Eight characters from the middle of the signature, which only the signer chooses.
fn slot(credential: &[u8]) -> Option<u64> {
    credential.last_chunk::<32>()?.first_chunk().copied().map(u64::from_le_bytes)
}

/// WebAssembly has no `memcmp` of its own, and the one that `==` calls goes a byte at a time. This
/// compiles to vector instructions, and takes as long wherever a credential differs.
pub fn same(left: &[u8], right: &[u8]) -> bool {
    left.len() == right.len()
        && left.iter().zip(right).fold(0, |differences, (left, right)| differences | (left ^ right))
            == 0
}
