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
use super::replay::{Cause, Granted, Replay, Request, Setting, replay};
use crate::Folder;
use crate::ceilings::whole_ceilings;
use crate::diff::labels_on_each_side;
use crate::folder::allow_nothing;

const MAX_LISTED_RUNS: usize = 10_000;
const MAX_WAITING_RUNS: usize = 32_768;
/// Past this many remembered requests, or this much text of remembered tool lists, they are forgotten.
const MAX_KNOWN_REQUESTS: usize = 50_000;
const MAX_KNOWN_TOOL_BYTES: usize = 4 << 20;

#[derive(Default)]
pub struct Impact {
    pub runs: u64,
    /// How many runs of each namespace each cause would have affected.
    pub by_namespace: BTreeMap<String, BTreeMap<Cause, u64>>,
    /// The first of the runs that would have been refused or reduced.
    pub affected: Vec<AffectedRun>,
    /// Runs in a namespace that is on neither side, whose labels are therefore unknown.
    pub in_unknown_namespaces: u64,
    /// Runs whose fate depends on which runtime profile they used, which a decision does not name.
    pub with_unknown_profile: u64,
}

pub struct AffectedRun {
    pub namespace: String,
    pub name: String,
    pub uid: String,
    pub cause: Cause,
}

impl Impact {
    pub fn count(&self, effect: super::Effect) -> u64 {
        let causes = self.by_namespace.values().flatten();
        causes.filter(|(cause, _)| cause.effect == effect).map(|(_, runs)| runs).sum()
    }
}

/// A run that the old side would refuse as well is not counted, since the edit is not what stops it.
pub fn impact(old: &Folder<'_>, new: &Folder<'_>, history: History<'_>) -> Result<Impact> {
    let sides = [old, new];
    let (settings, setting_of) = settings(sides)?;
    let mut queue = Queue::default();
    let mut impact = Impact::default();
    impact.runs = history.read(|record| {
        match setting_of.get(&*record.run.namespace) {
            None => impact.in_unknown_namespaces += 1,
            Some(None) => {}
            Some(Some(setting)) => queue.push(record, *setting, &settings[*setting])?,
        }
        if queue.is_full() {
            queue.judge(sides, &settings, &mut impact)?;
        }
        Ok(())
    })?;
    queue.judge(sides, &settings, &mut impact)?;
    Ok(impact)
}

/// For each namespace, a position among the settings, or None if the edit leaves its permissions as they are.
type SettingOf = HashMap<String, Option<usize>>;

fn settings(sides: [&Folder<'_>; 2]) -> Result<(Vec<Setting>, SettingOf)> {
    let namespaces =
        BTreeSet::from_iter(sides.iter().flat_map(|side| side.manifests.keys(Kind::Namespace)));
    let (mut settings, mut setting_of, mut known) = (Vec::new(), SettingOf::new(), HashMap::new());
    for some in Vec::from_iter(namespaces).chunks(Folder::BATCH) {
        let labels =
            Vec::from_iter(some.iter().map(|namespace| labels_on_each_side(sides, namespace)));
        let [before, after] = [0, 1].map(|side| {
            let scopes =
                Vec::from_iter(labels.iter().map(|both| Scope::Labels(both[side].clone())));
            sides[side].effective(&scopes, Detail { sources: false, removals: false })
        });
        for ((namespace, labels), both) in
            some.iter().zip(labels).zip(before?.into_iter().zip(after?))
        {
            let exists = sides.map(|side| side.manifests.json(namespace).is_some());
            let mut permissions = <[_; 2]>::from(both);
            (0..2)
                .filter(|side| !exists[*side])
                .for_each(|side| allow_nothing(&mut permissions[side]));
            let setting = (permissions[0] != permissions[1]).then(|| {
                let key = (exists, permissions.each_ref().map(|side| side.policies.clone()));
                *known.entry(key).or_insert_with(|| {
                    settings.push(Setting { labels, exists, permissions });
                    settings.len() - 1
                })
            });
            setting_of.insert(namespace.name.clone(), setting);
        }
    }
    Ok((settings, setting_of))
}

#[derive(Default)]
struct Queue {
    waiting: Vec<Waiting>,
    /// Each request's position in `replays`, or past its end if it is still among the `new`.
    known: HashMap<Request, usize>,
    replays: Vec<Replay>,
    new: Vec<Request>,
    /// By the text that a decision has for them.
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
    fn push(&mut self, record: &Record<'_>, position: usize, setting: &Setting) -> Result<()> {
        let text = record.tools.get();
        if !self.tool_lists.contains_key(text) {
            let list =
                ToolList { references: record.tool_references()?, granted: record.parse_tools()? };
            self.tool_lists.insert(text.into(), Rc::new(list));
            self.tool_bytes += text.len();
        }
        let tools = Rc::clone(&self.tool_lists[text]);
        let asked = whole_ceilings(record.class()).filter(|_| record.class() == RunClass::Enduring);
        let request = Request {
            setting: position,
            class: record.class(),
            profile_revision: record.runtime.revision.to_string(),
            tools: tools.references.clone(),
            route: record.route(),
            asks: asked
                .map(|kind| (kind.limit(), setting.stand_in(kind.limit(), record.granted(kind))))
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

    fn judge(
        &mut self,
        sides: [&Folder<'_>; 2],
        settings: &[Setting],
        impact: &mut Impact,
    ) -> Result<()> {
        self.replays.extend(replay(sides, settings, &std::mem::take(&mut self.new))?);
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
