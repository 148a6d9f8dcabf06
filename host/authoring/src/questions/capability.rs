//! Something that a run may be able to do, and a request that would do it.

use std::fmt;

use anyhow::{Context, Result, ensure};
use celln_authz::{
    AllowedRoute, AllowedTool, CeilingKind, FindingCode, Permissions, Resolution, RunClass,
};

use crate::ceilings::{largest_grant, value, whole_ceilings};
use crate::diff::compare::is_usable;
use crate::diff::routes::any_model;
use crate::diff::witness::{NOW, Probe};

/// Something that a run may be able to do. `who-can` asks about one, and an invariant forbids some.
#[derive(Clone)]
pub enum Capability {
    /// Using the tool with this name, in any revision.
    Tool(String),
    /// Using the model with this name, from any provider.
    Model(String),
    /// Calling a model at this origin, which has no path and is in lower case.
    Origin(String),
    /// Reaching this host through a tool. The name is in lower case.
    Host(String),
    /// Starting a run of this class.
    Lifecycle(RunClass),
    /// Using any tool that has external side effects.
    SideEffects,
    /// Being granted more than this of one of a policy's ceilings.
    Above(CeilingKind, i64),
}

impl Capability {
    /// Takes a URL as a user typed it, and keeps its origin.
    ///
    /// # Errors
    /// Fails if the URL is not HTTP or HTTPS, has a user, or does not name exactly one host.
    pub fn origin(url: &str) -> Result<Self> {
        let url = url.to_lowercase();
        let parts = url.split_once("://").filter(|(scheme, _)| ["https", "http"].contains(scheme));
        let (scheme, rest) = parts.context("an origin must start with `https://` or `http://`")?;
        let authority = rest.split(['/', '?', '#']).next().unwrap_or(rest);
        ensure!(
            !authority.is_empty() && !authority.contains(['*', '@', ' ']),
            "an origin must name one host, with no `*` and no user"
        );
        Ok(Self::Origin(format!("{scheme}://{authority}")))
    }

    /// Takes a host's name as a user typed it.
    ///
    /// # Errors
    /// Fails if the name is empty, or has a scheme, a port, a path, a space or `*`.
    pub fn host(name: &str) -> Result<Self> {
        ensure!(
            !name.is_empty() && !name.contains(['/', ':', '*', ' ']),
            "a host must be one name, with no scheme, port, path or `*`"
        );
        Ok(Self::Host(name.to_lowercase()))
    }

    /// Takes a model's name as a user typed it.
    ///
    /// # Errors
    /// Fails if the name is empty or `*`.
    pub fn model(name: &str) -> Result<Self> {
        ensure!(!name.is_empty() && name != "*", "a model must be one name, and not `*`");
        Ok(Self::Model(name.into()))
    }

    /// Returns whether a policy that allows only `alone` withholds this capability from every namespace that it
    /// selects. Policies intersect, so no other policy can give it back.
    pub(super) fn is_withheld_by(&self, alone: &Permissions) -> bool {
        match self {
            Self::Tool(_) | Self::Host(_) | Self::SideEffects => {
                !alone.tools.iter().any(|tool| self.is_met_by(tool))
            }
            Self::Model(_) | Self::Origin(_) => self.route(alone).is_none(),
            Self::Above(kind, most) => value(&alone.ceilings, kind.limit()) <= Some(*most),
            Self::Lifecycle(class) => {
                // A ceiling too high for a decision is the one obstacle that another policy can remove.
                let mut causes = alone.removed.iter().flat_map(|removal| &removal.causes);
                !alone.profiles.iter().any(|profile| profile.classes.contains(class))
                    && !causes.any(|cause| cause.code == FindingCode::DecisionInvalid)
            }
        }
    }

    /// Builds a request that uses the capability, if the permissions allow one.
    pub(super) fn probe(&self, permissions: &Permissions) -> Option<Probe> {
        let route = self.route(permissions);
        let mut runs = permissions
            .profiles
            .iter()
            .flat_map(|profile| profile.classes.iter().map(move |class| (profile, *class)));
        runs.find_map(|(profile, class)| {
            let uses_model = class != RunClass::DirectOneShot;
            let mut probe = Probe {
                class,
                profile: profile.profile.clone(),
                tools: profile.toolbox.clone().unwrap_or_default(),
                route: if uses_model { Some(route.clone()?) } else { None },
                asks: Vec::new(),
            };
            match self {
                Self::Model(_) | Self::Origin(_) => uses_model.then_some(())?,
                Self::Lifecycle(wanted) => (class == *wanted).then_some(())?,
                Self::Above(kind, most) => {
                    (largest_grant(*kind, permissions, profile, class)? > *most).then_some(())?;
                    let limits = whole_ceilings(class).map(CeilingKind::limit);
                    probe.asks.extend(
                        limits.filter_map(|limit| {
                            Some((limit, value(&permissions.ceilings, limit)?))
                        }),
                    );
                }
                Self::Tool(_) | Self::Host(_) | Self::SideEffects => {
                    let tool = permissions.tools.iter().find(|tool| {
                        self.is_met_by(tool)
                            && is_usable(tool, class)
                            && (profile.toolbox.is_none() || probe.tools.contains(&tool.tool))
                    })?;
                    if profile.toolbox.is_none() {
                        probe.tools.push(tool.tool.clone());
                    }
                }
            }
            Some(probe)
        })
    }

    /// Returns whether an accepted probe proves the capability. Being accepted is proof enough, except that a granted
    /// number may still be too low.
    pub(super) fn is_shown_by(&self, accepted: &Resolution) -> bool {
        let Self::Above(kind, most) = self else { return true };
        kind.granted_in(&accepted.decision.budget, NOW) > *most
    }

    pub(super) fn is_met_by(&self, tool: &AllowedTool) -> bool {
        match self {
            Self::Tool(name) => tool.tool.name == *name,
            Self::Host(host) => tool
                .hosts
                .iter()
                .flatten()
                .any(|allowed| allowed == "*" || allowed.eq_ignore_ascii_case(host)),
            Self::SideEffects => tool.has_side_effects,
            Self::Model(_) | Self::Origin(_) | Self::Lifecycle(_) | Self::Above(..) => false,
        }
    }

    fn route(&self, permissions: &Permissions) -> Option<AllowedRoute> {
        let open = permissions.open_route.as_ref().map(|open| {
            let origin = if let Self::Origin(origin) = self { origin } else { &open.example };
            // A key is sent only over HTTPS.
            let auth = if origin.starts_with("https:") { "secret" } else { "none" };
            AllowedRoute { auth: auth.into(), ..any_model("any-provider", origin) }
        });
        let route = permissions.routes.iter().chain(&open).find(|route| match self {
            Self::Model(name) => route.model == "*" || route.model == *name,
            Self::Origin(origin) => without_default_port(&route.origin)
                .eq_ignore_ascii_case(without_default_port(origin)),
            _ => true,
        })?;
        let model = match self {
            Self::Model(name) => name,
            _ if route.model == "*" => "any-model",
            _ => &route.model,
        };
        Some(AllowedRoute { model: model.into(), ..route.clone() })
    }
}

/// Writes the words that follow "can", such as `use the tool fetch`. They are not escaped.
impl fmt::Display for Capability {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tool(name) => write!(out, "use the tool {name}"),
            Self::Model(name) => write!(out, "use the model {name}"),
            Self::Origin(origin) => write!(out, "call a model at {origin}"),
            Self::Host(host) => write!(out, "reach the host {host}"),
            Self::Lifecycle(class) => write!(out, "start a run with the lifecycle {class}"),
            Self::SideEffects => write!(out, "use a tool with external side effects"),
            Self::Above(kind, most) => write!(out, "be granted a {} above {most}", kind.limit()),
        }
    }
}

fn without_default_port(origin: &str) -> &str {
    origin.strip_suffix(if origin.starts_with("https:") { ":443" } else { ":80" }).unwrap_or(origin)
}
