//! The cases file: decisions, vectors and ledger sequences.

use std::collections::BTreeMap;
use std::io::Read;

use anyhow::{Context, Result, ensure};
use celln_authz::{Amount, ArtifactLimits, HttpsLimits, LivePolicy, Tool, ToolLimits};
use flate2::read::MultiGzDecoder;
use serde::Deserialize;

use crate::WireContext;

const API_VERSION: &str = "celln.sympozium.ai/conformance-cases-v2";
/// The largest size of an unpacked file of cases, and of a whole bundle, in bytes.
pub const MAX_FILE_BYTES: u64 = 64 << 20;

/// The decisions, vectors and ledger sequences of one file of cases.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Cases {
    api_version: String,
    pub(crate) decisions: BTreeMap<String, Decision>,
    pub(crate) vectors: Vec<Vector>,
    sequences: Option<Vec<Sequence>>,
}

impl Cases {
    /// Parses the content of `cases.json` or `cases.json.gz`.
    ///
    /// # Errors
    /// Fails if the file cannot be unpacked, is over [`MAX_FILE_BYTES`], is not a file of cases with the known
    /// `apiVersion`, or has no cases.
    pub fn parse(file: &[u8]) -> Result<Self> {
        let reader: Box<dyn Read> = if file.starts_with(b"\x1f\x8b") {
            Box::new(MultiGzDecoder::new(file))
        } else {
            Box::new(file)
        };
        let mut json = Vec::new();
        reader.take(MAX_FILE_BYTES + 1).read_to_end(&mut json).context("cannot unpack it")?;
        ensure!(
            json.len() as u64 <= MAX_FILE_BYTES,
            "it is over the limit of {} MiB",
            MAX_FILE_BYTES >> 20
        );
        let cases: Self = serde_json::from_slice(&json)?;
        ensure!(cases.api_version == API_VERSION, "its `apiVersion` is not `{API_VERSION}`");
        ensure!(!cases.vectors.is_empty() || !cases.sequences().is_empty(), "it has no cases");
        Ok(cases)
    }

    pub(crate) fn sequences(&self) -> &[Sequence] {
        self.sequences.as_deref().unwrap_or_default()
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Decision {
    pub canonical: String,
    #[serde(default)]
    pub request_canonical: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Vector {
    pub name: String,
    pub decision_ref: String,
    pub expect: Expect,
    #[serde(flatten)]
    pub evaluator: Evaluator,
}

#[derive(Deserialize)]
#[serde(tag = "evaluator", rename_all = "lowercase")]
pub enum Evaluator {
    Verify {
        #[serde(default)]
        credential: String,
        verify: Box<WireContext>,
    },
    Resolver {
        resolver: Live,
    },
    /// Tests an issuer. This is our extension: the contract's own bundle has no way to test one.
    Issue {
        issue: Issuing,
    },
}

#[derive(Deserialize)]
pub struct Issuing {
    pub operation: String,
    pub now: i64,
    pub exp: Option<i64>,
}

#[derive(Deserialize)]
pub struct Expect {
    pub outcome: String,
    pub reason: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Sequence {
    pub name: String,
    #[serde(with = "AmountFields")]
    pub run_cap: Amount,
    #[serde(with = "AmountFields")]
    pub turn_cap: Amount,
    pub actions: Vec<Action>,
}

#[derive(Deserialize)]
#[serde(remote = "Amount", rename_all = "camelCase")]
struct AmountFields {
    requests: u64,
    output_tokens: u64,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Action {
    pub turn_id: String,
    pub id: String,
    pub digest: String,
    pub reserve_output: i64,
    pub expect: String,
}

/// The live policy and tools that a resolver vector gives. The lists are optional because Go writes an empty list as
/// null.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Live {
    policy_present: bool,
    #[serde(default)]
    policy_digest: String,
    tool_order: Option<Vec<LiveTool>>,
    policy_limits: Option<Vec<Limits>>,
}

#[derive(Deserialize)]
struct LiveTool {
    name: String,
    revision: String,
    hash: String,
    limits: Limits,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Limits {
    timeout_millis: i64,
    memory_bytes: i64,
    argument_bytes: i64,
    output_bytes: i64,
    workspace: String,
    effects: String,
    artifacts: Option<Artifacts>,
    https: Option<Https>,
}

#[derive(Deserialize)]
struct Artifacts(#[serde(with = "ArtifactFields")] ArtifactLimits);

#[derive(Deserialize)]
#[serde(remote = "ArtifactLimits", rename_all = "camelCase")]
struct ArtifactFields {
    operation: String,
    max_operations: i64,
    max_files: i64,
    max_file_bytes: i64,
    max_total_bytes: i64,
}

#[derive(Deserialize)]
struct Https(#[serde(with = "HttpsFields")] HttpsLimits);

#[derive(Deserialize)]
#[serde(remote = "HttpsLimits", rename_all = "camelCase")]
struct HttpsFields {
    allow_hosts: Vec<String>,
    max_requests: i64,
    max_response_bytes: i64,
    timeout_millis: i64,
}

impl From<&Live> for LivePolicy {
    fn from(live: &Live) -> Self {
        let tool = |tool: &LiveTool| Tool {
            name: tool.name.clone(),
            revision: tool.revision.clone(),
            hash: tool.hash.clone(),
            limits: (&tool.limits).into(),
        };
        Self {
            policy_digest: live.policy_present.then(|| live.policy_digest.clone()),
            tools: live.tool_order.iter().flatten().map(tool).collect(),
            policy_limits: live.policy_limits.iter().flatten().map(Into::into).collect(),
        }
    }
}

impl From<&Limits> for ToolLimits {
    fn from(limits: &Limits) -> Self {
        Self {
            timeout_millis: limits.timeout_millis,
            memory_bytes: limits.memory_bytes,
            argument_bytes: limits.argument_bytes,
            output_bytes: limits.output_bytes,
            workspace: limits.workspace.clone(),
            effects: limits.effects.clone(),
            artifacts: limits.artifacts.as_ref().map(|block| block.0.clone()),
            https: limits.https.as_ref().map(|block| block.0.clone()),
        }
    }
}
