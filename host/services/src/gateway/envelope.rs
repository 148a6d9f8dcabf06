//! What every endpoint does first: read the body, and verify the credential that came with it.

use std::time::Duration;

use axum::http::StatusCode;
use celln_authz::{Context, Decision, Operation};
use celln_authz_objects::{is_namespace_name, is_object_name};
use serde::Deserialize;

use super::Gateway;
use super::refusals::{malformed, unauthorized, unavailable, unverified};
use crate::shell::{Audit, Buffer, Exchange, Refusal, Unread, now};

const MAX_BODY_BYTES: usize = 1 << 20;
const BODY_TIME: Duration = Duration::from_secs(15);

impl Gateway {
    /// The body of a request from the controller.
    pub async fn control_body(&self, exchange: &mut Exchange) -> Result<Buffer, Refusal> {
        if !self.token.admits(exchange.request.headers()) {
            return Err(unauthorized("the transport token is missing or wrong"));
        }
        self.body(exchange).await
    }

    pub async fn body(&self, exchange: &mut Exchange) -> Result<Buffer, Refusal> {
        match tokio::time::timeout(
            BODY_TIME,
            self.buffers.read(exchange.request.body_mut(), MAX_BODY_BYTES),
        )
        .await
        {
            Ok(Ok(body)) => Ok(body),
            Ok(Err(Unread::TooLarge)) => Err(Refusal {
                status: StatusCode::PAYLOAD_TOO_LARGE,
                ..malformed("the body is over 1 MiB")
            }),
            Ok(Err(Unread::NoRoom)) => {
                Err(unavailable("too many bytes are buffered", "`maxBufferedBytes` is reached"))
            }
            Ok(Err(Unread::Failed(_))) | Err(_) => {
                Err(malformed("the body did not arrive within 15 seconds"))
            }
        }
    }

    /// The run is taken as signed. Each endpoint then compares it with the ledger and the live objects.
    pub fn verify(
        &self,
        credential: &str,
        decision: &str,
        operation: Operation,
        audit: &mut Audit,
    ) -> Result<Decision, Refusal> {
        let context = Context::as_signed(operation, &self.cluster_id, now());
        let permit = self
            .keys
            .verifier
            .verify(credential, decision, &context)
            .inspect_err(|_| audit.claimed(decision))
            .map_err(unverified)?;
        audit.verified(&permit.decision);
        Ok(permit.decision)
    }
}

/// One object, with no unknown or repeated key and nothing after it. `keys` names them for the
/// caller, since the parser's own message could quote a prompt.
pub fn parse<'a, T: Deserialize<'a>>(body: &'a Buffer, keys: &str) -> Result<T, Refusal> {
    let body = Some(body.as_ref()).filter(|body| body.trim_ascii_start().starts_with(b"{"));
    body.and_then(|body| serde_json::from_slice(body).ok())
        .ok_or_else(|| malformed(format!("the body must be a JSON object of exactly {keys}")))
}

pub fn check_names(namespace: &str, names: &[&str]) -> Result<(), Refusal> {
    if is_namespace_name(namespace) && names.iter().all(|name| is_object_name(name)) {
        return Ok(());
    }
    Err(malformed("a namespace or an object has a name that Kubernetes would not allow"))
}
