//! Makes one call to the model gateway, as Celln's relay would.

use reqwest::header::CONTENT_TYPE;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::at;
use super::closures::blake3;
use crate::{Evidence, Outcome, Work};

const MAX_ANSWER_BYTES: u64 = 1 << 20;

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Protocol {
    OpenaiChat,
    AnthropicMessages,
}

/// The example executor's connection to the model gateway.
#[derive(Clone)]
pub struct Relay {
    /// The HTTP client, which must not retry or follow redirects.
    pub client: reqwest::Client,
    /// The gateway's URL, with no slash at its end.
    pub gateway_url: String,
}

impl Relay {
    /// Returns the model's answer to the task, or the reason why there is none.
    pub(super) async fn answer(&self, work: &Work) -> Result<String, String> {
        let Some(permit) = &work.model_permit else {
            return Ok("The example executor ran no tool.".into());
        };
        let prepared: Value = serde_json::from_str(work.prepared.get()).unwrap_or_default();
        let decision = at(&prepared, "/decision");
        let execution = at(&prepared, "/operation/resolution/execution");
        let failed = || "MODEL_CALL_FAILED".to_owned();
        let protocol =
            Protocol::deserialize(at(decision, "/route/protocol")).map_err(|_| failed())?;
        let body = json!({
            "decision": decision,
            "requestId": format!("celln:{}:1", work.decision_digest),
            "request": request(decision, execution, protocol),
        });

        let call = self
            .client
            .post(format!("{}/v1/invoke", self.gateway_url))
            .bearer_auth(permit)
            .header(CONTENT_TYPE, "application/json");
        let response = call.body(body.to_string()).send().await.map_err(|_| failed())?;
        let is_json =
            response.headers().get(CONTENT_TYPE).is_some_and(|media| media == "application/json");
        match response.status().as_u16() {
            429 if is_json => return Err("AUTH_BUDGET_EXHAUSTED".into()),
            200 if is_json
                && response.content_length().is_some_and(|bytes| bytes <= MAX_ANSWER_BYTES) => {}
            _ => return Err(failed()),
        }
        let answer: Value = serde_json::from_slice(&response.bytes().await.map_err(|_| failed())?)
            .map_err(|_| failed())?;
        let text = match protocol {
            Protocol::OpenaiChat => at(&answer, "/choices/0/message/content"),
            Protocol::AnthropicMessages => at(&answer, "/content/0/text"),
        };
        text.as_str().map(Into::into).ok_or_else(failed)
    }
}

/// Builds the model request. The relay keeps no history, so each turn is a conversation of one message.
fn request(decision: &Value, execution: &Value, protocol: Protocol) -> Value {
    let mut messages = vec![json!({"role": "user", "content": execution["payload"]})];
    let max_tokens = execution["requestOutputTokens"].as_u64().unwrap_or(512);
    let mut request = Map::from_iter([
        ("model".into(), at(decision, "/route/model").clone()),
        ("max_tokens".into(), max_tokens.into()),
        ("stream".into(), false.into()),
    ]);
    if let Some(persona) = execution["systemPrompt"].as_str().filter(|persona| !persona.is_empty())
    {
        match protocol {
            Protocol::OpenaiChat => {
                messages.insert(0, json!({"role": "system", "content": persona}));
            }
            Protocol::AnthropicMessages => {
                request.insert("system".into(), persona.into());
            }
        }
    }
    request.insert("messages".into(), messages.into());
    request.into()
}

pub fn outcome(work: &Work, answer: Result<String, String>) -> Outcome {
    let mut output = match answer {
        Ok(output) => output,
        Err(reason) => {
            return Outcome {
                evidence: Evidence { reason: Some(reason), ..Evidence::default() },
                ..Outcome::default()
            };
        }
    };
    output.truncate(output.floor_char_boundary(work.limits.output_bytes.try_into().unwrap_or(0)));
    let evidence = Evidence {
        receipt_digest: Some(blake3(&json!([work.name.id, output]).to_string())),
        parent_id: work
            .parent_deadline
            .map(|_| blake3(work.name.parent.as_ref().unwrap_or(&work.name.id))),
        child_id: Some(blake3(&work.name.id)),
        ..Evidence::default()
    };
    Outcome { succeeded: true, output: Some(output), evidence }
}
