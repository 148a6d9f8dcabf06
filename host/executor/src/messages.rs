//! The messages between admission and an executor. Over HTTP each is JSON, with these names in camel case.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

/// What an executor says about itself.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Description {
    /// The name of the executor's live state, as `sha256:` and 64 hex digits.
    pub owner: String,
    /// The brokers that the executor enforces, out of `celln.scoped-artifacts/v1`, `celln.scoped-artifacts/v2` and
    /// `celln.scoped-https/v1`. Admission refuses work that needs a broker which is not listed.
    pub contracts: Vec<String>,
}

/// The identifiers by which an executor knows an operation.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Name {
    /// The operation ID.
    pub id: String,
    /// The owner for which the operation was admitted.
    pub owner: String,
    /// The parent's operation ID, if the operation is a follow-up turn.
    pub parent: Option<String>,
}

/// An admitted start or turn, as it is handed off. The type has no `Debug`, because it holds a prompt and a
/// credential.
#[derive(Clone, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Work {
    /// The operation's identifiers.
    pub name: Name,
    /// The prepare body, `{operation, decision}`. The payload, persona, profile and tools are in
    /// `operation.resolution.execution`, and each tool's limits in `decision.tools`.
    pub prepared: Box<RawValue>,
    /// The decision's digest, from which the IDs of requests to the model gateway are made.
    pub decision_digest: String,
    /// The limits that the executor must enforce.
    pub limits: Limits,
    /// When the task or turn must have ended, in Unix seconds.
    pub deadline: i64,
    /// When the parent must have ended, in Unix seconds. A one-shot has no such deadline.
    pub parent_deadline: Option<i64>,
    /// The credential for the model gateway, if the route has a model.
    pub model_permit: Option<String>,
}

impl Work {
    /// Returns whether the work stays alive after its initial task, to take follow-up turns.
    pub fn is_parent(&self) -> bool {
        self.parent_deadline.is_some() && self.name.parent.is_none()
    }
}

/// The limits of one operation.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Limits {
    /// The longest that the work may run.
    pub timeout_millis: i64,
    /// The most memory that the work may use.
    pub memory_bytes: i64,
    /// The largest task that the work may be given.
    pub task_bytes: i64,
    /// The largest output that the work may report.
    pub output_bytes: i64,
    /// The limits of each tool that has the artifact broker. All have the same numbers, which apply to the operation
    /// as a whole.
    pub artifacts: Vec<ArtifactLimits>,
    /// The limits of GET requests.
    pub https: Option<HttpsLimits>,
    /// The limits of POST requests, which only the dialect `sympozium-0.12` allows.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub https_post: Option<PostLimits>,
}

/// The allowance for POST requests, which is separate from that for GET. A POST is never redirected.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PostLimits {
    /// The limits that POST requests have in the same form as GET requests.
    #[serde(flatten)]
    pub https: HttpsLimits,
    /// The largest body that a request may have.
    pub max_body_bytes: i64,
}

/// The limits of the artifact broker.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ArtifactLimits {
    /// What the tool may do with artifacts, such as `read` or `write`.
    pub operation: String,
    /// The most calls to the broker.
    pub max_operations: i64,
    /// The most files.
    pub max_files: i64,
    /// The largest size of one file.
    pub max_file_bytes: i64,
    /// The largest size of all files together.
    pub max_total_bytes: i64,
}

/// The limits of the HTTPS broker.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct HttpsLimits {
    /// The hosts to which requests may go.
    pub allow_hosts: Vec<String>,
    /// The most requests.
    pub max_requests: i64,
    /// The largest size of one response.
    pub max_response_bytes: i64,
    /// The longest that one request may take.
    pub timeout_millis: i64,
}

/// Why an executor did not take work. Nothing of declined work has run or ever will.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Declined {
    /// The executor has no room for more work.
    Full,
    /// The executor does not run this kind of work.
    Unsupported,
    /// The work or its parent was stopped before the hand-off arrived.
    Stopped,
    /// The work is for another owner, or its parent is not running.
    ContextLost,
}

/// What an executor knows about one operation.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    /// The executor's current owner, which may differ from the operation's.
    pub owner: String,
    /// Whether anything of the operation runs.
    pub state: State,
    /// How the work ended, if it has. A parent's outcome is that of its initial task.
    pub outcome: Option<Outcome>,
}

/// Whether anything of an operation runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum State {
    /// The hand-off may yet arrive, or the work was another owner's and may still run.
    Unknown,
    /// Some part of the operation runs. A parent runs until it is stopped, dies or reaches its deadline.
    Running,
    /// Nothing of the operation runs or ever can. Report this for another owner's work only on evidence.
    Gone,
}

/// How a task or a turn ended.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Outcome {
    /// Whether the work succeeded.
    pub succeeded: bool,
    /// The work's output, of at most `outputBytes`. A turn that succeeded must have one.
    pub output: Option<String>,
    /// The reason, the receipt and any other evidence.
    #[serde(flatten)]
    pub evidence: Evidence,
}

/// The details of an outcome, which are copied unchanged into the operation's status.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Evidence {
    /// Why the work ended as it did, in at most 4096 bytes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// The `blake3:` hash of the receipt. Work that succeeded must have one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub receipt_digest: Option<String>,
    /// The parent's identity, as a `blake3:` hash.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent_id: Option<String>,
    /// The child's identity, as a `blake3:` hash. The controller shows a turn's answer only if this is set.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub child_id: Option<String>,
    /// The ID of the cell that ran the work, in at most 4096 bytes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cell_id: Option<String>,
    /// Details of the execution, as at most 64 KiB of JSON.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub execution: Option<Value>,
    /// Details of what the work ran on, as at most 64 KiB of JSON.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub substrate: Option<Value>,
}

impl Outcome {
    /// Returns whether every field has the documented form and size. The controller would reject any other outcome.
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

/// Returns whether `text` is the prefix followed by 64 lower-case hex digits.
pub fn is_hash(prefix: &str, text: &str) -> bool {
    text.strip_prefix(prefix).is_some_and(|hex| {
        hex.len() == 64 && hex.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
    })
}
