//! What every endpoint does first.

use std::fmt::Display;
use std::time::Duration;

use axum::http::StatusCode;
use celln_authz_objects::{is_namespace_name, is_object_name};
use serde::Deserialize;

use crate::body::next_chunk;
use crate::{Buffer, Buffers, ErrorReply, Exchange, Sender, Service, TransportToken, Unread};

const BODY_TIME: Duration = Duration::from_secs(15);
const DISCARD_TIME: Duration = Duration::from_secs(1);

/// The checks and error replies that every service shares. Each service gives them its own reasons.
#[expect(
    async_fn_in_trait,
    reason = "it is only called on concrete services, whose futures are known to be Send"
)]
pub trait ServiceExt: Service {
    /// Returns a 400 with this message.
    fn malformed(error: impl Into<String>) -> ErrorReply {
        ErrorReply::new(StatusCode::BAD_REQUEST, Self::MALFORMED, error)
    }

    /// Returns a 401 with this message.
    fn unauthorized(error: &str) -> ErrorReply {
        ErrorReply::new(StatusCode::UNAUTHORIZED, Self::UNAUTHORIZED, error)
    }

    /// Returns a 503 that tells the caller what is unavailable. Only the log shows the cause.
    fn unavailable(what: &str, cause: impl Display) -> ErrorReply {
        ErrorReply::outage(Self::UNAVAILABLE, what, format!("{cause:#}"))
    }

    /// Returns the 503 for a body that does not fit into the budget of memory.
    fn no_room() -> ErrorReply {
        Self::unavailable("too many bytes are buffered", "`maxBufferedBytes` is reached")
    }

    /// Checks the transport token, and then reads the request's body.
    ///
    /// # Errors
    /// [`Self::check_token`] or [`Self::body`] fails.
    async fn controllers_body(
        token: &TransportToken,
        buffers: &Buffers,
        exchange: &mut Exchange,
    ) -> Result<Buffer, ErrorReply> {
        Self::check_token(token, exchange)?;
        Self::body(buffers, exchange, Sender::Controller).await
    }

    /// Checks that the request carries the transport token.
    ///
    /// # Errors
    /// The token is missing or wrong, which is a 401.
    fn check_token(token: &TransportToken, exchange: &Exchange) -> Result<(), ErrorReply> {
        token
            .admits(exchange.request.headers())
            .then_some(())
            .ok_or_else(|| Self::unauthorized("the transport token is missing or wrong"))
    }

    /// Reads the request's body into the sender's share of the buffers.
    ///
    /// # Errors
    /// The body is too large (413), finds no room (503), or does not arrive within 15 seconds (400).
    async fn body(
        buffers: &Buffers,
        exchange: &mut Exchange,
        sender: Sender<'_>,
    ) -> Result<Buffer, ErrorReply> {
        match tokio::time::timeout(
            BODY_TIME,
            buffers.read(exchange.request.body_mut(), Self::MAX_BODY_BYTES, sender),
        )
        .await
        {
            Ok(Ok(body)) => Ok(body),
            Ok(Err(Unread::TooLarge)) => Err(ErrorReply::new(
                StatusCode::PAYLOAD_TOO_LARGE,
                Self::MALFORMED,
                format!("the body is over {} bytes", Self::MAX_BODY_BYTES),
            )),
            Ok(Err(Unread::NoRoom)) => Err(Self::no_room()),
            Ok(Err(Unread::Failed(_))) | Err(_) => {
                Err(Self::malformed("the body did not arrive within 15 seconds"))
            }
        }
    }

    /// Reads an unauthenticated caller's body and keeps none of it. Otherwise a caller that is still writing when its
    /// connection closes would see a broken pipe, and not its refusal.
    async fn discard_body(exchange: &mut Exchange) {
        let body = exchange.request.body_mut();
        let audit = &mut exchange.audit;
        let discard = async {
            let mut length = 0;
            while let Ok(Some(chunk)) = next_chunk(body, length, Self::MAX_BODY_BYTES).await {
                if length == 0 {
                    audit.claimed_within(&chunk);
                }
                length += chunk.len();
            }
        };
        let _ = tokio::time::timeout(DISCARD_TIME, discard).await;
    }

    /// Parses a body as one JSON object. `keys` names the expected keys for the caller, since the parser's own message
    /// could quote a prompt.
    ///
    /// # Errors
    /// The body is not an object that `T` accepts, repeats a key or has text after the object, which is a 400.
    fn parse<'a, T: Deserialize<'a>>(body: &'a Buffer, keys: &str) -> Result<T, ErrorReply> {
        let body = Some(body.as_ref()).filter(|body| body.trim_ascii_start().starts_with(b"{"));
        body.and_then(|body| serde_json::from_slice(body).ok()).ok_or_else(|| {
            Self::malformed(format!("the body must be a JSON object of exactly {keys}"))
        })
    }

    /// Checks that Kubernetes would allow the namespace's name and each object's name.
    ///
    /// # Errors
    /// A name is not allowed, which is a 400.
    fn check_names(namespace: &str, names: &[&str]) -> Result<(), ErrorReply> {
        if is_namespace_name(namespace) && names.iter().all(|name| is_object_name(name)) {
            return Ok(());
        }
        Err(Self::malformed("a namespace or an object has a name that Kubernetes would not allow"))
    }
}

impl<S: Service> ServiceExt for S {}
