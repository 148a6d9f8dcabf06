//! Replies in the one shape that upstream's clients can read.

use axum::body::Body;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde_json::json;

/// Any reply but a success. Its body is `{reason, error}`, because the controller loses the reason if the body has any
/// other key.
#[derive(Clone, Debug)]
pub struct ErrorReply {
    /// The HTTP status.
    pub status: StatusCode,
    /// The machine-readable reason, which is left out of the body if it is empty.
    pub reason: &'static str,
    /// The message for the caller.
    pub error: String,
    /// What failed, if that was not the caller's doing. Only the log shows it.
    pub cause: Option<String>,
    /// The findings and policies behind a denial. Only the log shows them.
    pub details: Option<Box<crate::RefusalDetails>>,
    /// Whether nothing was reserved, so that the same request may well work later.
    pub may_retry: bool,
}

impl ErrorReply {
    /// Returns a reply that tells the caller not to retry.
    pub fn new(status: StatusCode, reason: &'static str, error: impl Into<String>) -> Self {
        Self { status, reason, error: error.into(), cause: None, details: None, may_retry: false }
    }

    /// Returns a 503 that the caller may retry. The caller sees `error`, and the log also gets `cause`.
    pub fn outage(reason: &'static str, error: &str, cause: String) -> Self {
        Self {
            cause: Some(cause),
            may_retry: true,
            ..Self::new(StatusCode::SERVICE_UNAVAILABLE, reason, error)
        }
    }
}

impl IntoResponse for ErrorReply {
    fn into_response(self) -> Response {
        let body = match self.reason {
            "" => json!({"error": self.error}),
            reason => json!({"error": self.error, "reason": reason}),
        };
        let mut reply = json_reply(self.status, body.to_string());
        // The providers' SDKs would otherwise send a refused request twice more.
        if !self.may_retry {
            reply.headers_mut().insert("x-should-retry", HeaderValue::from_static("false"));
        }
        reply
    }
}

/// Returns a reply of type `application/json`. Celln's relay needs exactly that type, with no charset.
pub fn json_reply(status: StatusCode, body: impl Into<Body>) -> Response {
    (status, [(header::CONTENT_TYPE, HeaderValue::from_static("application/json"))], body.into())
        .into_response()
}
