//! Runs the first half of verification, from `credential-size` to `issuer`. These checks depend only on the bytes and
//! the key, so their result can be cached.

use bumpalo::Bump;

use super::claims::{API_VERSION, Claims, ISSUER};
use super::jws::{self, Jws};
use super::keys::KeySet;
use super::signatures::Signatures;
use crate::api::{Check, Decision, Failure, Reason};
use crate::decision::check_decision;
use crate::field_error::{Verdict, bytes, equal};
use crate::json::{MAX_DOCUMENT_BYTES, Value};

/// A valid decision and the claims that a trusted key signed for it. It grants nothing until it
/// has been judged in a context. Its fields are private, so only [`Authentic::new`] can make one.
pub struct Authentic {
    kid: String,
    key: [u8; 32],
    claims: Claims,
    decision: Decision,
}

impl Authentic {
    /// Verifies the signature, the decision and the claims. `find_checked` is given the signed digest, and may return
    /// the decision if exactly these bytes have been checked before.
    pub fn new<'r>(
        keys: &KeySet,
        signatures: &mut Signatures,
        find_checked: impl FnOnce(&str) -> Option<&'r Decision>,
        credential: &[u8],
        decision: &[u8],
    ) -> Result<Self, Failure> {
        jws::check_size(credential)?;
        bytes("", decision.len(), 1..=MAX_DOCUMENT_BYTES)
            .or_refuse(Check::DecisionSize, Reason::CredSizeExceeded)?;
        let arena = Bump::with_capacity(2048);
        // The signature comes first, so that a caller without a signed credential cannot have a large decision parsed.
        let signed = Jws::parse(credential, &arena)?.verify(keys, signatures)?;
        let signed_digest = signed.claims().get("decisionDigest").and_then(Value::as_str);
        let known = signed_digest.and_then(find_checked);
        let decision = known.cloned().map_or_else(|| check_decision(decision), Ok)?;
        let claims = Claims::read(signed.claims())?;
        equal("/apiVersion", &claims.api_version, API_VERSION)
            .or_refuse(Check::ClaimsVersion, Reason::VersionUnsupported)?;
        equal("/decisionDigest", &claims.decision_digest, &decision.digest)
            .or_refuse(Check::DecisionDigest, Reason::DecisionDigestMismatch)?;
        equal("/iss", &claims.issuer, ISSUER).or_refuse(Check::Issuer, Reason::IssMismatch)?;
        Ok(Self { kid: signed.kid().into(), key: signed.key(), claims, decision })
    }

    pub fn kid(&self) -> &str {
        &self.kid
    }

    /// Returns the public key under which the signature held.
    pub fn key(&self) -> &[u8; 32] {
        &self.key
    }

    pub fn claims(&self) -> &Claims {
        &self.claims
    }

    pub fn decision(&self) -> &Decision {
        &self.decision
    }
}
