//! The CellnExecutionPolicy: what the namespaces that it selects may use.

use super::catalogue::{DeclaredLimits, RuntimeLimits};
use super::selector::Selector;
use super::{Reference, Spec};
use crate::json::{Fields, Shape, Texts};

pub struct Policy<'a> {
    pub selector: Selector<'a>,
    pub profiles: Vec<Entry<'a, RuntimeLimits<'a>>>,
    pub tools: Vec<Entry<'a, DeclaredLimits<'a>>>,
    pub lifecycles: Texts<'a>,
    pub routes: Vec<AllowedRoute<'a>>,
    pub ceilings: Ceilings,
    pub allowed_origins: Texts<'a>,
    pub denied_origins: Texts<'a>,
}

/// Allows one revision of a profile or a tool, and may narrow its limits.
pub struct Entry<'a, L> {
    pub reference: Reference<'a>,
    pub limits: Option<Box<L>>,
}

pub struct AllowedRoute<'a> {
    pub provider: &'a str,
    pub protocol: &'a str,
    pub auth: &'a str,
    pub models: Texts<'a>,
    pub origins: Texts<'a>,
    pub allow_insecure: bool,
}

pub struct Ceilings {
    pub turns: i64,
    pub requests: i64,
    pub output_tokens: i64,
    pub lease_seconds: i64,
    pub turn_seconds: i64,
}

impl<'a> Spec<'a> for Policy<'a> {
    /// A misspelt key may be a restriction that would otherwise be lost.
    const SHAPE: Shape = Shape::Closed;

    fn read(spec: &mut Fields<'a, '_>) -> Self {
        Self {
            selector: Selector::read(spec),
            profiles: spec
                .objects("runtimeProfiles", |entry| Entry::read(entry, RuntimeLimits::read)),
            tools: spec.objects("tools", |entry| Entry::read(entry, DeclaredLimits::read)),
            lifecycles: spec.texts("lifecycles"),
            routes: spec.objects("routes", |route| AllowedRoute {
                provider: route.text("provider"),
                protocol: route.text("protocol"),
                auth: route.text("auth"),
                models: route.texts("models"),
                origins: route.texts("endpointOrigins"),
                allow_insecure: route.flag("allowInsecure"),
            }),
            ceilings: spec.object("ceilings", |ceilings| Ceilings {
                turns: ceilings.integer("maxTurns"),
                requests: ceilings.integer("maxModelRequests"),
                output_tokens: ceilings.integer("maxOutputTokens"),
                lease_seconds: ceilings.integer("maxParentLeaseSeconds"),
                turn_seconds: ceilings.integer("maxTurnSeconds"),
            }),
            allowed_origins: spec.texts("allowedOrigins"),
            denied_origins: spec.texts("deniedOrigins"),
        }
    }
}

impl<'a, L> Entry<'a, L> {
    fn read(fields: &mut Fields<'a, '_>, read_limits: fn(&mut Fields<'a, '_>) -> L) -> Self {
        Self {
            reference: fields.object("ref", Reference::read),
            limits: fields.nullable_object("limits", read_limits).map(Box::new),
        }
    }
}
