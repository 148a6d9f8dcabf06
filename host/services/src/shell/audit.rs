//! One line of JSON on standard error for each verdict. It holds no body, key or credential.

use axum::http::StatusCode;
use celln_authz::{Decision, Escaped};
use serde::Deserialize;
use serde_json::value::RawValue;
use tracing::Level;
use tracing::field::display;

use super::Refusal;

const MAX_CLAIM_BYTES: usize = 253;

/// What has been learnt about a request.
#[derive(Default)]
pub struct Audit {
    unverified_run: Option<String>,
    verified: Option<Verified>,
    /// A short word for how it ended, such as `duplicate` or `timeout`.
    pub outcome: Option<&'static str>,
    pub provider_status: Option<u16>,
    pub reserved_tokens: Option<u64>,
    pub observed_tokens: Option<u64>,
}

struct Verified {
    run: String,
    run_uid: String,
    digest: String,
}

impl Audit {
    /// For a refusal that comes before the signature holds, when the names are anyone's claim.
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

    /// Likewise, for a body that has a `decision`.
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

    pub fn claimed_names(&mut self, namespace: &str, name: &str) {
        let cut = |name: &str| name[..name.floor_char_boundary(MAX_CLAIM_BYTES)].to_owned();
        self.unverified_run = Some(format!("{}/{}", cut(namespace), cut(name)));
    }

    pub fn verified(&mut self, Decision { run, digest, .. }: &Decision) {
        self.unverified_run = None;
        self.verified = Some(Verified {
            run: format!("{}/{}", run.namespace, run.name),
            run_uid: run.uid.clone(),
            digest: digest.clone(),
        });
    }

    pub(super) fn log(
        &self,
        operation: &str,
        status: StatusCode,
        refusal: Option<&Refusal>,
        component: &str,
    ) {
        let verified = self.verified.as_ref();
        macro_rules! line {
            ($level:expr, $event:literal) => {
                tracing::event!(
                    $level,
                    event = $event,
                    operation,
                    status = status.as_u16(),
                    reason = refusal.map_or("OK", |refusal| refusal.reason),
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
            _ if refusal.is_none() => line!(Level::INFO, "accepted"),
            StatusCode::BAD_GATEWAY => line!(Level::WARN, "provider-failed"),
            StatusCode::SERVICE_UNAVAILABLE => line!(Level::ERROR, "unavailable"),
            _ => line!(Level::INFO, "refused"),
        }
    }
}

fn text(value: Option<&String>) -> Option<impl tracing::Value> {
    value.map(|text| display(Escaped(text)))
}
