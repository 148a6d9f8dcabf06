//! Runs the `decision-schema` check, which covers all that the decision's JSON Schema asks beyond the earlier checks.

use super::{Budget, Cap, Decision, KIND, Route, Subject, Tool};
use crate::api::Protocol;
use crate::api::{Lifecycle, Operation};
use crate::field_error::{
    Checked, FieldError, at_least, at_most, between, characters, equal, flag, items, matches,
    one_of,
};
use crate::limits::ARTIFACT_OPERATIONS;
use crate::pattern::{BLAKE3, SHA256};

pub const MAX_TOOLS: i64 = 24;
pub const MAX_TURNS: i64 = 1024;
pub const MAX_MODEL_REQUESTS: i64 = 6144;
pub const MAX_OUTPUT_TOKENS: i64 = 25_165_824;

impl Decision<'_> {
    pub(super) fn check_schema(&self) -> Result<(Operation, Lifecycle), FieldError> {
        let Self { run, runtime, policy, windows, .. } = self;
        equal("/kind", self.kind, KIND)?;
        for (path, value) in [
            ("/clusterId", self.cluster_id),
            ("/run/namespace", run.namespace),
            ("/run/namespaceUid", run.namespace_uid),
            ("/run/name", run.name),
            ("/run/uid", run.uid),
            ("/runtime/name", runtime.name),
            ("/runtime/uid", runtime.uid),
            ("/runtime/revision", runtime.revision),
            ("/policy/profile", policy.profile),
            ("/policy/revision", policy.revision),
        ] {
            id(path, value)?;
        }
        for (path, value) in [
            ("/run/specSha256", run.spec_sha256),
            ("/runtime/specSha256", runtime.spec_sha256),
            ("/policy/digest", policy.digest),
            ("/requestDigest", self.request_digest),
        ] {
            matches(path, value, SHA256)?;
        }
        self.subject.check_schema().map_err(|field_error| field_error.under("/subject"))?;
        self.agent.check_schema().map_err(|field_error| field_error.under("/agent"))?;
        if let Some(parent) = self.parent {
            matches("/parent/incarnation", parent.incarnation, BLAKE3)?;
            parent.turn_id.map_or(Ok(()), |turn| characters("/parent/turnId", turn, 1..=128))?;
        }
        items("/tools", self.tools.len(), 0..=MAX_TOOLS)?;
        self.check_each_tool(|tool| tool.check_schema())?;
        self.route.check_schema().map_err(|field_error| field_error.under("/route"))?;
        self.budget.check_schema().map_err(|field_error| field_error.under("/budget"))?;
        // The admission deadline needs no lower bound here, because `decision-window` keeps it at or above both of
        // these.
        at_least("/windows/issuedAt", windows.issued_at, 1)?;
        at_least("/windows/notBefore", windows.not_before, 1)?;
        Ok((Operation::of_decision(self.operation)?, Lifecycle::of_decision(self.lifecycle)?))
    }
}

impl Subject<'_> {
    fn check_schema(&self) -> Checked {
        one_of("/kind", self.kind, &["Agent", "AgentRuntime", "AgentRun"])?;
        id("/namespace", self.namespace)?;
        id("/name", self.name)?;
        id("/uid", self.uid)?;
        matches("/specSha256", self.spec_sha256, SHA256)
    }
}

impl Tool<'_> {
    fn check_schema(&self) -> Checked {
        id("/name", self.name)?;
        id("/revision", self.revision)?;
        matches("/hash", self.hash, BLAKE3)?;
        (self.limits.bounded())
            .try_for_each(|(bound, number)| bound.check(number))
            .map_err(|field_error| field_error.under("/limits"))?;
        if let Some(operation) = self.limits.artifact_operation {
            one_of("/limits/artifacts/operation", operation, &ARTIFACT_OPERATIONS)?;
        }
        let hosts = self.limits.hosts.unwrap_or_default();
        items("/limits/https/allowHosts", hosts.len(), 0..=16)?;
        hosts.iter().try_for_each(|host| id("/limits/https/allowHosts", host))
    }
}

impl Route<'_> {
    fn check_schema(&self) -> Checked {
        self.connection_uid.map_or(Ok(()), |uid| id("/modelConnectionUid", uid))?;
        characters("/modelConnectionSpecSha256", self.connection_spec_sha256, 0..=71)?;
        characters("/provider", self.provider, 1..=64)?;
        if self.protocol != "none" {
            Protocol::named("/protocol", self.protocol)?;
        }
        characters("/model", self.model, 0..=128)?;
        characters("/endpointOrigin", self.endpoint_origin, 0..=2048)?;
        flag("/streaming", self.streaming, false)?;
        let Some(source) = &self.credential_source else { return Ok(()) };
        equal("/credentialSource/kind", source.kind, "Secret")?;
        id("/credentialSource/secretUid", source.secret_uid)?;
        id("/credentialSource/secretName", source.secret_name)?;
        id("/credentialSource/secretKey", source.secret_key)
    }
}

impl Budget<'_> {
    fn check_schema(&self) -> Checked {
        matches("/budgetId", self.id, SHA256)?;
        self.run_cap.check_schema().map_err(|field_error| field_error.under("/runCap"))?;
        self.turn_cap.check_schema().map_err(|field_error| field_error.under("/turnCap"))?;
        // The `decision-turns` check has already applied the lower bounds of `maxTurns` and of the parent deadline.
        at_most("/maxTurns", self.max_turns, MAX_TURNS)?;
        at_least("/turnDeadlineUnix", self.turn_deadline, 1)
    }
}

impl Cap {
    fn check_schema(self) -> Checked {
        between("/requests", self.requests, 0..=MAX_MODEL_REQUESTS)?;
        between("/outputTokens", self.output_tokens, 0..=MAX_OUTPUT_TOKENS)
    }
}

fn id(path: &str, value: &str) -> Checked {
    characters(path, value, 1..=253)
}
