//! Reads the AgentRun, which is one request to do work.

use super::{Reference, Spec};
use crate::decision::{MAX_MODEL_REQUESTS, MAX_OUTPUT_TOKENS, MAX_TURNS};
use crate::field_error::{FieldErrors, absent, between, equal, flag, one_of, present};
use crate::json::{Fields, Path, Value};

pub const MAX_LEASE_SECONDS: i64 = 86_400;

pub struct Run<'a> {
    pub agent_ref: &'a str,
    pub backend: &'a str,
    pub has_legacy_celln: bool,
    pub selection: Option<Selection<'a>>,
    pub task: Value<'a>,
    pub system_prompt: &'a str,
    pub timeout: &'a str,
    lifecycle: &'a str,
    pub enduring: Option<Enduring>,
    pub model: Model<'a>,
    /// An error for each setting of the run that only a pod can honour.
    pub pod_features: FieldErrors,
}

pub struct Selection<'a> {
    pub runtime_ref: &'a str,
    pub has_legacy_tools: bool,
    pub tools: Vec<Reference<'a>>,
}

#[derive(Clone, Copy)]
pub struct Enduring {
    pub lease_seconds: i64,
    pub turns: i64,
    pub requests: i64,
    pub output_tokens: i64,
    require_tool_call: bool,
}

pub struct Model<'a> {
    pub name: &'a str,
    pub connection_ref: &'a str,
    pub connection_revision: &'a str,
    pub provider: &'a str,
    pub protocol: &'a str,
    pub base_url: &'a str,
    pub credential_profile: &'a str,
    pub allow_insecure: bool,
    pub thinking: &'a str,
    /// The name of each field that would bypass the connection, and whether the run sets it.
    pub bypasses: [(&'static str, bool); 5],
}

#[derive(Clone, Copy, PartialEq)]
pub enum Class {
    Direct,
    Harness,
    Enduring,
}

impl Class {
    pub const ALL: [Self; 3] = [Self::Direct, Self::Harness, Self::Enduring];

    pub fn in_policy(self) -> &'static str {
        match self {
            Self::Direct => "direct-one-shot",
            Self::Harness => "harness-one-shot",
            Self::Enduring => "enduring",
        }
    }

    pub fn in_profile(self) -> &'static str {
        if self == Self::Enduring { "enduring" } else { "disposable-one-shot" }
    }
}

impl<'a> Spec<'a> for Run<'a> {
    fn read(spec: &mut Fields<'a, '_>) -> Self {
        Self {
            agent_ref: spec.text("agentRef"),
            backend: spec.text("backend"),
            has_legacy_celln: !spec.any("celln").is_null(),
            selection: spec.nullable_object("cellnSelection", |selection| Selection {
                runtime_ref: selection.text("runtimeRef"),
                has_legacy_tools: !selection.items("toolRefs").is_empty(),
                tools: selection.objects("clusterToolRefs", Reference::read),
            }),
            task: spec.any("task"),
            system_prompt: spec.text("systemPrompt"),
            timeout: spec.text("timeout"),
            lifecycle: spec.text("executionLifecycle"),
            enduring: spec.nullable_object("enduring", |enduring| Enduring {
                lease_seconds: enduring.integer("leaseSeconds"),
                turns: enduring.integer("maxTurns"),
                requests: enduring.integer("maxModelRequests"),
                output_tokens: enduring.integer("maxOutputTokens"),
                require_tool_call: enduring.flag("requireToolCall"),
            }),
            model: spec.object("model", Model::read),
            pod_features: read_pod_features(spec),
        }
    }
}

impl<'a> Run<'a> {
    pub fn class(&self) -> Class {
        let Model { name, connection_ref, provider, .. } = self.model;
        match (self.lifecycle, [name, connection_ref, provider]) {
            ("enduring", _) => Class::Enduring,
            (_, ["", "", ""]) => Class::Direct,
            _ => Class::Harness,
        }
    }

    pub fn tools(&self) -> &[Reference<'a>] {
        self.selection.as_ref().map_or(&[], |selection| &selection.tools)
    }

    pub fn lifecycle_errors(&self) -> FieldErrors {
        let mut errors = FieldErrors::default();
        errors.add(match self.lifecycle {
            "" | "one-shot" => absent("/enduring", self.enduring.is_some()),
            "enduring" => present("/enduring", self.enduring.is_some()),
            other => one_of("/executionLifecycle", other, &["one-shot", "enduring"]),
        });
        if let Some(enduring) = self.enduring {
            errors.add(between(
                "/enduring/leaseSeconds",
                enduring.lease_seconds,
                1..=MAX_LEASE_SECONDS,
            ));
            errors.add(between("/enduring/maxTurns", enduring.turns, 1..=MAX_TURNS));
            errors.add(between(
                "/enduring/maxModelRequests",
                enduring.requests,
                0..=MAX_MODEL_REQUESTS,
            ));
            errors.add(between(
                "/enduring/maxOutputTokens",
                enduring.output_tokens,
                0..=MAX_OUTPUT_TOKENS,
            ));
            errors.add(flag("/enduring/requireToolCall", enduring.require_tool_call, false));
        }
        errors
    }
}

impl<'a> Model<'a> {
    fn read(model: &mut Fields<'a, '_>) -> Self {
        let bypasses = [
            "authSecretRef",
            "modelRef",
            "providerHeaders",
            "providerHeadersSecretRef",
            "nodeSelector",
        ];
        Self {
            name: model.text("model"),
            connection_ref: model.text("connectionRef"),
            connection_revision: model.text("connectionRevision"),
            provider: model.text("provider"),
            protocol: model.text("protocol"),
            base_url: model.text("baseURL"),
            credential_profile: model.text("credentialProfile"),
            allow_insecure: model.flag("allowInsecure"),
            thinking: model.text("thinking"),
            bypasses: bypasses.map(|name| (name, !model.any(name).is_empty())),
        }
    }
}

fn read_pod_features(spec: &mut Fields<'_, '_>) -> FieldErrors {
    let mut errors = FieldErrors::default();
    for name in ["env", "skills", "imagePullSecrets", "volumes", "volumeMounts"] {
        errors.add(absent(Path::Root.member(name), !spec.any(name).is_empty()));
    }
    for name in ["parent", "sandbox", "agentSandbox", "toolPolicy", "lifecycle"] {
        errors.add(absent(Path::Root.member(name), !spec.any(name).is_null()));
    }
    for (name, default) in [("canaryMode", false), ("dryRun", false), ("useContext", true)] {
        let value = spec.nullable(name, Fields::flag).unwrap_or(default);
        errors.add(flag(Path::Root.member(name), value, default));
    }
    for (name, default) in [("mode", "task"), ("cleanup", "delete")] {
        let value = Some(spec.text(name)).filter(|value| !value.is_empty()).unwrap_or(default);
        errors.add(equal(Path::Root.member(name), value, default));
    }
    errors
}
