//! Turns one namespace's permissions into the cells of its row.

use std::collections::BTreeMap;

use anyhow::Result;
use celln_authz::{
    AllowedProfile, AllowedRoute, AllowedTool, EntryKind, Escaped, Granted, Limit, Measure,
    ObjectKey, OpenRoute, OriginPattern, Permissions, Place, Quota,
};
use celln_authz_authoring::{Entries, Folder};
use celln_authz_manifests::Manifests;
use serde::Serialize;

use crate::quotas::describe_scope;
use crate::units;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub enum Group {
    Tools,
    Models,
    Budget,
    Quotas,
    Profiles,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct Column {
    group: Group,
    name: String,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Mark {
    Added,
    Removed,
    Changed,
}

#[derive(Default)]
pub struct Cell {
    pub is_allowed: bool,
    /// The text that the matrix shows in place of a tick.
    pub summary: String,
    pub facts: Vec<Fact>,
    pub mark: Option<Mark>,
}

/// A limit, or another thing that is true of a cell.
pub struct Fact {
    pub name: String,
    pub value: String,
    /// The fact's value on the old side of a diff, if that differs.
    pub before: Option<String>,
    /// The objects that set the fact, each with its file and line.
    pub sources: Vec<String>,
}

/// The cells of one namespace. Every text in them is escaped as for a terminal, so none can be invisible.
#[derive(Default)]
pub struct Sheet(pub BTreeMap<Column, Cell>);

impl Sheet {
    /// Returns a sheet for each namespace. A namespace that the folder lacks gets an empty sheet.
    pub fn of_each(folder: &Folder<'_>, namespaces: &[&ObjectKey]) -> Result<Vec<Self>> {
        let manifests = folder.manifests;
        let labels = Vec::from_iter(namespaces.iter().map(|namespace| folder.labels(namespace)));
        let quotas =
            manifests.quota_documents(folder.component)?.checked()?.quotas.select(&labels)?;
        let mut writer =
            Writer { manifests, entries: Entries::new(manifests), sheet: Self::default() };
        let all = namespaces.iter().zip(folder.effective_in(namespaces)?).zip(quotas);
        Ok(Vec::from_iter(all.map(|((namespace, permissions), quotas)| {
            if manifests.json(namespace).is_some() {
                writer.write(&permissions, &quotas);
            }
            std::mem::take(&mut writer.sheet)
        })))
    }

    /// Marks each cell that differs from the old side's.
    pub fn compared_with(mut self, old: Self) -> Self {
        let mut old = old.0;
        old.retain(|_, cell| cell.is_allowed);
        for column in old.keys() {
            self.0.entry(column.clone()).or_default();
        }
        for (column, cell) in &mut self.0 {
            cell.mark = match (old.get(column), cell.is_allowed) {
                (None, true) => Some(Mark::Added),
                (None, false) => None,
                (Some(_), false) => Some(Mark::Removed),
                (Some(before), true) => cell.note_changes(before).then_some(Mark::Changed),
            };
            // A quota is a limit, so adding one must not get the colour of a new permission.
            if column.group == Group::Quotas
                && matches!(cell.mark, Some(Mark::Added | Mark::Removed))
            {
                cell.summary = if cell.is_allowed { "added" } else { "removed" }.into();
                cell.mark = Some(Mark::Changed);
            }
        }
        self
    }
}

impl Cell {
    /// Records the old value of each fact that differs, and returns whether any does.
    fn note_changes(&mut self, old: &Self) -> bool {
        for Fact { name, .. } in &old.facts {
            if !self.facts.iter().any(|own| own.name == *name) {
                self.facts.push(Fact {
                    name: name.clone(),
                    value: "none".into(),
                    before: None,
                    sources: Vec::new(),
                });
            }
        }
        for fact in &mut self.facts {
            let before =
                old.facts.iter().find(|old| old.name == fact.name).map_or("none", |old| &old.value);
            fact.before = (before != fact.value).then(|| before.into());
        }
        if old.summary != self.summary {
            self.summary = format!("{} → {}", old.summary, self.summary);
        }
        self.facts.iter().any(|fact| fact.before.is_some())
    }
}

struct Writer<'w> {
    manifests: &'w Manifests<'w>,
    entries: Entries<'w>,
    sheet: Sheet,
}

impl Writer<'_> {
    fn write(&mut self, permissions: &Permissions, quotas: &[Quota]) {
        let Permissions {
            policies,
            blockers,
            ceilings,
            profiles,
            tools,
            routes,
            open_route,
            removed,
        } = permissions;
        if let Some(blocker) = blockers.first() {
            let facts = vec![self.fact("refused", &blocker.explain().message, [&blocker.at])];
            let cell = Cell { summary: "every run".into(), facts, ..Cell::default() };
            self.sheet.0.insert(column(Group::Budget, "refused"), cell);
            return;
        }
        for fact in self.limits(ceilings, None) {
            let name = fact.name.clone();
            let summary = fact.value.clone();
            self.allow(Group::Budget, &name, summary, vec![fact]);
        }
        quotas.iter().for_each(|quota| self.add_quota(quota));
        profiles.iter().for_each(|profile| self.add_profile(profile, policies));
        tools.iter().for_each(|tool| self.add_tool(tool, policies));
        routes.iter().for_each(|route| self.add_route(route, policies));
        open_route.iter().for_each(|route| self.add_open_route(route));
        for removal in removed {
            let column = match removal.kind {
                EntryKind::Lifecycle => continue,
                EntryKind::Profile => column(Group::Profiles, &removal.subject),
                EntryKind::Tool => column(Group::Tools, &removal.subject),
                // The subject of a route is "MODEL from PROVIDER at ORIGIN".
                EntryKind::Route => match removal.subject.split_once(" from ") {
                    Some((model, _)) => column(Group::Models, model),
                    None => continue,
                },
            };
            let facts =
                vec![self.fact("withheld", "", removal.causes.iter().map(|cause| &cause.at))];
            self.sheet.0.entry(column).or_insert(Cell { facts, ..Cell::default() });
        }
    }

    fn add_quota(&mut self, quota: &Quota) {
        let limits = Measure::ALL.into_iter().filter_map(|measure| {
            Some(self.fact(measure.name(), &measure.show(measure.limit(quota.limits)?), []))
        });
        let facts = limits.chain([self.fact("counted", &describe_scope(quota), [])]).collect();
        self.allow(Group::Quotas, &quota.name, String::new(), facts);
    }

    fn add_profile(&mut self, allowed: &AllowedProfile, policies: &[String]) {
        let listed = Vec::from_iter(
            policies.iter().map(|policy| self.entries.profile(policy, &allowed.profile)),
        );
        let lifecycles =
            Vec::from_iter(allowed.classes.iter().map(|class| class.name())).join(", ");
        let mut facts = vec![self.fact(
            "lifecycles",
            if lifecycles.is_empty() { "none" } else { &lifecycles },
            &listed,
        )];
        if let Some(toolbox) = &allowed.toolbox {
            facts.push(self.fact(
                "toolbox",
                &Vec::from_iter(toolbox.iter().map(ToString::to_string)).join(", "),
                [],
            ));
        }
        facts.extend(self.limits(&allowed.limits, None));
        self.allow(Group::Profiles, &allowed.profile.to_string(), String::new(), facts);
    }

    fn add_tool(&mut self, allowed: &AllowedTool, policies: &[String]) {
        let listed =
            Vec::from_iter(policies.iter().map(|policy| self.entries.tool(policy, &allowed.tool)));
        let mut facts = vec![
            self.fact("allowed", "yes", &listed),
            self.fact(
                "side effects",
                if allowed.has_side_effects { "external" } else { "none" },
                [],
            ),
        ];
        facts.extend(
            allowed
                .artifact_operation
                .iter()
                .map(|operation| self.fact("artifacts", operation, [])),
        );
        facts.extend(
            allowed
                .hosts
                .iter()
                .map(|_| self.fact("method", if allowed.posts { "POST" } else { "GET" }, [])),
        );
        facts.extend(self.limits(&allowed.limits, allowed.hosts.as_deref()));
        self.allow(Group::Tools, &allowed.tool.to_string(), String::new(), facts);
    }

    fn add_route(&mut self, route: &AllowedRoute, policies: &[String]) {
        let listed =
            Vec::from_iter(policies.iter().map(|policy| self.entries.route(policy, route)));
        let AllowedRoute { model, provider, protocol, origin, auth } = route;
        let fact = self.fact(
            &format!("from {provider} at {origin} ({protocol}, auth {auth})"),
            "yes",
            &listed,
        );
        self.allow(Group::Models, model, String::new(), vec![fact]);
    }

    fn add_open_route(&mut self, OpenRoute { allowed, denied, .. }: &OpenRoute) {
        let patterns = |name: &str, list: &[OriginPattern]| {
            let texts = Vec::from_iter(list.iter().map(|pattern| &*pattern.text)).join(", ");
            self.fact(name, &texts, list.iter().filter_map(|pattern| pattern.at.as_ref()))
        };
        let mut facts = vec![self.fact("from any provider", "yes", [])];
        facts.extend(
            (1..)
                .zip(allowed)
                .map(|(number, list)| patterns(&format!("allowed origins, list {number}"), list)),
        );
        facts.extend((!denied.is_empty()).then(|| patterns("denied origins", denied)));
        self.allow(Group::Models, "*", String::new(), facts);
    }

    fn allow(&mut self, group: Group, name: &str, summary: String, facts: Vec<Fact>) {
        let cell = self.sheet.0.entry(column(group, name)).or_default();
        cell.is_allowed = true;
        cell.summary = summary;
        cell.facts.extend(facts);
    }

    fn limits(&self, limits: &[Granted], hosts: Option<&[String]>) -> Vec<Fact> {
        Vec::from_iter(limits.chunk_by(|one, next| one.limit == next.limit).filter_map(|same| {
            let first = same.first()?;
            let (name, mut value) = units::show(first.limit, first.value);
            if first.limit == Limit::HttpsHosts {
                value = hosts.unwrap_or_default().join(", ");
            }
            Some(self.fact(name, &value, same.iter().filter_map(|granted| granted.at.as_ref())))
        }))
    }

    fn fact<'p>(
        &self,
        name: &str,
        value: &str,
        places: impl IntoIterator<Item = &'p Place>,
    ) -> Fact {
        let sources = places.into_iter().filter_map(|at| {
            let (file, line) = self.manifests.line(at)?;
            Some(format!(
                "{} {}, {}:{line}",
                at.object.kind.noun(),
                Escaped(&at.object.name),
                Escaped(file)
            ))
        });
        Fact {
            name: Escaped(name).to_string(),
            value: Escaped(value).to_string(),
            before: None,
            sources: sources.collect(),
        }
    }
}

fn column(group: Group, name: &str) -> Column {
    let name = if group == Group::Models && name == "*" { "any model" } else { name };
    Column { group, name: Escaped(name).to_string() }
}
