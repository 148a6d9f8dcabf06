//! A client for Celln's scoped API. It sends each call once.

use std::collections::BTreeSet;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use reqwest::header::CONTENT_TYPE;
use reqwest::{Method, StatusCode};
use serde_json::Value;

use crate::rows::OperationRow;
use crate::{Error, ErrorKind, Status};

const MAX_ANSWER_BYTES: usize = 2 << 20;
const MAX_MESSAGE_BYTES: usize = 512;
const MAX_DISTINCT_REASONS: usize = 256;

/// The connection to an unmodified Celln's scoped receiver.
pub struct Celln {
    /// The HTTP client, which must not retry or follow redirects.
    pub client: reqwest::Client,
    /// Celln's URL, with no slash at its end.
    pub url: String,
    /// A function that returns the bearer token. It is called for each request, so a new token takes effect at once.
    pub token: Box<dyn Fn() -> Result<String> + Send + Sync>,
}

/// Why a call has no answer.
pub enum NoAnswer {
    /// Celln certainly did not receive the call.
    Unsent(anyhow::Error),
    /// Celln may have received the call.
    Unknown(anyhow::Error),
}

pub struct Answer {
    pub code: StatusCode,
    body: Vec<u8>,
    json: Value,
}

impl Celln {
    /// Posts to `/v1/scoped/{call}`. Each `(kind, permit)` is sent as the header `x-celln-{kind}-permit`.
    pub(crate) async fn post(
        &self,
        call: &str,
        body: Vec<u8>,
        permits: &[(&str, &str)],
        timeout: Duration,
    ) -> Result<Answer, NoAnswer> {
        let request = self.request(Method::POST, &format!("scoped/{call}"), timeout)?;
        let request = permits.iter().fold(request, |request, (kind, permit)| {
            request.header(format!("x-celln-{kind}-permit"), *permit)
        });
        send(request.header(CONTENT_TYPE, "application/json").body(body)).await
    }

    pub(crate) async fn capabilities(&self, timeout: Duration) -> Result<Answer, NoAnswer> {
        send(self.request(Method::GET, "capabilities", timeout)?).await
    }

    fn request(
        &self,
        method: Method,
        path: &str,
        timeout: Duration,
    ) -> Result<reqwest::RequestBuilder, NoAnswer> {
        let token = (self.token)().map_err(NoAnswer::Unsent)?;
        Ok(self
            .client
            .request(method, format!("{}/v1/{path}", self.url))
            .bearer_auth(token)
            .timeout(timeout))
    }
}

async fn send(request: reqwest::RequestBuilder) -> Result<Answer, NoAnswer> {
    let mut response =
        request.send().await.map_err(|error| match error.is_connect() || error.is_builder() {
            true => NoAnswer::Unsent(error.into()),
            false => NoAnswer::Unknown(error.into()),
        })?;
    let code = response.status();
    let mut body = Vec::new();
    let read = async {
        while let Some(chunk) = response.chunk().await? {
            ensure!(body.len() + chunk.len() <= MAX_ANSWER_BYTES, "its answer is over 2 MiB");
            body.extend_from_slice(&chunk);
        }
        Ok(())
    };
    read.await.map_err(NoAnswer::Unknown)?;
    Ok(Answer { code, json: serde_json::from_slice(&body).unwrap_or_default(), body })
}

impl Answer {
    pub fn json(&self) -> &Value {
        &self.json
    }

    /// Returns the status in the answer, if it is a status of exactly this operation. A refusal may hold one too.
    pub fn status_of(&self, operation: &OperationRow) -> Option<Status> {
        let status: Status = serde::Deserialize::deserialize(&self.json).ok()?;
        let agrees = |reported: &Option<String>, known: Option<&str>| {
            reported
                .as_ref()
                .is_none_or(|reported| reported.is_empty() || Some(reported.as_str()) == known)
        };
        let is_own = status.id == operation.id.as_str()
            && status.owner == operation.owner
            && agrees(&status.parent_incarnation, operation.incarnation.as_deref())
            && agrees(&status.turn_id, Some(operation.identity.turn_id.as_str()));
        (is_own && self.code != StatusCode::BAD_GATEWAY).then_some(status)
    }

    /// Returns Celln's refusal, or an outage if the answer is no verdict. Celln sends `{error, reason}`, a status or
    /// plain text.
    pub fn refusal(&self) -> Error {
        let texts = ["reason", "error"].map(|name| self.json.get(name).and_then(Value::as_str));
        let plain = str::from_utf8(&self.body).ok().filter(|_| self.json.is_null()).map(str::trim);
        let reason = texts.into_iter().chain([plain]).flatten().find_map(as_reason);
        let is_verdict = match self.code.as_u16() {
            // A 401 with no reason is about admission's own token, for which the caller is not to blame.
            401 => reason.is_some(),
            400..500 => true,
            // The router sends this when it cannot tell what the node did.
            502 => false,
            500.. => matches!(reason, Some("AUTH_CAPACITY" | "AUTH_UNAVAILABLE")),
            _ => false,
        };
        if !is_verdict && self.code == StatusCode::UNAUTHORIZED {
            return Error::outage(
                "Celln refused admission's token: check `cellnTokenFile`",
                "it answered 401",
            );
        }
        if !is_verdict {
            return Error::no_celln(anyhow!("it answered {} with no verdict", self.code.as_u16()));
        }
        let text =
            texts.into_iter().rev().chain([plain]).flatten().next().unwrap_or("it gave no cause");
        let message =
            format!("Celln refused: {}", &text[..text.floor_char_boundary(MAX_MESSAGE_BYTES)]);
        Error::new(ErrorKind::Relayed { status: self.code.as_u16(), reason }, message)
    }
}

impl From<NoAnswer> for Error {
    fn from((NoAnswer::Unsent(cause) | NoAnswer::Unknown(cause)): NoAnswer) -> Self {
        Self::no_celln(cause)
    }
}

/// Returns the text if it is a code such as `AUTH_BUSY`, and not a sentence. A reason is also a metric's label, so
/// each is kept once and their number is limited.
fn as_reason(text: &str) -> Option<&'static str> {
    static KNOWN: Mutex<BTreeSet<&str>> = Mutex::new(BTreeSet::new());
    let is_code = text.len() <= 64
        && text.contains('_')
        && text.bytes().all(|byte| matches!(byte, b'A'..=b'Z' | b'0'..=b'9' | b'_'));
    let mut known = is_code.then(|| KNOWN.lock().unwrap_or_else(PoisonError::into_inner))?;
    if !known.contains(text) && known.len() < MAX_DISTINCT_REASONS {
        known.insert(text.to_owned().leak());
    }
    known.get(text).copied()
}
