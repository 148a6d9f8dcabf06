//! Credentials: compact Ed25519 JWS, each bound to one decision and one operation.

mod authentic;
mod claims;
mod context;
mod issue;
mod jws;
mod keys;

pub use issue::signing_input;
pub use jws::inspect;
pub use keys::check_keys;

use crate::api::{Context, Failure, Permit};
use authentic::Authentic;
use keys::KeySet;

const ALGORITHM: &str = "EdDSA";
const TOKEN_TYPE: &str = "celln-authorisation+jws";
/// The longest life of a read or cleanup credential, in seconds.
const MAX_ACCESS_LIFETIME: i64 = 300;

/// Holds what an instance remembers between calls, which changes their speed and never a verdict.
#[derive(Default)]
pub struct Verifier {
    keys: Option<KeySet>,
}

impl Verifier {
    pub fn verify(
        &mut self,
        keys: &[u8],
        credential: &[u8],
        decision: &[u8],
        context: &Context,
    ) -> Result<Permit, Failure> {
        let keys = match &mut self.keys {
            Some(known) if known.is_from(keys) => known,
            other => other.insert(KeySet::parse(keys)?),
        };
        Authentic::new(keys, credential, decision)?.permit(context)
    }
}
