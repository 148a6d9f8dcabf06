//! Issues credentials. The component builds the text to sign, and the private key never enters it.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;

use crate::bindings::exports::celln::authz::rules::CredentialRequest;
use crate::component::clip;
use crate::{Component, Error, Fault, MAX_DOCUMENT_BYTES, Operation, Signature, Signer};

/// The description of a credential to issue for a decision.
#[derive(Clone, Debug)]
pub struct Issue {
    /// The ID under which verifiers know the signing key.
    pub kid: String,
    /// The operation to allow: the decision's own, or [`Operation::ModelInvoke`] for a start or turn that has a
    /// model.
    pub operation: Operation,
    /// The time of issue, in Unix seconds.
    pub now: i64,
    /// The time of expiry, in Unix seconds. `None` chooses the latest that the contract allows.
    pub expires_at: Option<i64>,
    /// The credential's unique ID. `None` chooses a random one.
    pub jti: Option<String>,
}

impl Issue {
    /// Describes a credential with a random ID and the latest expiry that the contract allows.
    pub fn new(kid: impl Into<String>, operation: Operation, now: i64) -> Self {
        Self { kid: kid.into(), operation, now, expires_at: None, jti: None }
    }
}

impl Component {
    /// Checks a decision's JSON text, and returns a signed credential for it as a compact JWS.
    ///
    /// # Errors
    /// - [`Error::Refused`]: the decision is invalid, does not allow the operation, or does not allow a credential
    ///   with these times.
    /// - [`Error::Mistake`]: the `kid`, the `jti` or a time is not in a form that a credential can carry.
    /// - [`Error::Fault`]: the signer or the source of randomness failed, or the host could not finish the call.
    pub fn issue(
        &self,
        decision: impl AsRef<[u8]>,
        issue: Issue,
        key: &(impl Signer<Signature> + ?Sized),
    ) -> Result<String, Error> {
        let text = self.signing_input(decision.as_ref(), issue)?;
        let signature =
            key.try_sign(text.as_bytes()).map_err(|error| Fault::Signing(error.to_string()))?;
        Ok(format!("{text}.{}", URL_SAFE_NO_PAD.encode(signature.to_bytes())))
    }

    /// Checks that [`Self::issue`] would sign this credential, without needing a key.
    ///
    /// # Errors
    /// Returns the same errors as [`Self::issue`], except that no signer can fail.
    pub fn check_issue(&self, decision: impl AsRef<[u8]>, issue: Issue) -> Result<(), Error> {
        self.signing_input(decision.as_ref(), issue).map(drop)
    }

    fn signing_input(&self, decision: &[u8], issue: Issue) -> Result<String, Error> {
        let request = CredentialRequest {
            kid: issue.kid,
            operation: issue.operation.name().into(),
            audience: issue.operation.audience().into(),
            now: issue.now,
            expires_at: issue.expires_at,
            jti: issue.jti.map_or_else(random_jti, Ok)?,
        };
        let decision = clip(decision, MAX_DOCUMENT_BYTES);
        self.call(decision.len(), |rules, store| {
            rules.call_signing_input(store, decision, &request)
        })
    }
}

fn random_jti() -> Result<String, Fault> {
    let mut bytes = [0; 24];
    getrandom::fill(&mut bytes).map_err(|error| Fault::Signing(error.to_string()))?;
    Ok(URL_SAFE_NO_PAD.encode(bytes))
}
