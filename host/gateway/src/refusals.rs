//! The HTTP status and reason of everything that can go wrong.

use axum::http::StatusCode;
use celln_authz::{Check, Reason};
use celln_authz_server::{ErrorReply, Service, ServiceExt};

use crate::service::Gateway;

pub const BUDGET_CLOSED: &str = "AUTH_BUDGET_CLOSED";

pub fn unreadable_objects(error: anyhow::Error) -> ErrorReply {
    Gateway::unavailable("the objects cannot be read", error)
}

/// Turns the verifier's error into a reply. Every refusal is a 401, whatever its reason.
pub fn unverified(error: celln_authz::Error) -> ErrorReply {
    let refusal = refused(error);
    if refusal.status.is_server_error() {
        refusal
    } else {
        ErrorReply { status: StatusCode::UNAUTHORIZED, ..refusal }
    }
}

/// Turns one of the component's errors into a reply.
pub fn refused(error: celln_authz::Error) -> ErrorReply {
    let celln_authz::Error::Refused(refusal) = &error else {
        return Gateway::unavailable("the component gave no verdict", error);
    };
    let status = match refusal.reason {
        _ if refusal.check == Check::BodySize => StatusCode::PAYLOAD_TOO_LARGE,
        Reason::ModelRequestMalformed
        | Reason::ModelStreamingUnsupported
        | Reason::ModelProtocolUnsupported => StatusCode::BAD_REQUEST,
        Reason::RequestIdConflict => StatusCode::CONFLICT,
        _ => StatusCode::FORBIDDEN,
    };
    ErrorReply::new(status, refusal.reason.name(), refusal.message())
}

impl From<crate::ledger::Error> for ErrorReply {
    fn from(error: crate::ledger::Error) -> Self {
        use crate::ledger::Error::*;
        let (status, reason) = match error {
            Rule(error) => return refused(error),
            Store(celln_authz_store::Error::Unavailable(_)) | OtherOutcome => {
                return Gateway::unavailable("the ledger is unavailable", error);
            }
            // The relay reads a 429 as "budget spent", so nothing else may have it.
            Exhausted(_) => (StatusCode::TOO_MANY_REQUESTS, Reason::BudgetExhausted.name()),
            NotTheRegistered => (StatusCode::FORBIDDEN, Reason::ModelAuthForbidden.name()),
            NotRegistered => (StatusCode::FORBIDDEN, "AUTH_BUDGET_NOT_REGISTERED"),
            Closed => (StatusCode::FORBIDDEN, BUDGET_CLOSED),
            DeadlineReached => (StatusCode::FORBIDDEN, Reason::WorkDeadlineExpired.name()),
            RegisterConflict => (StatusCode::CONFLICT, "AUTH_BUDGET_REGISTER_CONFLICT"),
            OtherConnection => (StatusCode::CONFLICT, "MODEL_REQUEST_CONFLICT"),
            Store(celln_authz_store::Error::Unstorable) => {
                (StatusCode::BAD_REQUEST, Gateway::MALFORMED)
            }
        };
        Self::new(status, reason, error.to_string())
    }
}
