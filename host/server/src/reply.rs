//! Replies in the one shape that upstream's clients can read.

use axum::body::Body;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde_json::json;

/// Any reply but a success. Its body is `{reason, error}`: with any other key, the controller loses
/// the reason.
#[derive(Clone, Debug)]
pub struct ErrorReply {
    pub status: StatusCode,
    pub reason: &'static str,
    /// For the caller.
    pub error: String,
    /// For the log only: what failed, where that is not the caller's doing.
    pub cause: Option<String>,
    /// For the log only.
    pub grounds: Option<Box<crate::RefusalDetails>>,
    /// Nothing was reserved, so the same request may well work later.
    pub may_retry: bool,
}

impl ErrorReply {
    pub fn new(status: StatusCode, reason: &'static str, error: impl Into<String>) -> Self {
        Self { status, reason, error: error.into(), cause: None, grounds: None, may_retry: false }
    }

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
        let mut body = json!({"error": self.error});
        if !self.reason.is_empty() {
            body["reason"] = self.reason.into();
        }
        let mut reply = json_reply(self.status, body.to_string());
        // The providers' SDKs would otherwise send a refused request twice more.
        if !self.may_retry {
            reply.headers_mut().insert("x-should-retry", HeaderValue::from_static("false"));
        }
        reply
    }
}

/// Celln's relay wants exactly this type, with no charset.
pub fn json_reply(status: StatusCode, body: impl Into<Body>) -> Response {
    (status, [(header::CONTENT_TYPE, HeaderValue::from_static("application/json"))], body.into())
        .into_response()
}
