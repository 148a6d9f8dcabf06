//! Defines the decision, which is the document that a resolver signs and that every verifier checks.

mod access;
mod checks;
mod identity;
mod json;
mod names;
mod request;
mod schema;
mod summary;

use bumpalo::Bump;

pub use access::access_decision;
pub use checks::ValidDecision;
pub use identity::{incarnation, operation_id, runtime_digest};
pub use request::{execution_request, request_digest};
pub use schema::{MAX_MODEL_REQUESTS, MAX_OUTPUT_TOKENS, MAX_TOOLS, MAX_TURNS};

use crate::api::{self, Check, Failure, Reason};
use crate::digest;
use crate::field_error::{Verdict, bytes};
use crate::json::{Document, MAX_DOCUMENT_BYTES, Parser, Reading, Shape, Value};
use crate::limits::ToolLimits;

pub const API_VERSION: &str = "celln.sympozium.ai/authorisation-decision-v1";
pub const KIND: &str = "CellnAuthorisationDecision";

pub const MAX_ADMISSION_WINDOW: i64 = 60;
/// The number of seconds by which two clocks may disagree.
pub const SKEW: i64 = 5;
/// The paths of the decision's members that a follow-up turn may not change.
pub const FIXED_FOR_A_RUN: [&str; 12] = [
    "/clusterId",
    "/run",
    "/runtime",
    "/agent",
    "/policy",
    "/tools",
    "/route",
    "/parent/incarnation",
    "/budget/budgetId",
    "/budget/runCap",
    "/budget/maxTurns",
    "/budget/parentDeadlineUnix",
];

pub fn check_decision(text: &[u8]) -> Result<api::Decision, Failure> {
    let arena = Bump::with_capacity(8192);
    let (decision, document) = Decision::parse(text, &arena)?;
    Ok(decision.summary(digest::sha256(&document.canonical())))
}

/// A decision whose members have the right JSON types. Their values are not judged until [`Decision::check`] runs.
pub struct Decision<'a> {
    pub api_version: &'a str,
    pub kind: &'a str,
    pub cluster_id: &'a str,
    pub run: Run<'a>,
    pub subject: Subject<'a>,
    pub agent: Subject<'a>,
    pub operation: &'a str,
    pub lifecycle: &'a str,
    pub parent: Option<Parent<'a>>,
    pub runtime: Runtime<'a>,
    pub policy: PolicySet<'a>,
    pub tools: Vec<Tool<'a>>,
    pub route: Route<'a>,
    pub budget: Budget<'a>,
    pub windows: api::Windows,
    pub request_digest: &'a str,
}

impl<'a> Decision<'a> {
    /// Parses a decision and runs every decision check on it.
    pub fn parse(
        text: &'a [u8],
        arena: &'a Bump,
    ) -> Result<(ValidDecision<'a>, Document<'a>), Failure> {
        let document = bytes("", text.len(), 0..=MAX_DOCUMENT_BYTES)
            .and_then(|()| Parser::new(arena).strict(text))
            .or_refuse(Check::DecisionJson, Reason::CredMalformed)?;
        Ok((Self::from_json(document.value)?, document))
    }

    /// Runs the decision checks on a value that was parsed as part of a larger strict document.
    pub fn from_json(json: Value<'a>) -> Result<ValidDecision<'a>, Failure> {
        Reading::of(json, Shape::Exact, Self::read)
            .finish()
            .or_refuse(Check::DecisionShape, Reason::CredMalformed)?
            .check()
    }
}

pub struct Run<'a> {
    pub namespace: &'a str,
    pub namespace_uid: &'a str,
    pub name: &'a str,
    pub uid: &'a str,
    pub spec_sha256: &'a str,
}

pub struct Subject<'a> {
    pub kind: &'a str,
    pub namespace: &'a str,
    pub name: &'a str,
    pub uid: &'a str,
    pub spec_sha256: &'a str,
}

#[derive(Clone, Copy)]
pub struct Parent<'a> {
    pub incarnation: &'a str,
    pub turn_id: Option<&'a str>,
}

pub struct Runtime<'a> {
    pub name: &'a str,
    pub uid: &'a str,
    pub revision: &'a str,
    pub spec_sha256: &'a str,
}

pub struct PolicySet<'a> {
    pub profile: &'a str,
    pub revision: &'a str,
    pub digest: &'a str,
}

pub struct Tool<'a> {
    pub name: &'a str,
    pub revision: &'a str,
    pub hash: &'a str,
    pub limits: ToolLimits<'a>,
}

pub struct Route<'a> {
    pub connection_uid: Option<&'a str>,
    pub connection_spec_sha256: &'a str,
    pub provider: &'a str,
    pub protocol: &'a str,
    pub model: &'a str,
    pub endpoint_origin: &'a str,
    pub auth: &'a str,
    pub streaming: bool,
    pub credential_source: Option<CredentialSource<'a>>,
}

impl Route<'_> {
    pub fn has_model(&self) -> bool {
        self.provider != Self::MODEL_FREE.provider
    }

    pub const MODEL_FREE: Self = Self {
        connection_uid: None,
        connection_spec_sha256: "",
        provider: "none",
        protocol: "none",
        model: "",
        endpoint_origin: "",
        auth: "none",
        streaming: false,
        credential_source: None,
    };
}

pub struct CredentialSource<'a> {
    pub kind: &'a str,
    pub secret_uid: &'a str,
    pub secret_name: &'a str,
    pub secret_key: &'a str,
}

pub struct Budget<'a> {
    pub id: &'a str,
    pub run_cap: Cap,
    pub turn_cap: Cap,
    pub max_turns: i64,
    pub parent_deadline: i64,
    pub turn_deadline: i64,
}

#[derive(Clone, Copy)]
pub struct Cap {
    pub requests: i64,
    pub output_tokens: i64,
}
