//! One call to the model gateway, as Celln's relay makes it.

use reqwest::header::CONTENT_TYPE;
use serde::Deserialize;
use serde_json::{Value, json};

use super::closures::blake3;
use crate::{Evidence, Outcome, Work};

const MAX_ANSWER_BYTES: u64 = 1 << 20;

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Protocol {
    OpenaiChat,
    AnthropicMessages,
}

#[derive(Clone)]
pub struct Relay {
    /// It must not retry or follow redirects.
    pub client: reqwest::Client,
    pub gateway_url: String,
}

impl Relay {
    /// The model's text, or a reason.
    pub(super) async fn answer(&self, work: &Work) -> Result<String, String> {
        let Some(permit) = &work.model_permit else {
            return Ok("The example executor ran no tool.".into());
        };
        let prepared: Value = serde_json::from_str(work.prepared.get()).unwrap_or_default();
        let (decision, execution) =
            (&prepared["decision"], &prepared["operation"]["resolution"]["execution"]);
        let failed = || "MODEL_CALL_FAILED".to_owned();
        let protocol =
            Protocol::deserialize(&decision["route"]["protocol"]).map_err(|_| failed())?;
        let body = json!({"decision": decision, "requestId": format!("celln:{}:1", work.decision_digest), "request": request(decision, execution, protocol)});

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
            Protocol::OpenaiChat => &answer["choices"][0]["message"]["content"],
            Protocol::AnthropicMessages => &answer["content"][0]["text"],
        };
        text.as_str().map(Into::into).ok_or_else(failed)
    }
}

/// It keeps no history: each turn is a conversation of one message.
fn request(decision: &Value, execution: &Value, protocol: Protocol) -> Value {
    let mut messages = vec![json!({"role": "user", "content": execution["payload"]})];
    let mut request = json!({"model": decision["route"]["model"], "max_tokens": execution["requestOutputTokens"].as_u64().unwrap_or(512), "stream": false});
    if let Some(persona) = execution["systemPrompt"].as_str().filter(|persona| !persona.is_empty())
    {
        match protocol {
            Protocol::OpenaiChat => {
                messages.insert(0, json!({"role": "system", "content": persona}))
            }
            Protocol::AnthropicMessages => request["system"] = persona.into(),
        }
    }
    request["messages"] = messages.into();
    request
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
