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

/// Each service does it with its own reasons.
#[expect(
    async_fn_in_trait,
    reason = "it is only called on concrete services, whose futures are known to be Send"
)]
pub trait ServiceExt: Service {
    fn malformed(error: impl Into<String>) -> ErrorReply {
        ErrorReply::new(StatusCode::BAD_REQUEST, Self::MALFORMED, error)
    }

    fn unauthorized(error: &str) -> ErrorReply {
        ErrorReply::new(StatusCode::UNAUTHORIZED, Self::UNAUTHORIZED, error)
    }

    /// The caller is told what is unavailable, and the log why.
    fn unavailable(what: &str, cause: impl Display) -> ErrorReply {
        ErrorReply::outage(Self::UNAVAILABLE, what, format!("{cause:#}"))
    }

    fn no_room() -> ErrorReply {
        Self::unavailable("too many bytes are buffered", "`maxBufferedBytes` is reached")
    }

    /// The body of a request that has the transport token.
    async fn controllers_body(
        token: &TransportToken,
        buffers: &Buffers,
        exchange: &mut Exchange,
    ) -> Result<Buffer, ErrorReply> {
        Self::check_token(token, exchange)?;
        Self::body(buffers, exchange, Sender::Controller).await
    }

    fn check_token(token: &TransportToken, exchange: &Exchange) -> Result<(), ErrorReply> {
        token
            .admits(exchange.request.headers())
            .then_some(())
            .ok_or_else(|| Self::unauthorized("the transport token is missing or wrong"))
    }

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

    /// Reads a stranger's body and keeps none of it. A caller that is still writing when its connection
    /// closes would see a broken pipe, and not its refusal.
    async fn discard_body(exchange: &mut Exchange) {
        let (body, audit) = (exchange.request.body_mut(), &mut exchange.audit);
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

    /// One object, with no unknown or repeated key and nothing after it. `keys` names them for the
    /// caller, since the parser's own message could quote a prompt.
    fn parse<'a, T: Deserialize<'a>>(body: &'a Buffer, keys: &str) -> Result<T, ErrorReply> {
        let body = Some(body.as_ref()).filter(|body| body.trim_ascii_start().starts_with(b"{"));
        body.and_then(|body| serde_json::from_slice(body).ok()).ok_or_else(|| {
            Self::malformed(format!("the body must be a JSON object of exactly {keys}"))
        })
    }

    fn check_names(namespace: &str, names: &[&str]) -> Result<(), ErrorReply> {
        if is_namespace_name(namespace) && names.iter().all(|name| is_object_name(name)) {
            return Ok(());
        }
        Err(Self::malformed("a namespace or an object has a name that Kubernetes would not allow"))
    }
}

impl<S: Service> ServiceExt for S {}
