//! Counts the recorded runs that an edit would have refused or reduced.
//!
//! Runs repeat each other, so the resolver is asked once for each distinct request under each distinct pair of
//! permissions. Runs wait in a bounded queue for those answers, which keeps memory flat for any history.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::rc::Rc;

use anyhow::Result;
use celln_authz::{CeilingKind, Detail, Kind, Reference, RunClass, Scope};

use super::History;
use super::record::Record;
use super::replay::{Cause, Granted, NamespaceGroup, Replay, Request, replay};
use crate::Folder;
use crate::ceilings::whole_ceilings;
use crate::diff::labels_on_each_side;
use crate::folder::allow_nothing;

const MAX_LISTED_RUNS: usize = 10_000;
const MAX_WAITING_RUNS: usize = 32_768;
/// The queue's caches are cleared once they hold more requests, or more text of tool lists, than these limits.
const MAX_KNOWN_REQUESTS: usize = 50_000;
const MAX_KNOWN_TOOL_BYTES: usize = 4 << 20;

/// The effect that an edit would have had on the recorded runs.
#[derive(Default)]
pub struct Impact {
    /// The number of runs in the history.
    pub runs: u64,
    /// The number of runs that each cause would have affected, by namespace.
    pub by_namespace: BTreeMap<String, BTreeMap<Cause, u64>>,
    /// The runs that would have been refused or reduced, up to the first 10,000.
    pub affected: Vec<AffectedRun>,
    /// The number of runs in a namespace that is on neither side, whose labels are therefore unknown.
    pub in_unknown_namespaces: u64,
    /// The number of runs whose result depends on which runtime profile they used, which a decision does not name.
    pub with_unknown_profile: u64,
}

/// A recorded run that the edit would have refused or reduced.
pub struct AffectedRun {
    /// The run's namespace.
    pub namespace: String,
    /// The name of the AgentRun.
    pub name: String,
    /// The UID of the AgentRun.
    pub uid: String,
    /// What would have happened to the run, and why.
    pub cause: Cause,
}

impl Impact {
    /// Counts the runs on which the edit would have had this effect.
    pub fn count(&self, effect: super::Effect) -> u64 {
        let causes = self.by_namespace.values().flatten();
        causes.filter(|(cause, _)| cause.effect == effect).map(|(_, runs)| runs).sum()
    }
}

/// Replays a history on both sides of an edit. A run that the old side would refuse as well is not counted, since the
/// edit is not what stops it.
///
/// # Errors
/// Fails if the history cannot be read, is malformed or has no run, or if the component gives no verdict.
#[expect(
    clippy::indexing_slicing,
    reason = "`group_namespaces` returns only positions in the list that it returns with them."
)]
pub fn impact(old: &Folder<'_>, new: &Folder<'_>, history: History<'_>) -> Result<Impact> {
    let sides = [old, new];
    let (groups, group_of) = group_namespaces(sides)?;
    let mut queue = Queue::default();
    let mut impact = Impact::default();
    impact.runs = history.read(|record| {
        match group_of.get(&*record.run.namespace) {
            None => impact.in_unknown_namespaces += 1,
            Some(None) => {}
            Some(Some(group)) => queue.push(record, *group, &groups[*group])?,
        }
        if queue.is_full() {
            queue.judge(sides, &groups, &mut impact)?;
        }
        Ok(())
    })?;
    queue.judge(sides, &groups, &mut impact)?;
    Ok(impact)
}

/// Maps each namespace to a position among the groups, or to `None` if the edit leaves its permissions as they are.
type GroupOf = HashMap<String, Option<usize>>;

fn group_namespaces(sides: [&Folder<'_>; 2]) -> Result<(Vec<NamespaceGroup>, GroupOf)> {
    let namespaces =
        BTreeSet::from_iter(sides.iter().flat_map(|side| side.manifests.keys(Kind::Namespace)));
    let mut groups = Vec::new();
    let mut group_of = GroupOf::new();
    let mut known = HashMap::new();
    for batch in Vec::from_iter(namespaces).chunks(Folder::BATCH) {
        let labels =
            Vec::from_iter(batch.iter().map(|namespace| labels_on_each_side(sides, namespace)));
        #[expect(
            clippy::indexing_slicing,
            reason = "`side` is 0 or 1, and each array has two items."
        )]
        let [before, after] = [0, 1].map(|side| {
            let scopes =
                Vec::from_iter(labels.iter().map(|both| Scope::Labels(both[side].clone())));
            sides[side].effective(&scopes, Detail { sources: false, removals: false })
        });
        for ((namespace, labels), both) in
            batch.iter().zip(labels).zip(before?.into_iter().zip(after?))
        {
            let exists = sides.map(|side| side.manifests.json(namespace).is_some());
            let mut permissions = <[_; 2]>::from(both);
            for (side, _) in permissions.iter_mut().zip(exists).filter(|(_, exists)| !exists) {
                allow_nothing(side);
            }
            let group = (permissions[0] != permissions[1]).then(|| {
                let key = (exists, permissions.each_ref().map(|side| side.policies.clone()));
                *known.entry(key).or_insert_with(|| {
                    groups.push(NamespaceGroup { labels, exists, permissions });
                    groups.len() - 1
                })
            });
            group_of.insert(namespace.name.clone(), group);
        }
    }
    Ok((groups, group_of))
}

#[derive(Default)]
struct Queue {
    waiting: Vec<Waiting>,
    /// Each request's position in `replays`. The position is past the end while the request is still in `new`.
    known: HashMap<Request, usize>,
    replays: Vec<Replay>,
    new: Vec<Request>,
    /// The parsed tool lists, by the JSON text that a decision has for them.
    tool_lists: HashMap<String, Rc<ToolList>>,
    tool_bytes: usize,
}

struct ToolList {
    references: Vec<Reference>,
    granted: serde_json::Value,
}

struct Waiting {
    namespace: String,
    name: String,
    uid: String,
    request: usize,
    budget: Vec<i64>,
    tools: Rc<ToolList>,
}

impl Queue {
    fn push(&mut self, record: &Record<'_>, position: usize, group: &NamespaceGroup) -> Result<()> {
        let text = record.tools.get();
        let tools = if let Some(known) = self.tool_lists.get(text) {
            Rc::clone(known)
        } else {
            let list = Rc::new(ToolList {
                references: record.tool_references()?,
                granted: record.parse_tools()?,
            });
            self.tool_lists.insert(text.into(), Rc::clone(&list));
            self.tool_bytes += text.len();
            list
        };
        let asked = whole_ceilings(record.class()).filter(|_| record.class() == RunClass::Enduring);
        let request = Request {
            group: position,
            class: record.class(),
            profile_revision: record.runtime.revision.to_string(),
            tools: tools.references.clone(),
            route: record.route(),
            asks: asked
                .map(|kind| {
                    (kind.limit(), group.representative(kind.limit(), record.granted(kind)))
                })
                .collect(),
        };
        let next = self.known.len();
        let request = *self.known.entry(request).or_insert_with_key(|request| {
            self.new.push(request.clone());
            next
        });
        self.waiting.push(Waiting {
            namespace: record.run.namespace.to_string(),
            name: record.run.name.to_string(),
            uid: record.run.uid.to_string(),
            request,
            budget: CeilingKind::ALL.iter().map(|kind| record.granted(*kind)).collect(),
            tools,
        });
        Ok(())
    }

    fn is_full(&self) -> bool {
        self.waiting.len() >= MAX_WAITING_RUNS || self.tool_bytes > MAX_KNOWN_TOOL_BYTES
    }

    #[expect(
        clippy::indexing_slicing,
        reason = "Every request that a run waits for has been replayed by the first statement."
    )]
    fn judge(
        &mut self,
        sides: [&Folder<'_>; 2],
        groups: &[NamespaceGroup],
        impact: &mut Impact,
    ) -> Result<()> {
        self.replays.extend(replay(sides, groups, &std::mem::take(&mut self.new))?);
        for Waiting { namespace, name, uid, request, budget, tools } in self.waiting.drain(..) {
            let granted = Granted { budget: &budget, tools: &tools.granted };
            let mut causes = self.replays[request].causes(&granted);
            let first = causes.next().flatten();
            if causes
                .any(|other| other.map(|cause| cause.effect) != first.map(|cause| cause.effect))
            {
                impact.with_unknown_profile += 1;
            } else if let Some(cause) = first {
                *impact
                    .by_namespace
                    .entry(namespace.clone())
                    .or_default()
                    .entry(cause.clone())
                    .or_default() += 1;
                if impact.affected.len() < MAX_LISTED_RUNS {
                    impact.affected.push(AffectedRun {
                        namespace,
                        name,
                        uid,
                        cause: cause.clone(),
                    });
                }
            }
        }
        if self.known.len() > MAX_KNOWN_REQUESTS || self.tool_bytes > MAX_KNOWN_TOOL_BYTES {
            *self = Self::default();
        }
        Ok(())
    }
}
