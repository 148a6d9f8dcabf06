//! How a call ended, and the checks on a provider's answer. They are the host's, because they need
//! the key.

use std::fmt;

use axum::body::Bytes;
use axum::http::StatusCode;
use celln_authz_ledger::{Outcome, State};
use serde::de::{self, DeserializeSeed, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

use super::Gateway;
use super::answers::Answer;
use crate::shell::{Buffer, Intake, Refusal};

pub struct Ending {
    pub outcome: Outcome,
    pub provider_status: Option<u16>,
    pub answer: Answer,
}

pub fn provider_failed(error: &str, cause: String) -> Refusal {
    Refusal {
        cause: Some(cause),
        ..Refusal::new(StatusCode::BAD_GATEWAY, "MODEL_PROVIDER_UNAVAILABLE", error)
    }
}

impl Ending {
    /// No response came, and the provider may have the request.
    pub fn aborted(cause: &'static str) -> Self {
        Self::failed(State::Uncertain, cause, &format!("the call did not finish: {cause}"))
    }

    /// The provider certainly does not have it. It stays charged all the same.
    pub fn unsent(cause: &'static str) -> Self {
        let mut ending = Self::aborted(cause);
        ending.outcome.provider_attempted = false;
        ending
    }

    pub fn status(status: u16) -> Self {
        Self {
            provider_status: Some(status),
            ..Self::failed(State::Terminal, "status", &format!("the provider answered {status}"))
        }
    }

    /// The fault is ours, not the provider's.
    pub fn no_room() -> Self {
        Self {
            answer: Err(Refusal { may_retry: false, ..Gateway::no_room() }),
            ..Self::aborted("no-room")
        }
    }

    pub fn too_large() -> Self {
        Self::failed(State::Terminal, "too-large", "the provider's answer is over the limit")
            .because("MODEL_RESPONSE_TOO_LARGE")
    }

    fn failed(state: State, name: &'static str, error: &str) -> Self {
        let outcome = Outcome { state, name, observed_tokens: None, provider_attempted: true };
        Self { outcome, provider_status: None, answer: Err(provider_failed(error, name.into())) }
    }

    fn because(self, reason: &'static str) -> Self {
        Self { answer: self.answer.map_err(|refusal| Refusal { reason, ..refusal }), ..self }
    }
}

pub struct Expected<'a> {
    pub protocol: &'a str,
    /// The caller's credential and the provider's key.
    pub secrets: [Option<&'a str>; 2],
    pub reserved_tokens: u64,
}

impl Expected<'_> {
    pub fn judge(&self, body: Buffer) -> Ending {
        let withheld =
            |name| Ending::failed(State::Terminal, name, "the provider's answer is not acceptable");
        let mut reader = serde_json::Deserializer::from_slice(body.as_ref());
        let Ok(answer) =
            Unique.deserialize(&mut reader).and_then(|answer| reader.end().map(|()| answer))
        else {
            return withheld("invalid");
        };
        let Some(observed_tokens) = self.usage(&answer) else { return withheld("invalid") };

        // Usage is recorded even from an answer that is withheld: it was spent.
        let mut ending = if observed_tokens.is_some_and(|tokens| tokens > self.reserved_tokens) {
            Ending::failed(
                State::Terminal,
                "usage-exceeded",
                "the provider used more tokens than were reserved",
            )
            .because("AUTH_PROVIDER_USAGE_EXCEEDS_RESERVATION")
        } else if self.echoes_secret(&answer) {
            withheld("echoed-secret")
        } else if !self.is_message(&answer) {
            withheld("invalid")
        } else {
            Ending { answer: Ok(Bytes::from_owner(body)), ..withheld("accepted") }
        };
        ending.outcome.observed_tokens = observed_tokens;
        ending
    }

    /// None if it is malformed. Usage that is unknown is None inside, never 0.
    fn usage(&self, answer: &Value) -> Option<Option<u64>> {
        let usage = Some(&answer["usage"]).filter(|usage| usage.is_null() || usage.is_object())?;
        match &usage
            [if self.protocol == "openai-chat" { "completion_tokens" } else { "output_tokens" }]
        {
            Value::Null => Some(None),
            tokens => tokens.as_u64().map(Some),
        }
    }

    fn is_message(&self, answer: &Value) -> bool {
        let has_shape = if self.protocol == "openai-chat" {
            answer["choices"].as_array().is_some_and(|choices| {
                !choices.is_empty()
                    && choices.iter().all(|choice| choice["message"]["role"] == "assistant")
            })
        } else {
            answer["type"] == "message"
                && answer["role"] == "assistant"
                && answer["content"].is_array()
        };
        has_shape && answer["error"].is_null()
    }

    fn echoes_secret(&self, value: &Value) -> bool {
        let holds = |text: &str| self.secrets.iter().flatten().any(|secret| text.contains(secret));
        match value {
            Value::String(text) => holds(text),
            Value::Array(items) => items.iter().any(|item| self.echoes_secret(item)),
            Value::Object(members) => {
                members.iter().any(|(name, member)| holds(name) || self.echoes_secret(member))
            }
            _ => false,
        }
    }
}

/// Reads JSON that repeats no key. A repeat could hide a value from these checks and not from the caller.
struct Unique;

impl<'de> DeserializeSeed<'de> for Unique {
    type Value = Value;

    fn deserialize<D: de::Deserializer<'de>>(self, reader: D) -> Result<Value, D::Error> {
        reader.deserialize_any(self)
    }
}

macro_rules! scalars {
    ($($visit:ident: $type:ty),*) => {
        $(fn $visit<E>(self, value: $type) -> Result<Value, E> {
            Ok(value.into())
        })*
    };
}

impl<'de> Visitor<'de> for Unique {
    type Value = Value;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("JSON")
    }

    scalars!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64, visit_str: &str);

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Value, A::Error> {
        std::iter::from_fn(|| list.next_element_seed(Self).transpose()).collect()
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Value, A::Error> {
        let mut members = Map::new();
        while let Some(name) = map.next_key()? {
            if members.insert(name, map.next_value_seed(Self)?).is_some() {
                return Err(de::Error::custom("a key is repeated"));
            }
        }
        Ok(members.into())
    }
}
