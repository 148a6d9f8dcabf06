//! Builds the text that an issuer signs.

use bumpalo::Bump;

use super::claims::{API_VERSION, Claims, ISSUER, Subject};
use super::{ALGORITHM, MAX_ACCESS_LIFETIME, TOKEN_TYPE, base64url};
use crate::api::{Check, CredentialRequest, Decision, Failure, Operation, Reason};
use crate::decision::check_decision;
use crate::field_error::{Verdict, at_most, between, equal, matches};
use crate::json::Value;
use crate::pattern::SHORT_NAME;

pub fn signing_input(decision: &[u8], request: &CredentialRequest) -> Result<String, Failure> {
    matches("/kid", &request.kid, SHORT_NAME).or_mistake("request")?;
    let decision = check_decision(decision)?;
    let operation = (decision.allowed_operation(&request.operation))
        .or_refuse(Check::Operation, Reason::OperationMismatch)?;
    equal("/aud", &request.audience, operation.audience())
        .or_refuse(Check::Audience, Reason::OperationMismatch)?;
    let latest = latest_expiry(&decision, operation, request.now)?;
    let expires_at = request.expires_at.unwrap_or(latest);
    between("/exp", expires_at, request.now..=latest)
        .or_refuse(Check::Lifetime, Reason::WindowInvalid)?;

    let (parent_incarnation, turn_id) =
        decision.parent.map_or((None, None), |parent| (Some(parent.incarnation), parent.turn_id));
    let claims = Claims {
        api_version: API_VERSION.into(),
        issuer: ISSUER.into(),
        audience: operation.audience().into(),
        operation: operation.name().into(),
        issued_at: request.now,
        not_before: request.now,
        expires_at,
        jti: request.jti.clone(),
        decision_digest: decision.digest,
        budget_id: decision.budget.budget_id,
        subject: Subject { run_uid: decision.run.uid, parent_incarnation, turn_id },
    };
    let claims = (claims.check_ranges())
        .and_then(|()| claims.to_json(&Bump::new()).canonical())
        .or_mistake("request")?;
    // The contract fixes the order of the header's members, and that order is not the canonical one.
    let header = [("alg", ALGORITHM), ("typ", TOKEN_TYPE), ("kid", &request.kid)];
    let header = Value::Object(&header.map(|(name, text)| (name, text.into()))).compact();
    Ok(format!("{}.{}", base64url::encode(&header), base64url::encode(&claims)))
}

/// Returns the latest expiry that an issuer may sign. A verifier allows for clock skew, but an issuer does not.
fn latest_expiry(decision: &Decision, operation: Operation, now: i64) -> Result<i64, Failure> {
    let (deadline, check, reason) = match operation {
        Operation::Start | Operation::Turn => (
            decision.windows.admission_deadline,
            Check::AdmissionWindow,
            Reason::AdmissionWindowExpired,
        ),
        Operation::ModelInvoke => {
            (decision.budget.turn_deadline, Check::WorkDeadline, Reason::WorkDeadlineExpired)
        }
        Operation::Read | Operation::Cleanup => return Ok(now.saturating_add(MAX_ACCESS_LIFETIME)),
    };
    at_most("/now", now, deadline).or_refuse(check, reason)?;
    Ok(deadline)
}
