//! Issues and verifies credentials. A credential is a compact Ed25519 JWS that is bound to one decision and one
//! operation.

mod authentic;
mod base64url;
mod claims;
mod context;
mod issue;
mod jws;
mod keys;
mod recent;
mod signatures;
mod table;
mod verifier;

pub use issue::signing_input;
pub use jws::inspect;
pub use keys::check_keys;
pub use signatures::SIGNATURES_FOR_A_TABLE;
pub use verifier::Verifier;

const ALGORITHM: &str = "EdDSA";
const TOKEN_TYPE: &str = "celln-authorisation+jws";
/// The longest life of a read or cleanup credential, in seconds.
const MAX_ACCESS_LIFETIME: i64 = 300;
