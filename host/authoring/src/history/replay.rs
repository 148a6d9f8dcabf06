//! Puts a recorded request to the resolver on both sides of an edit.

use std::collections::BTreeSet;

use anyhow::Result;
use celln_authz::{
    AllowedRoute, CeilingKind, Denial, Kind, Label, Limit, Permissions, Reference, Resolution,
    RunClass, field_name,
};
use serde_json::Value;

use crate::Folder;
use crate::ceilings::value;
use crate::diff::Witness;
use crate::diff::witness::{NOW, Probe, resolve_all};
use crate::schema::pointer_step;
use crate::threads::map_on_threads;

const REQUESTS_PER_CALL: usize = 256;

/// The way in which an edit would have affected a recorded run.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Effect {
    /// The run would have been refused.
    Refused,
    /// The run would still have been accepted, but with less than it was granted.
    Reduced,
}

impl Effect {
    /// Returns `refused` or `reduced`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Refused => "refused",
            Self::Reduced => "reduced",
        }
    }
}

/// An effect on a recorded run, with its reason.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cause {
    /// What would have happened to the run.
    pub effect: Effect,
    /// The reason, such as `maxOutputTokens is cut to 8000`. It is not escaped.
    pub why: String,
}

/// The namespaces that the same policies select, described by one's labels and by their permissions before and after
/// the edit.
pub struct NamespaceGroup {
    pub labels: [Vec<Label>; 2],
    pub exists: [bool; 2],
    pub permissions: [Permissions; 2],
}

impl NamespaceGroup {
    /// Returns one amount to represent all those that both sides judge as they judge `asked`. Runs that differ only
    /// in how much they ask for can then share one replay.
    pub fn representative(&self, limit: Limit, asked: i64) -> i64 {
        let ceilings = self.permissions.iter().filter_map(|side| value(&side.ceilings, limit));
        let above_both = ceilings.clone().max().unwrap_or_default().saturating_add(1);
        ceilings.filter(|ceiling| asked <= *ceiling).min().unwrap_or(above_both)
    }
}

/// The choices of a recorded run that policies judge.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Request {
    /// The position of the group of the run's namespace.
    pub group: usize,
    pub class: RunClass,
    pub profile_revision: String,
    pub tools: Vec<Reference>,
    pub route: Option<AllowedRoute>,
    pub asks: Vec<(Limit, i64)>,
}

/// The budget and the tools that a recorded run was granted.
pub struct Granted<'g> {
    /// One amount for each of [`CeilingKind::ALL`].
    pub budget: &'g [i64],
    pub tools: &'g Value,
}

/// The result of replaying a request, which is one change for each profile with which the old side accepts it.
pub struct Replay(Vec<Change>);

enum Change {
    Refusal(Cause),
    Cuts(Vec<(Cut, Cause)>),
}

/// A limit that is lower on the new side, with its new value.
enum Cut {
    Budget { position: usize, most: i64 },
    ToolNumber { path: String, most: i64 },
    ToolHosts { path: String, hosts: Vec<Value> },
}

impl Replay {
    /// Returns what the edit would have done to the run, for each profile that the run may have used.
    pub fn causes<'r>(&'r self, granted: &Granted<'_>) -> impl Iterator<Item = Option<&'r Cause>> {
        self.0.iter().map(|change| match change {
            Change::Refusal(cause) => Some(cause),
            Change::Cuts(cuts) => {
                cuts.iter().find(|(cut, _)| cut.reduces(granted)).map(|(_, cause)| cause)
            }
        })
    }
}

impl Cut {
    fn reduces(&self, granted: &Granted<'_>) -> bool {
        match self {
            Self::Budget { position, most } => granted.budget.get(*position) > Some(most),
            Self::ToolNumber { path, most } => {
                granted.tools.pointer(path).and_then(Value::as_i64) > Some(*most)
            }
            Self::ToolHosts { path, hosts } => {
                let had = granted.tools.pointer(path).and_then(Value::as_array);
                had.is_some_and(|had| loses_a_host(had, hosts))
            }
        }
    }
}

#[expect(
    clippy::indexing_slicing,
    reason = "Each request holds a position in `groups`, and `side` is 0 or 1."
)]
pub fn replay(
    sides: [&Folder<'_>; 2],
    groups: &[NamespaceGroup],
    requests: &[Request],
) -> Result<Vec<Replay>> {
    map_on_threads(requests.chunks(REQUESTS_PER_CALL), |requests| {
        let witnesses = Vec::from_iter(
            requests.iter().map(|request| witnesses(request, &groups[request.group])),
        );
        let [before, after] = [0, 1].map(|side| {
            let permissions =
                requests.iter().map(|request| &groups[request.group].permissions[side]);
            let objects = sides[side]
                .catalogue_and(BTreeSet::from_iter(permissions.flat_map(policies_of)).into_iter());
            resolve_all(sides[side].component, objects, witnesses.iter().flatten(), side)
        });
        let mut verdicts = before.into_iter().zip(after);
        let replay = |witnesses: &Vec<Witness>| {
            let mut changes = Vec::new();
            for (before, after) in verdicts.by_ref().take(witnesses.len()) {
                changes.extend(match (sides[0].verdict(before)?, sides[1].verdict(after)?) {
                    (Err(_), _) => None,
                    (Ok(_), Err(denial)) => Some(Change::Refusal(refusal(&denial))),
                    (Ok(before), Ok(after)) => Some(Change::Cuts(cuts(&before, &after))),
                });
            }
            Ok(Replay(changes))
        };
        witnesses.iter().map(replay).collect()
    })
}

/// Returns the policies that affect these permissions. They include any with an invalid selector, which selects
/// nothing but still refuses every run.
fn policies_of(permissions: &Permissions) -> impl Iterator<Item = &String> {
    let blocking = permissions.blockers.iter().map(|blocker| &blocker.at.object);
    let blocking = blocking.filter(|object| object.kind == Kind::CellnExecutionPolicy);
    permissions.policies.iter().chain(blocking.map(|object| &object.name))
}

/// Builds one witness for each of the old side's profiles with the recorded revision, or for every profile if none
/// has that revision.
fn witnesses(request: &Request, group: &NamespaceGroup) -> Vec<Witness> {
    let profiles = group.permissions[0].profiles.iter().map(|allowed| &allowed.profile);
    let has_revision = |profile: &Reference| profile.revision == request.profile_revision;
    let is_known = profiles.clone().any(has_revision);
    Vec::from_iter(profiles.filter(|profile| !is_known || has_revision(profile)).map(|profile| {
        let Request { class, tools, route, asks, .. } = request.clone();
        let probe = Probe { class, profile: profile.clone(), tools, route, asks };
        Witness::new(group.labels.clone(), group.exists, probe)
    }))
}

fn refusal(denial: &Denial) -> Cause {
    let mut why = denial.reason.name().to_owned();
    if let Some(first) = denial.findings.first() {
        why += &format!(": {}", first.code);
        // Any other object is one of the witness's own, and would mean nothing to the reader.
        if first.at.object.kind == Kind::CellnExecutionPolicy {
            let ceiling = first.at.path.strip_prefix("/spec/ceilings/");
            let subject = ceiling.unwrap_or(&first.subject);
            if !subject.is_empty() {
                why += &format!(" for {subject}");
            }
            why += &format!(" in policy {}", first.at.object.name);
        }
    }
    Cause { effect: Effect::Refused, why }
}

fn cuts(before: &Resolution, after: &Resolution) -> Vec<(Cut, Cause)> {
    let mut cuts = Vec::new();
    for (position, kind) in CeilingKind::ALL.iter().enumerate() {
        let most = kind.granted_in(&after.decision.budget, NOW);
        if most < kind.granted_in(&before.decision.budget, NOW) {
            cuts.push((
                Cut::Budget { position, most },
                reduction(format!("{} is cut to {most}", kind.limit())),
            ));
        }
    }
    if before.tools != after.tools {
        let [old, new] =
            [before, after].map(|accepted| accepted.canonical.parse::<Value>().unwrap_or_default());
        for (index, tool) in after.tools.iter().enumerate() {
            let pointer = format!("/tools/{index}/limits");
            let [old, new] =
                [&old, &new].map(|decision| decision.pointer(&pointer).unwrap_or(&Value::Null));
            let limits = ToolLimits { name: &tool.name, base: format!("/{index}/limits") };
            limits.add_cuts("", old, new, &mut cuts);
        }
    }
    cuts
}

struct ToolLimits<'t> {
    name: &'t str,
    /// The JSON Pointer of this tool's limits within a decision's `tools`.
    base: String,
}

impl ToolLimits<'_> {
    fn add_cuts(&self, field: &str, old: &Value, new: &Value, cuts: &mut Vec<(Cut, Cause)>) {
        let path = format!("{}{field}", self.base);
        let cause =
            || reduction(format!("{} of tool {} is cut to {new}", field_name(field), self.name));
        match (old, new, new.as_i64()) {
            (_, Value::Object(members), _) => members.iter().for_each(|(name, new)| {
                self.add_cuts(&format!("{field}{}", pointer_step(name)), &old[name], new, cuts)
            }),
            (Value::Array(had), Value::Array(hosts), _) if loses_a_host(had, hosts) => {
                cuts.push((Cut::ToolHosts { path, hosts: hosts.clone() }, cause()))
            }
            (_, _, Some(most)) if old.as_i64() > Some(most) => {
                cuts.push((Cut::ToolNumber { path, most }, cause()))
            }
            _ => {}
        }
    }
}

fn loses_a_host(had: &[Value], left: &[Value]) -> bool {
    left != ["*"] && had.iter().any(|host| !left.contains(host))
}

fn reduction(why: String) -> Cause {
    Cause { effect: Effect::Reduced, why }
}
