//! Checks signatures, and decides which keys get a precomputed table that makes the check faster.
//!
//! Only valid signatures are counted, and a key that is still trusted never loses its table. A caller without a signed
//! credential can therefore neither cause a table to be built nor evict one.

use std::cell::OnceCell;
use std::collections::BTreeMap;

use ed25519_dalek::{Signature, VerifyingKey};

use super::keys::KeySet;
use super::table::{Curve, KeyTable};

const MAX_TABLES: usize = 4;
/// The number of valid signatures after which a key gets a table. A key that is rarely used is not worth the
/// milliseconds that a table takes to build.
pub const SIGNATURES_FOR_A_TABLE: u32 = 32;
/// The number of keys at which all counts start again. It is far above the number of keys that an instance holds.
const MAX_COUNTED_KEYS: usize = 1024;

#[derive(Default)]
pub struct Signatures {
    pub tables_disabled: bool,
    curve: OnceCell<Curve>,
    tables: Vec<(VerifyingKey, KeyTable)>,
    accepted: BTreeMap<[u8; 32], u32>,
}

impl Signatures {
    /// Returns whether `signature` is valid for `message` under `key`, which must be one of the keys in `trusted`.
    pub fn holds(
        &mut self,
        key: &VerifyingKey,
        trusted: &KeySet,
        message: &[u8],
        signature: &[u8],
    ) -> bool {
        let Ok(signature) = Signature::from_slice(signature) else { return false };
        if let Some((_, table)) = self.tables.iter().find(|(owner, _)| owner == key) {
            return table.verifies(self.curve.get_or_init(Curve::default), message, &signature);
        }
        let holds = key.verify_strict(message, &signature).is_ok();
        if holds && !self.tables_disabled {
            self.count(key, trusted);
        }
        holds
    }

    fn count(&mut self, key: &VerifyingKey, trusted: &KeySet) {
        if self.accepted.len() == MAX_COUNTED_KEYS {
            self.accepted.clear();
        }
        let accepted = self.accepted.entry(key.to_bytes()).or_default();
        *accepted = (*accepted + 1) % SIGNATURES_FOR_A_TABLE;
        if *accepted != 0 {
            return;
        }
        if self.tables.len() == MAX_TABLES {
            let Some(retired) = self.tables.iter().position(|(owner, _)| !trusted.contains(owner))
            else {
                return;
            };
            self.tables.remove(retired);
        }
        self.tables.extend(KeyTable::new(key).map(|table| (*key, table)));
    }

    #[cfg(test)]
    pub fn owners(&self) -> Vec<VerifyingKey> {
        self.tables.iter().map(|(owner, _)| *owner).collect()
    }
}
