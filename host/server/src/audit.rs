//! One line of JSON on standard error for each verdict. It holds no body, key or credential.

use std::fmt;

use axum::extract::Request;
use axum::http::StatusCode;
use celln_authz::{Decision, Denial, Escaped, Kind};
use serde::Deserialize;
use serde_json::value::RawValue;
use tracing::Level;
use tracing::field::display;

use crate::ErrorReply;

const MAX_CLAIM_BYTES: usize = 253;

const MAX_MESSAGE_BYTES: usize = 1024;
/// A log line names at most this many finding codes, and this many policies.
const MAX_NAMES: usize = 16;

/// The ID that ties a reply to its line in the log. The service always generates it, so that a caller cannot choose
/// what is logged.
#[derive(Clone, Copy, Default)]
pub struct RequestId(u64);

impl RequestId {
    pub fn new() -> Self {
        Self(fastrand::u64(..))
    }
}

impl fmt::Display for RequestId {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{:016x}", self.0)
    }
}

/// The details that an operator needs in order to understand a refusal later. Neither field can hold a prompt.
#[derive(Clone, Debug, Default)]
pub struct RefusalDetails {
    /// The codes of the findings.
    pub codes: Vec<&'static str>,
    /// The names of the policies that were involved.
    pub policies: Vec<String>,
}

impl From<&Denial> for RefusalDetails {
    /// Names the policies that the findings point at or, if they point at none, the policies that select the run.
    fn from(denial: &Denial) -> Self {
        let is_policy =
            |object: &&celln_authz::ObjectKey| object.kind == Kind::CellnExecutionPolicy;
        let mut policies = Vec::from_iter(
            denial.findings.iter().map(|finding| &finding.at.object).filter(is_policy),
        );
        if policies.is_empty() {
            policies.extend(denial.consulted.iter().filter(is_policy));
        }
        Self {
            codes: denial.findings.iter().map(|finding| finding.code.name()).collect(),
            policies: policies.into_iter().map(|policy| policy.name.clone()).collect(),
        }
    }
}

/// What an endpoint has learnt about a request, for the request's line in the log.
#[derive(Default)]
pub struct Audit {
    request_id: RequestId,
    /// The reason why the webhook denied an object. It is recorded here because that reply has a successful status.
    pub denied: Option<&'static str>,
    /// The message that goes with `denied`.
    pub message: Option<String>,
    /// The findings and policies that go with `denied`.
    pub details: Option<Box<RefusalDetails>>,
    /// The object that the webhook was asked about.
    pub object: Option<String>,
    unverified_run: Option<String>,
    verified: Option<Verified>,
    /// A short word for how the request ended, such as `duplicate` or `timeout`.
    pub outcome: Option<&'static str>,
    /// The HTTP status with which the provider turned down a model call.
    pub provider_status: Option<u16>,
    /// The output tokens that were reserved for a model call.
    pub reserved_tokens: Option<u64>,
    /// The output tokens that the provider reported.
    pub observed_tokens: Option<u64>,
}

struct Verified {
    run: String,
    run_uid: String,
    digest: String,
}

impl Audit {
    pub(crate) fn of(request: &Request) -> Self {
        Self {
            request_id: request.extensions().get().copied().unwrap_or_default(),
            ..Self::default()
        }
    }

    /// Records the run that an unverified decision names. This is for a refusal that comes before the signature is
    /// verified, when anyone could have written the names.
    pub fn claimed(&mut self, decision: &str) {
        #[derive(Deserialize)]
        struct Claim {
            run: Names,
        }
        #[derive(Deserialize)]
        struct Names {
            namespace: String,
            name: String,
        }
        serde_json::from_str(decision)
            .into_iter()
            .for_each(|Claim { run }| self.claimed_names(&run.namespace, &run.name));
    }

    /// Records the unverified run that is named by the `decision` member of a request body.
    pub fn claimed_within(&mut self, body: &[u8]) {
        #[derive(Deserialize)]
        struct Body<'a> {
            #[serde(borrow)]
            decision: &'a RawValue,
        }
        serde_json::from_slice(body)
            .into_iter()
            .for_each(|Body { decision }| self.claimed(decision.get()));
    }

    /// Records a run's unverified namespace and name, cut to a bounded length.
    pub fn claimed_names(&mut self, namespace: &str, name: &str) {
        let cut = |name: &str| name[..name.floor_char_boundary(MAX_CLAIM_BYTES)].to_owned();
        self.unverified_run = Some(format!("{}/{}", cut(namespace), cut(name)));
    }

    /// Records the run and digest of a verified decision, in place of any unverified names.
    pub fn verified(&mut self, Decision { run, digest, .. }: &Decision) {
        self.unverified_run = None;
        self.verified = Some(Verified {
            run: format!("{}/{}", run.namespace, run.name),
            run_uid: run.uid.clone(),
            digest: digest.clone(),
        });
    }

    pub(crate) fn log(
        &self,
        operation: &str,
        status: StatusCode,
        reason: &str,
        refusal: Option<&ErrorReply>,
        component: &str,
    ) {
        let verified = self.verified.as_ref();
        let details =
            refusal.and_then(|refusal| refusal.details.as_deref()).or(self.details.as_deref());
        let message = refusal.map(|refusal| &refusal.error).or(self.message.as_ref());
        let message =
            message.map(|text| text[..text.floor_char_boundary(MAX_MESSAGE_BYTES)].to_owned());
        let findings = details.and_then(|details| distinct(&details.codes));
        let policies = details.and_then(|details| distinct(&details.policies));
        macro_rules! line {
            ($level:expr, $event:literal) => {
                tracing::event!(
                    $level,
                    event = $event,
                    operation,
                    status = status.as_u16(),
                    reason,
                    requestId = %self.request_id,
                    message = text(message.as_ref()),
                    findings,
                    policies = text(policies.as_ref()),
                    object = text(self.object.as_ref()),
                    cause = text(refusal.and_then(|refusal| refusal.cause.as_ref())),
                    outcome = self.outcome,
                    providerStatus = self.provider_status,
                    reservedTokens = self.reserved_tokens,
                    observedTokens = self.observed_tokens,
                    run = text(verified.map(|verified| &verified.run)),
                    runUid = text(verified.map(|verified| &verified.run_uid)),
                    unverifiedRun = text(self.unverified_run.as_ref()),
                    decisionDigest = verified.map(|verified| verified.digest.as_str()),
                    component,
                )
            };
        }
        match status {
            _ if refusal.is_none() && self.denied.is_none() => line!(Level::INFO, "accepted"),
            StatusCode::BAD_GATEWAY => line!(Level::WARN, "provider-failed"),
            StatusCode::SERVICE_UNAVAILABLE => line!(Level::ERROR, "unavailable"),
            _ => line!(Level::INFO, "refused"),
        }
    }
}

fn text(value: Option<&String>) -> Option<impl tracing::Value> {
    value.map(|text| display(Escaped(text)))
}

/// Joins the first few distinct names with commas.
fn distinct(names: &[impl AsRef<str>]) -> Option<String> {
    let mut kept = Vec::new();
    for name in names.iter().map(AsRef::as_ref) {
        if kept.len() < MAX_NAMES && !kept.contains(&name) {
            kept.push(name);
        }
    }
    (!kept.is_empty()).then(|| kept.join(","))
}
