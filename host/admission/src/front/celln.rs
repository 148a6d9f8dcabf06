//! Celln's scoped API, as a client. Each call is sent once.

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

/// An unmodified Celln, at its scoped receiver.
pub struct Celln {
    /// It must not retry or follow redirects.
    pub client: reqwest::Client,
    /// With no slash at its end.
    pub url: String,
    /// Gives the bearer token. It is asked for each call, so that a new token counts at once.
    pub token: Box<dyn Fn() -> Result<String> + Send + Sync>,
}

/// Why a call has no answer.
pub enum NoAnswer {
    /// Celln certainly did not get it.
    Unsent(anyhow::Error),
    Unknown(anyhow::Error),
}

pub struct Answer {
    pub code: StatusCode,
    body: Vec<u8>,
    json: Value,
}

impl Celln {
    /// `call` is the last part of the path, and each permit has the middle of its header's name.
    pub(crate) async fn post(
        &self,
        call: &str,
        body: Vec<u8>,
        permits: &[(&str, &str)],
        patience: Duration,
    ) -> Result<Answer, NoAnswer> {
        let request = self.request(Method::POST, &format!("scoped/{call}"), patience)?;
        let request = permits.iter().fold(request, |request, (kind, permit)| {
            request.header(format!("x-celln-{kind}-permit"), *permit)
        });
        send(request.header(CONTENT_TYPE, "application/json").body(body)).await
    }

    pub(crate) async fn capabilities(&self, patience: Duration) -> Result<Answer, NoAnswer> {
        send(self.request(Method::GET, "capabilities", patience)?).await
    }

    fn request(
        &self,
        method: Method,
        path: &str,
        patience: Duration,
    ) -> Result<reqwest::RequestBuilder, NoAnswer> {
        let token = (self.token)().map_err(NoAnswer::Unsent)?;
        Ok(self
            .client
            .request(method, format!("{}/v1/{path}", self.url))
            .bearer_auth(token)
            .timeout(patience))
    }
}

async fn send(request: reqwest::RequestBuilder) -> Result<Answer, NoAnswer> {
    let mut response =
        request.send().await.map_err(|error| match error.is_connect() || error.is_builder() {
            true => NoAnswer::Unsent(error.into()),
            false => NoAnswer::Unknown(error.into()),
        })?;
    let (code, mut body) = (response.status(), Vec::new());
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

    /// None unless it is a status of this very operation. A refusal may be one too.
    pub fn status_of(&self, operation: &OperationRow) -> Option<Status> {
        let status: Status = serde::Deserialize::deserialize(&self.json).ok()?;
        let agrees = |told: &Option<String>, known: Option<&String>| {
            told.as_ref().is_none_or(|told| told.is_empty() || Some(told) == known)
        };
        let is_own = (&status.id, &status.owner) == (&operation.id, &operation.owner)
            && agrees(&status.parent_incarnation, operation.incarnation.as_ref())
            && agrees(&status.turn_id, Some(&operation.identity.turn_id));
        (is_own && self.code != StatusCode::BAD_GATEWAY).then_some(status)
    }

    /// Celln's own refusal, or else an outage. Celln sends `{error, reason}`, a status or plain text.
    pub fn refusal(&self) -> Error {
        let texts = ["reason", "error"].map(|name| self.json[name].as_str());
        let plain = str::from_utf8(&self.body).ok().filter(|_| self.json.is_null()).map(str::trim);
        let reason = texts.into_iter().chain([plain]).flatten().find_map(as_reason);
        let is_verdict = match self.code.as_u16() {
            // With no reason it is about our own token, which is no fault of the caller's.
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

/// The text, if it is a code such as `AUTH_BUSY` and not a sentence. A reason is also a metric's
/// label, so each is kept once and their number is limited.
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
