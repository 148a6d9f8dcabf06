//! What crosses the seam. Over HTTP each is JSON, with these names in camel case.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Description {
    /// `sha256:` and 64 hex digits.
    pub owner: String,
    /// The brokers that it enforces, of `celln.scoped-artifacts/v1`, `celln.scoped-artifacts/v2` and
    /// `celln.scoped-https/v1`. Admission refuses work that needs another.
    pub contracts: Vec<String>,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Name {
    /// The operation ID.
    pub id: String,
    /// The owner that it was admitted for.
    pub owner: String,
    /// For a follow-up turn, its parent's operation ID.
    pub parent: Option<String>,
}

/// It has no `Debug`, because it holds a prompt and a credential.
#[derive(Clone, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Work {
    pub name: Name,
    /// The prepare body, `{operation, decision}`. The payload, persona, profile and tools are in
    /// `operation.resolution.execution`, and each tool's limits in `decision.tools`.
    pub prepared: Box<RawValue>,
    /// For the IDs of requests to the model gateway.
    pub decision_digest: String,
    pub limits: Limits,
    /// When the task or turn must have ended, in Unix seconds.
    pub deadline: i64,
    /// When a parent must have ended; none for a one-shot.
    pub parent_deadline: Option<i64>,
    pub model_permit: Option<String>,
}

impl Work {
    /// Whether it stays, after its initial task, for follow-up turns.
    pub fn is_parent(&self) -> bool {
        self.parent_deadline.is_some() && self.name.parent.is_none()
    }
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Limits {
    pub timeout_millis: i64,
    pub memory_bytes: i64,
    pub task_bytes: i64,
    pub output_bytes: i64,
    /// One for each tool that has the broker, all with the same numbers: those of the whole operation.
    pub artifacts: Vec<ArtifactLimits>,
    /// For GET requests.
    pub https: Option<HttpsLimits>,
    /// For POST requests, which only the dialect `sympozium-0.12` allows.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub https_post: Option<PostLimits>,
}

/// An allowance apart from that for GET. A POST is never redirected.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PostLimits {
    #[serde(flatten)]
    pub https: HttpsLimits,
    pub max_body_bytes: i64,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ArtifactLimits {
    pub operation: String,
    pub max_operations: i64,
    pub max_files: i64,
    pub max_file_bytes: i64,
    pub max_total_bytes: i64,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct HttpsLimits {
    pub allow_hosts: Vec<String>,
    pub max_requests: i64,
    pub max_response_bytes: i64,
    pub timeout_millis: i64,
}

/// Nothing of declined work has run or ever will.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Declined {
    Full,
    Unsupported,
    /// It, or its parent, was stopped first.
    Stopped,
    /// It is for another owner, or its parent is not running.
    ContextLost,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    /// The executor's own, now.
    pub owner: String,
    pub state: State,
    /// For a parent, of its initial task.
    pub outcome: Option<Outcome>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum State {
    /// Its hand-off may yet arrive, or it was another owner's and may still run.
    Unknown,
    /// Something of it runs. That is so of a parent until it is stopped, dies or reaches its deadline.
    Running,
    /// Nothing of it runs or ever can. Say this of another owner's work only on evidence.
    Gone,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Outcome {
    pub succeeded: bool,
    /// Within `outputBytes`. A turn that succeeded must have it.
    pub output: Option<String>,
    #[serde(flatten)]
    pub evidence: Evidence,
}

/// These go into the operation's status as they are.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Evidence {
    /// At most 4096 bytes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// `blake3:`. Work that succeeded must have it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub receipt_digest: Option<String>,
    /// `blake3:`
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent_id: Option<String>,
    /// `blake3:`. The controller shows a turn's answer only if it is set.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub child_id: Option<String>,
    /// At most 4096 bytes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cell_id: Option<String>,
    /// This and `substrate` are JSON of at most 64 KiB each.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub execution: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub substrate: Option<Value>,
}

impl Outcome {
    /// Whether it keeps to the forms and sizes above, without which the controller would reject it.
    pub fn is_well_formed(&self, output_bytes: i64, is_turn: bool) -> bool {
        let Evidence { reason, receipt_digest, parent_id, child_id, cell_id, execution, substrate } =
            &self.evidence;
        let is_complete = receipt_digest.is_some() && (self.output.is_some() || !is_turn);
        (is_complete || !self.succeeded)
            && self.output.iter().all(|output| output.len() as i64 <= output_bytes)
            && [reason, cell_id].into_iter().flatten().all(|text| text.len() <= 4096)
            && [receipt_digest, parent_id, child_id]
                .into_iter()
                .flatten()
                .all(|hash| is_hash("blake3:", hash))
            && [execution, substrate]
                .into_iter()
                .flatten()
                .all(|json| json.to_string().len() <= 64 << 10)
    }
}

/// Whether `text` is the prefix and 64 lower-case hex digits.
pub fn is_hash(prefix: &str, text: &str) -> bool {
    text.strip_prefix(prefix).is_some_and(|hex| {
        hex.len() == 64 && hex.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
    })
}
