//! How a call ended: what to record, and what to tell the caller.

use axum::body::Bytes;
use axum::http::StatusCode;
use celln_authz::{AnswerVerdict, Component, Protocol};
use celln_authz_server::{Buffer, ErrorReply, ServiceExt};

use crate::answers::Answer;
use crate::echo::echoes_secret;
use crate::ledger::{Outcome, State};
use crate::retry::is_turned_away;
use crate::service::Gateway;

pub struct CallResult {
    pub outcome: Outcome,
    pub provider_status: Option<u16>,
    pub answer: Answer,
}

pub fn provider_failed(error: &str, cause: String) -> ErrorReply {
    ErrorReply {
        cause: Some(cause),
        ..ErrorReply::new(StatusCode::BAD_GATEWAY, "MODEL_PROVIDER_UNAVAILABLE", error)
    }
}

impl CallResult {
    /// Returns the result of a call whose answer is passed on to the caller.
    fn accepted(body: Buffer) -> Self {
        let outcome = Outcome::attempted(State::Terminal, "accepted");
        Self { outcome, provider_status: None, answer: Ok(Bytes::from_owner(body)) }
    }

    /// Returns the result of a call that got no complete response, although the provider may have the request.
    pub fn aborted(cause: &'static str) -> Self {
        Self::failed(State::Uncertain, cause, &format!("the call did not finish: {cause}"))
    }

    /// Returns the result of a call that certainly did not reach the provider. The run's own budget stays charged all
    /// the same.
    pub fn unsent(cause: &'static str) -> Self {
        let mut result = Self::aborted(cause);
        result.outcome.provider_attempted = false;
        result.outcome.did_no_work = true;
        result
    }

    pub fn status(status: u16) -> Self {
        let mut result =
            Self::failed(State::Terminal, "status", &format!("the provider answered {status}"));
        result.provider_status = Some(status);
        result.outcome.did_no_work = (400..500).contains(&status) || is_turned_away(status);
        result
    }

    /// Returns the result of a call whose answer found no room in the buffers. The fault is the gateway's, and not the
    /// provider's.
    pub fn no_room() -> Self {
        Self {
            answer: Err(ErrorReply { may_retry: false, ..Gateway::no_room() }),
            ..Self::aborted("no-room")
        }
    }

    pub fn too_large() -> Self {
        Self::failed(State::Terminal, "too-large", "the provider's answer is over the limit")
            .with_reason("MODEL_RESPONSE_TOO_LARGE")
    }

    fn failed(state: State, name: &'static str, error: &str) -> Self {
        let outcome = Outcome::attempted(state, name);
        Self { outcome, provider_status: None, answer: Err(provider_failed(error, name.into())) }
    }

    fn with_reason(self, reason: &'static str) -> Self {
        Self { answer: self.answer.map_err(|refusal| ErrorReply { reason, ..refusal }), ..self }
    }
}

pub struct Expected<'a> {
    pub protocol: Protocol,
    pub credential: &'a str,
    pub key: Option<&'a str>,
    pub reserved_tokens: u64,
}

impl Expected<'_> {
    pub fn judge(&self, body: Buffer, component: &Component) -> CallResult {
        let withheld = |name| {
            CallResult::failed(State::Terminal, name, "the provider's answer is not acceptable")
        };
        let overspent = |name, error| {
            CallResult::failed(State::Terminal, name, error)
                .with_reason("AUTH_PROVIDER_USAGE_EXCEEDS_RESERVATION")
        };
        let Ok(answer) = component.check_model_answer(&body, self.protocol, self.reserved_tokens)
        else {
            return withheld("no-verdict");
        };
        let mut result = match answer.verdict {
            AnswerVerdict::Invalid => withheld("invalid"),
            AnswerVerdict::UsageExceeded => {
                overspent("usage-exceeded", "the provider used more tokens than were reserved")
            }
            AnswerVerdict::SeveralChoices => overspent(
                "several-choices",
                "the provider made several choices, and each is charged",
            ),
            AnswerVerdict::Accepted if echoes_secret(body.as_ref(), self.credential, self.key) => {
                withheld("echoed-secret")
            }
            AnswerVerdict::Accepted => CallResult::accepted(body),
        };
        // Usage is recorded even from an answer that is withheld, because it was spent.
        result.outcome.usage = answer.usage;
        result
    }
}
