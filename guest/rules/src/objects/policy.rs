//! Reads the CellnExecutionPolicy, which says what the namespaces that it selects may use.

use std::cell::OnceCell;
use std::ops::Deref;

use super::catalogue::{DeclaredLimits, RuntimeLimits};
use super::ceilings::Ceilings;
use super::selector::Selector;
use super::{Reference, Spec};
use crate::json::{Fields, Shape, Texts};

pub struct Policy<'a> {
    pub selector: Selector<'a>,
    pub profiles: PolicyEntries<'a, RuntimeLimits<'a>>,
    pub tools: PolicyEntries<'a, DeclaredLimits<'a>>,
    pub lifecycles: Texts<'a>,
    pub routes: Vec<AllowedRoute<'a>>,
    pub omits_routes: bool,
    pub ceilings: Ceilings,
    pub allowed_origins: Texts<'a>,
    pub denied_origins: Texts<'a>,
}

pub struct PolicyEntries<'a, L> {
    list: Vec<PolicyEntry<'a, L>>,
    /// The positions in `list`, sorted by reference.
    sorted: OnceCell<Vec<usize>>,
}

/// An entry that allows one revision of a profile or a tool, and may narrow its limits.
pub struct PolicyEntry<'a, L> {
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

impl<'a> Spec<'a> for Policy<'a> {
    /// Unknown keys are reported, because a misspelt key may be a restriction that would otherwise be lost.
    const SHAPE: Shape = Shape::Closed;

    fn read(spec: &mut Fields<'a, '_>) -> Self {
        Self {
            selector: Selector::read(spec),
            profiles: PolicyEntries::read(spec, "runtimeProfiles", RuntimeLimits::read),
            tools: PolicyEntries::read(spec, "tools", DeclaredLimits::read),
            lifecycles: spec.texts("lifecycles"),
            routes: spec.objects("routes", |route| AllowedRoute {
                provider: route.text("provider"),
                protocol: route.text("protocol"),
                auth: route.text("auth"),
                models: route.texts("models"),
                origins: route.texts("endpointOrigins"),
                allow_insecure: route.flag("allowInsecure"),
            }),
            omits_routes: !spec.has("routes"),
            ceilings: spec.object("ceilings", Ceilings::read),
            allowed_origins: spec.texts("allowedOrigins"),
            denied_origins: spec.texts("deniedOrigins"),
        }
    }
}

impl<'a, L> PolicyEntries<'a, L> {
    /// The length up to which scanning a list is faster than sorting it.
    const FEW: usize = 32;

    fn read(
        spec: &mut Fields<'a, '_>,
        name: &str,
        read_limits: fn(&mut Fields<'a, '_>) -> L,
    ) -> Self {
        let list = spec.objects(name, |entry| PolicyEntry {
            reference: entry.object("ref", Reference::read),
            limits: entry.nullable_object("limits", read_limits).map(Box::new),
        });
        Self { list, sorted: OnceCell::new() }
    }

    /// Returns the position of the first entry for this reference, and the entry.
    pub fn find(&self, wanted: Reference<'_>) -> Option<(usize, &PolicyEntry<'a, L>)> {
        let reference_at = |position: &usize| self.list.get(*position).map(|entry| entry.reference);
        let position = if self.list.len() <= Self::FEW {
            self.list.iter().position(|entry| entry.reference == wanted)?
        } else {
            let sorted = self.sorted.get_or_init(|| {
                let mut positions = Vec::from_iter(0..self.list.len());
                positions.sort_unstable_by_key(|position| (reference_at(position), *position));
                positions
            });
            let first = sorted.partition_point(|position| reference_at(position) < Some(wanted));
            *sorted.get(first).filter(|position| reference_at(position) == Some(wanted))?
        };
        Some((position, self.list.get(position)?))
    }
}

impl<'a, L> Deref for PolicyEntries<'a, L> {
    type Target = [PolicyEntry<'a, L>];

    fn deref(&self) -> &Self::Target {
        &self.list
    }
}
