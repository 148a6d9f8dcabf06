//! Finds the differences between two sets of permissions that some request could show.
//!
//! A request is a lifecycle with a profile, some tools, a route and a budget. Given the first two, the
//! rest are allowed independently of each other, so they are compared one at a time.

use std::collections::{BTreeSet, HashMap};

use anyhow::{Result, ensure};
use celln_authz::{
    AllowedProfile, AllowedRoute, AllowedTool, CeilingKind, Granted, Limit, Permissions, Reference,
    RunClass,
};

use super::routes::{RouteComparer, Routes};
use super::witness::Probe;
use crate::ceilings::{value, whole_ceilings};
use crate::selections::unmentioned;

/// The way in which an edit changes what is allowed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Direction {
    /// The new side allows something that the old side did not.
    Wider,
    /// The old side allowed something that the new side does not.
    Narrower,
}

impl Direction {
    /// Returns `wider` or `narrower`.
    pub fn name(self) -> &'static str {
        if self == Self::Wider { "wider" } else { "narrower" }
    }
}

/// The extent of a difference.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Amount {
    /// The subject is allowed on one side only.
    Whole,
    /// Both sides allow the subject, but one of its limits differs.
    Limit {
        /// The limit that differs.
        limit: Limit,
        /// The limit's value on the old side.
        before: i64,
        /// The limit's value on the new side.
        after: i64,
    },
}

/// One thing that an edit allows more or less of.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Difference {
    /// Whether the edit widens or narrows it.
    pub direction: Direction,
    /// The thing that changed, such as `tool fetch@r1`. It is not escaped.
    pub subject: String,
    /// Whether the whole subject changed, or one of its limits.
    pub amount: Amount,
}

impl Difference {
    /// Says what changed, in one clause. `quote` makes a user's text safe where the clause is shown.
    pub fn title(&self, quote: fn(&str) -> String) -> String {
        let subject = quote(&self.subject);
        match (self.amount, self.direction) {
            (Amount::Limit { limit, before, after }, _) => {
                format!("{subject}: {limit} from {before} to {after}")
            }
            (Amount::Whole, Direction::Wider) => format!("{subject} is now allowed"),
            (Amount::Whole, Direction::Narrower) => format!("{subject} is now refused"),
        }
    }
}

/// A callback that gets each difference, and a function that builds a request to show it. The request is built only
/// if the callback needs it.
pub type Report<'a> = &'a mut dyn FnMut(Difference, &dyn Fn() -> Probe);

pub fn compare(
    [before, after]: [&Permissions; 2],
    comparer: &mut RouteComparer<'_>,
    report: Report<'_>,
) -> Result<()> {
    if before == after {
        return Ok(());
    }
    let [old_routes, new_routes] = comparer.both([before, after])?;
    let (before, after) = (Indexed::new(before, old_routes), Indexed::new(after, new_routes));
    for (direction, more, less) in
        [(Direction::Wider, &after, &before), (Direction::Narrower, &before, &after)]
    {
        for profile in &more.all.profiles {
            let namesake = less.all.profiles.iter().find(|other| other.profile == profile.profile);
            // A change of turn size is neither wider nor narrower: through a connection's `maxOutputTokens`, a
            // smaller turn can allow what a larger one refuses.
            let turn_cap = |profile: &AllowedProfile| {
                [Limit::TurnRequests, Limit::TurnOutputTokens]
                    .map(|limit| value(&profile.limits, limit))
            };
            ensure!(
                namesake.is_none_or(|other| turn_cap(other) == turn_cap(profile)),
                "cannot decide: `native` of profile `{}` has changed. A profile is immutable: publish it under a new revision",
                profile.profile
            );
            for &class in &profile.classes {
                let own = Side { permissions: more, profile, class };
                let other = namesake
                    .filter(|other| other.classes.contains(&class))
                    .map(|profile| Side { permissions: less, profile, class });
                Excess { own, direction, report }.find(other);
            }
        }
    }
    Ok(())
}

struct Indexed<'a> {
    all: &'a Permissions,
    tools: HashMap<&'a Reference, &'a AllowedTool>,
    routes: Routes<'a>,
}

impl<'a> Indexed<'a> {
    fn new(all: &'a Permissions, routes: Routes<'a>) -> Self {
        Self { all, tools: all.tools.iter().map(|tool| (&tool.tool, tool)).collect(), routes }
    }
}

/// One side's permissions for one lifecycle with one profile.
#[derive(Clone, Copy)]
struct Side<'a> {
    permissions: &'a Indexed<'a>,
    profile: &'a AllowedProfile,
    class: RunClass,
}

impl<'a> Side<'a> {
    fn tool(self, wanted: &Reference) -> Option<&'a AllowedTool> {
        self.permissions.tools.get(wanted).copied().filter(|tool| is_usable(tool, self.class))
    }

    fn accepts_tools(self, tools: &[Reference]) -> bool {
        self.profile.toolbox.as_ref().is_none_or(|toolbox| toolbox == tools)
            && tools.iter().all(|tool| self.tool(tool).is_some())
    }

    /// Returns a few lists of tools that between them represent every list that this side accepts.
    fn tool_lists(self, other: Option<Self>) -> Vec<&'a [Reference]> {
        let toolboxes = [Some(self), other]
            .into_iter()
            .flatten()
            .filter_map(|side| side.profile.toolbox.as_deref());
        let singles =
            self.permissions.all.tools.iter().map(|tool| std::slice::from_ref(&tool.tool));
        [&[][..]]
            .into_iter()
            .chain(toolboxes)
            .chain(singles)
            .filter(|tools| self.accepts_tools(tools))
            .collect()
    }

    fn uses_model(self) -> bool {
        self.class != RunClass::DirectOneShot
    }

    fn routes(self) -> impl Iterator<Item = &'a AllowedRoute> {
        self.permissions.routes.iter().take_while(move |_| self.uses_model())
    }

    fn accepts_route(self, route: &AllowedRoute) -> bool {
        self.uses_model() && self.permissions.routes.accepts(route)
    }
}

/// Finds what `own` allows beyond the other side.
struct Excess<'a, 'r> {
    own: Side<'a>,
    direction: Direction,
    report: &'r mut dyn FnMut(Difference, &dyn Fn() -> Probe),
}

impl<'a> Excess<'a, '_> {
    fn find(mut self, other: Option<Side<'a>>) {
        let own = self.own;
        let lists = self.own.tool_lists(other);
        let shared_tools =
            other.and_then(|other| lists.iter().copied().find(|tools| other.accepts_tools(tools)));
        let shared_route = other.and_then(|other| {
            own.routes()
                .chain(other.routes())
                .find(|route| own.accepts_route(route) && other.accepts_route(route))
        });
        let tools = shared_tools.or(lists.first().copied()).unwrap_or_default();
        let route = shared_route.or(own.routes().next());
        let probe = |tools: &[Reference], route: Option<&AllowedRoute>, asks: &[(Limit, i64)]| {
            let named = |route: &AllowedRoute| AllowedRoute {
                model: model_name(route, other),
                ..route.clone()
            };
            Probe {
                class: own.class,
                profile: own.profile.profile.clone(),
                tools: tools.into(),
                route: route.map(named),
                asks: asks.into(),
            }
        };
        let Some(other) = other else {
            return self
                .whole(format!("{} with profile {}", own.class, own.profile.profile), &|| {
                    probe(tools, route, &[])
                });
        };

        if own.uses_model() {
            for (extra, words) in own.permissions.routes.beyond(&other.permissions.routes) {
                self.whole(words, &|| probe(tools, Some(extra), &[]));
            }
        }
        let shares_a_route = shared_route.is_some() || own.class == RunClass::DirectOneShot;
        for list in lists {
            let with_list = || probe(list, route, &[]);
            if !other.accepts_tools(list) {
                self.whole(name_of(list, own.profile, other.profile), &with_list);
            } else if shares_a_route {
                list.iter()
                    .filter_map(|tool| own.tool(tool).zip(other.tool(tool)))
                    .for_each(|(own, other)| self.compare_tool(own, other, &with_list));
            }
        }
        if shares_a_route && shared_tools.is_some() {
            self.compare_numbers(other, |asks| probe(tools, route, asks));
        }
    }

    fn compare_tool(&mut self, own: &AllowedTool, other: &AllowedTool, probe: &dyn Fn() -> Probe) {
        if own == other {
            return;
        }
        let name = format!("tool {}", own.tool);
        if own.has_side_effects && !other.has_side_effects {
            self.whole(format!("side effects of {name}"), probe);
        }
        if let Some(operation) = own
            .artifact_operation
            .as_ref()
            .filter(|_| own.artifact_operation != other.artifact_operation)
        {
            self.whole(format!("artifact operation {operation} of {name}"), probe);
        }
        let allowed = BTreeSet::from_iter(other.hosts.iter().flatten().map(String::as_str));
        for host in own
            .hosts
            .iter()
            .flatten()
            .filter(|host| !allowed.contains(host.as_str()) && !allowed.contains("*"))
        {
            self.whole(format!("host {host} of {name}"), probe);
        }
        for Granted { limit, value: own, .. } in &own.limits {
            self.number(|| name.clone(), *limit, *own, value(&other.limits, *limit), probe);
        }
    }

    fn compare_numbers(&mut self, other: Side<'_>, probe: impl Fn(&[(Limit, i64)]) -> Probe) {
        let own = self.own;
        let ceiling = |side: Side<'_>, limit| value(&side.permissions.all.ceilings, limit);
        let asked = whole_ceilings(own.class).map(CeilingKind::limit);
        for (limit, most) in asked.filter_map(|limit| Some((limit, ceiling(own, limit)?))) {
            self.number(|| "ceilings".into(), limit, most, ceiling(other, limit), &|| {
                probe(&[(limit, most)])
            });
        }
        // A turn cannot outlast its lease, so a longer turn shows only within a lease that both sides allow.
        let lease = ceiling(own, Limit::ParentDeadline)
            .min(ceiling(other, Limit::ParentDeadline))
            .filter(|_| own.class == RunClass::Enduring);
        for Granted { limit, value: most, .. } in &own.profile.limits {
            let theirs = value(&other.profile.limits, *limit).filter(|theirs| {
                *limit != Limit::TurnDeadline || lease.is_none_or(|lease| *theirs < lease)
            });
            let with_lease = || probe(lease.map(|lease| (Limit::ParentDeadline, lease)).as_slice());
            self.number(
                || format!("profile {}", own.profile.profile),
                *limit,
                *most,
                theirs,
                &with_lease,
            );
        }
    }

    fn whole(&mut self, subject: String, probe: &dyn Fn() -> Probe) {
        (self.report)(
            Difference { direction: self.direction, subject, amount: Amount::Whole },
            probe,
        );
    }

    fn number(
        &mut self,
        subject: impl FnOnce() -> String,
        limit: Limit,
        own: i64,
        other: Option<i64>,
        probe: &dyn Fn() -> Probe,
    ) {
        if let Some(other) = other.filter(|other| own > *other) {
            let (before, after) =
                if self.direction == Direction::Wider { (other, own) } else { (own, other) };
            (self.report)(
                Difference {
                    direction: self.direction,
                    subject: subject(),
                    amount: Amount::Limit { limit, before, after },
                },
                probe,
            );
        }
    }
}

pub fn is_usable(tool: &AllowedTool, class: RunClass) -> bool {
    class != RunClass::DirectOneShot || !tool.needs_model
}

/// Returns a model to ask for on this route. For `*`, that is a name that the other side does not list.
fn model_name(route: &AllowedRoute, other: Option<Side<'_>>) -> String {
    if route.model != "*" {
        return route.model.clone();
    }
    unmentioned("any-model", |name| {
        other.is_some_and(|other| other.routes().any(|route| route.model == name))
    })
}

fn name_of(tools: &[Reference], own: &AllowedProfile, other: &AllowedProfile) -> String {
    match tools {
        [tool] if own.toolbox.is_none() && other.toolbox.is_none() => format!("tool {tool}"),
        _ => format!(
            "profile {} with the tools [{}]",
            own.profile,
            Vec::from_iter(tools.iter().map(ToString::to_string)).join(", ")
        ),
    }
}
