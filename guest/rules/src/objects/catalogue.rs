//! Reads and validates what an operator publishes: runtime profiles and tools, with their limits.

use super::Spec;
use crate::api::{Form, Limit};
use crate::field_error::{
    Checked, FieldError, FieldErrors, absent, at_least, at_most, between, bytes, equal, items,
    matches, one_of, other_than, present, repeated, repeats,
};
use crate::json::{Fields, Texts};
use crate::limits::{
    ARTIFACT_OPERATIONS, RUNTIME_BOUNDS, SIDE_EFFECTS, ToolLimits, check_workspace,
};
use crate::pattern::{BLAKE3, ENTRY_POINT, HOST_NAME, PUBLISHER_KEY};

const JSON_STDIO: &str = "celln.json-stdio/v1";

/// The fields that a profile and a tool share.
pub struct Artifact<'a> {
    pub revision: &'a str,
    pub executable: &'a str,
    pub closure: &'a str,
    pub publisher_key: &'a str,
    pub entry_point: &'a str,
    platform: &'a str,
    lane: &'a str,
}

impl<'a> Artifact<'a> {
    fn read(spec: &mut Fields<'a, '_>) -> Self {
        Self {
            revision: spec.text("revision"),
            executable: hash(spec, "executable"),
            closure: hash(spec, "closure"),
            publisher_key: spec.text("publisherKey"),
            entry_point: spec.text("entryPoint"),
            platform: spec.text("platform"),
            lane: spec.text("lane"),
        }
    }

    fn errors(&self, lane: &str) -> FieldErrors {
        let mut errors = FieldErrors::default();
        errors.add(bytes("/revision", self.revision.len(), 1..=64));
        errors.add(matches("/executable/hash", self.executable, BLAKE3));
        errors.add(matches("/closure/hash", self.closure, BLAKE3));
        errors.add(matches("/publisherKey", self.publisher_key, PUBLISHER_KEY));
        errors.add(matches("/entryPoint", self.entry_point, ENTRY_POINT));
        errors.add(equal("/platform", self.platform, "linux/amd64"));
        errors.add(equal("/lane", self.lane, lane));
        errors
    }
}

fn hash<'a>(spec: &mut Fields<'a, '_>, name: &str) -> &'a str {
    spec.object(name, |fields| fields.text("hash"))
}

pub struct Profile<'a> {
    pub artifact: Artifact<'a>,
    contract_version: &'a str,
    mote: &'a str,
    pub lifecycles: Texts<'a>,
    pub limits: RuntimeLimits<'a>,
    pub json: Option<JsonLoop>,
    pub native: Option<NativeTurn>,
}

#[derive(Clone, Copy)]
pub struct JsonLoop {
    pub max_turns: i64,
    max_calls: i64,
}

#[derive(Clone, Copy)]
pub struct NativeTurn {
    pub requests: i64,
    pub output_tokens: i64,
}

impl<'a> Spec<'a> for Profile<'a> {
    fn read(spec: &mut Fields<'a, '_>) -> Self {
        Self {
            artifact: Artifact::read(spec),
            contract_version: spec.text("contractVersion"),
            mote: hash(spec, "mote"),
            lifecycles: spec.texts("lifecycles"),
            limits: spec.object("limits", RuntimeLimits::read),
            json: spec.nullable_object("json", |json| JsonLoop {
                max_turns: json.integer("maxTurns"),
                max_calls: json.integer("maxCalls"),
            }),
            native: spec.nullable_object("native", |native| NativeTurn {
                requests: native.integer("turnModelRequests"),
                output_tokens: native.integer("turnOutputTokens"),
            }),
        }
    }
}

impl Profile<'_> {
    pub fn errors(&self) -> FieldErrors {
        let mut errors = self.artifact.errors("agent");
        errors.add(other_than("/entryPoint", self.artifact.entry_point, "/pilot-fetch"));
        errors.add(equal("/contractVersion", self.contract_version, "celln.json-tools/v1"));
        errors.add(matches("/mote/hash", self.mote, BLAKE3));
        for (index, lifecycle) in self.lifecycles.iter().enumerate() {
            let known = ["disposable-one-shot", "enduring"];
            errors.add(one_of(format_args!("/lifecycles/{index}"), lifecycle, &known));
        }
        errors.add_under("/limits", &self.limits.errors());
        errors.add(present("/json", self.json.is_some()));
        if let Some(json) = self.json {
            errors.add(between("/json/maxTurns", json.max_turns, 1..=6));
            errors.add(between("/json/maxCalls", json.max_calls, 0..=16));
        }
        if let Some(native) = self.native {
            errors.add(at_least("/native/turnModelRequests", native.requests, 1));
            errors.add(at_least("/native/turnOutputTokens", native.output_tokens, 1));
        }
        errors
    }
}

#[derive(Clone, Copy)]
pub struct RuntimeLimits<'a> {
    /// The numeric limits, in the order of [`RUNTIME_BOUNDS`].
    pub numbers: [i64; 4],
    pub workspace: &'a str,
}

impl<'a> RuntimeLimits<'a> {
    pub fn read(fields: &mut Fields<'a, '_>) -> Self {
        let numbers = RUNTIME_BOUNDS.each_ref().map(|bound| fields.integer(bound.name));
        Self { numbers, workspace: fields.text("workspace") }
    }

    pub fn errors(&self) -> FieldErrors {
        let mut errors = FieldErrors::default();
        for (bound, number) in RUNTIME_BOUNDS.iter().zip(self.numbers) {
            errors.add(bound.check(number));
        }
        errors.add(check_workspace(self.workspace));
        errors
    }
}

pub struct Tool<'a> {
    pub artifact: Artifact<'a>,
    arguments_schema: &'a str,
    result_schema: &'a str,
    abi: &'a str,
    pub declared: DeclaredLimits<'a>,
}

impl<'a> Spec<'a> for Tool<'a> {
    fn read(spec: &mut Fields<'a, '_>) -> Self {
        Self {
            artifact: Artifact::read(spec),
            arguments_schema: hash(spec, "argumentsSchema"),
            result_schema: hash(spec, "resultSchema"),
            abi: spec.text("invocationABI"),
            declared: spec.object("limits", DeclaredLimits::read),
        }
    }
}

impl Tool<'_> {
    pub fn errors(&self) -> FieldErrors {
        let mut errors = self.artifact.errors("tool");
        errors.add(matches("/argumentsSchema/hash", self.arguments_schema, BLAKE3));
        errors.add(matches("/resultSchema/hash", self.result_schema, BLAKE3));
        let abis: &[_] = match self.declared.limits.broker() {
            Some(_) => &[JSON_STDIO],
            None => &[JSON_STDIO, "celln.argv/v1"],
        };
        errors.add(one_of("/invocationABI", self.abi, abis));
        errors.add_under("/limits", &self.declared.errors());
        errors
    }
}

/// Tool limits as a manifest writes them, with two retired lists that must stay empty.
pub struct DeclaredLimits<'a> {
    pub limits: ToolLimits<'a>,
    has_egress: bool,
    has_inputs: bool,
}

impl<'a> DeclaredLimits<'a> {
    pub fn read(fields: &mut Fields<'a, '_>) -> Self {
        Self {
            limits: ToolLimits::read(fields),
            has_egress: !fields.any("egress").is_empty(),
            has_inputs: !fields.any("inputs").is_empty(),
        }
    }

    pub fn errors(&self) -> FieldErrors {
        let limits = &self.limits;
        let mut errors = FieldErrors::default();
        limits.bounded().for_each(|(bound, number)| errors.add(bound.check(number)));
        errors.add(check_workspace(limits.workspace));
        errors.add(absent("/egress", self.has_egress));
        errors.add(absent("/inputs", self.has_inputs));
        errors.add(limits.check_broker_shape());
        errors.add_under("", &limits.broker_errors());
        errors
    }
}

impl ToolLimits<'_> {
    /// Checks that there is at most one broker, and that `effects` has the value that goes with it.
    pub fn check_broker_shape(&self) -> Checked {
        match (self.artifact_operation, self.hosts) {
            (Some(_), Some(_)) => Err(FieldError::unshown("/https", Form::Absent)),
            (Some("read" | "list" | "search"), None) => equal("/effects", self.effects, "none"),
            (Some("write" | "append" | "delete"), None) | (None, Some(_)) => {
                equal("/effects", self.effects, SIDE_EFFECTS)
            }
            (_, None) => self.check_effects(),
        }
    }

    /// Returns the errors in a broker's block, other than a number that is outside its own range.
    pub fn broker_errors(&self) -> FieldErrors {
        let mut errors = FieldErrors::default();
        if let Some(operation) = self.artifact_operation {
            errors.add(one_of("/artifacts/operation", operation, &ARTIFACT_OPERATIONS));
            let total = Limit::ArtifactTotalBytes;
            let file = Limit::ArtifactFileBytes;
            errors.add(at_least("/artifacts/maxTotalBytes", self.get(total), self.get(file)));
        }
        if let Some(hosts) = self.hosts {
            let inner = Limit::HttpsTimeout;
            let outer = Limit::ToolTimeout;
            errors.add(at_most("/https/timeoutMillis", self.get(inner), self.get(outer)));
            add_host_errors(hosts, &mut errors);
        }
        errors
    }
}

fn add_host_errors(hosts: Texts<'_>, errors: &mut FieldErrors) {
    if hosts.is_wildcard() {
        return;
    }
    errors.add(items("/https/allowHosts", hosts.len(), 1..=16));
    for (index, host) in hosts.iter().enumerate() {
        errors.add(matches(format_args!("/https/allowHosts/{index}"), host, HOST_NAME));
    }
    for (index, host) in repeats(hosts.iter()) {
        errors.add(Err(repeated(format_args!("/https/allowHosts/{index}"), host)));
    }
}
