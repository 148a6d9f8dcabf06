//! Reads the Agent, and the AgentRuntime that wraps a runtime profile for a namespace.

use super::catalogue::RuntimeLimits;
use super::{Reference, Spec};
use crate::json::Fields;

pub struct Agent<'a> {
    pub runtime_ref: &'a str,
    pub auth_refs: Vec<AuthRef<'a>>,
    pub connection_ref: &'a str,
    /// The name of each list that only a pod can honour, and whether the Agent uses it.
    pub pod_features: [(&'static str, bool); 2],
}

pub struct AuthRef<'a> {
    pub provider: &'a str,
    pub secret: &'a str,
}

impl<'a> Spec<'a> for Agent<'a> {
    fn read(spec: &mut Fields<'a, '_>) -> Self {
        Self {
            runtime_ref: spec.text("runtimeRef"),
            auth_refs: spec.objects("authRefs", |auth| AuthRef {
                provider: auth.text("provider"),
                secret: auth.text("secret"),
            }),
            connection_ref: spec
                .object("execution", |execution| execution.text("modelConnectionRef")),
            pod_features: ["skills", "mcpServers"].map(|name| (name, !spec.any(name).is_empty())),
        }
    }
}

/// The spec of an AgentRuntime, which the contract calls the wrapper.
pub struct Wrapper<'a> {
    pub profile: Option<Reference<'a>>,
    pub limits: Option<RuntimeLimits<'a>>,
    pub has_legacy_celln: bool,
}

impl<'a> Spec<'a> for Wrapper<'a> {
    fn read(spec: &mut Fields<'a, '_>) -> Self {
        Self {
            profile: spec.nullable_object("cellnProfileRef", Reference::read),
            limits: spec.nullable_object("cellnLimits", RuntimeLimits::read),
            has_legacy_celln: !spec.any("celln").is_null(),
        }
    }
}
