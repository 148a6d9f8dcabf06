//! Works out what a set of policies allows, for every possible run at once. Each entry that a policy lists goes through
//! the same checks as a run's request.

use std::collections::BTreeSet;
use std::fmt::Display;

use bumpalo::Bump;

use super::budget::native_turn_cap;
use super::findings::{About, Findings};
use super::intersection::Intersection;
use super::layers::Layers;
use super::runtime::toolbox;
use super::selection::{PolicyIndex, PolicyRef};
use super::source::{FieldLocation, Sourced};
use super::store::Store;
use super::survey::{check_profile, check_tool};
use super::view::Policies;
use super::workload::check_work;
use super::{MAX_REQUESTS, RECORD_BYTES, check_objects, findings_bytes, output_limit};
use crate::admission::Method;
use crate::api::FindingCode::*;
use crate::api::{
    self, AllowedProfile, AllowedTool, CeilingKind, Detail, Dialect, EntryKind, Granted, Kind,
    Limit, Mistake, Permissions, Removal, RunClass, Scope,
};
use crate::field_error::{FieldError, at_most, items, named, present, repeats, shown};
use crate::json::Value;
use crate::limits::{RUNTIME_BOUNDS, SIDE_EFFECTS};
use crate::objects::ceilings::{Ceilings, Definition};
use crate::objects::run::Class;
use crate::objects::{Key, Reference};

const MAX_REMOVALS: usize = 2000;
const MAX_CAUSES: usize = 8;

pub fn effective(
    objects: &[Vec<u8>],
    scopes: &[Scope],
    detail: Detail,
    dialect: Dialect,
) -> Result<Vec<Permissions>, Mistake> {
    check_objects(objects.iter())?;
    items("", scopes.len(), 0..=MAX_REQUESTS)
        .map_err(|field_error| field_error.mistake("scopes", None))?;
    let arena = Bump::new();
    let store = Store::parse(objects, "objects", &arena)?;
    let index = PolicyIndex::new(&store.policies);

    let mut answers = Vec::new();
    let mut output_bytes = 0;
    let max_output_bytes = output_limit(objects);
    for (position, scope) in scopes.iter().enumerate() {
        let arena = Bump::new();
        let policies = select(scope, &store, &index, &arena)
            .map_err(|field_error| field_error.mistake("scopes", Some(position)))?;
        let permissions = intersect(
            policies,
            matches!(scope, Scope::Policies(_)),
            &store,
            detail,
            dialect,
            &arena,
        )
        .map_err(|field_error| field_error.mistake("scopes", Some(position)))?;
        output_bytes += estimated_bytes(&permissions);
        answers.push(permissions);
        if output_bytes > max_output_bytes {
            break;
        }
    }
    Ok(answers)
}

fn select<'a>(
    scope: &'a Scope,
    store: &'a Store<'a>,
    index: &PolicyIndex<'a>,
    arena: &'a Bump,
) -> Result<Policies<'a>, FieldError> {
    let (invalid, selected) = match scope {
        Scope::Labels(labels) => {
            items("", labels.len(), 0..=4096)?;
            present("", repeats(labels.iter().map(|label| &*label.key)).is_empty())?;
            let labels = Value::object(
                arena,
                labels.iter().map(|label| (&*label.key, label.value.as_str().into())),
            )
            .members();
            let mut selected = Vec::from_iter(index.selecting(labels));
            selected.sort_unstable_by_key(|policy| policy.meta.key.name);
            (index.invalid.clone(), selected)
        }
        Scope::Policies(names) => {
            let find = |name: &'a String| {
                store
                    .policies
                    .get(&Key::new(Kind::CellnExecutionPolicy, "", name))
                    .map(AsRef::as_ref)
            };
            let found: Vec<_> = names.iter().filter_map(find).collect();
            present("", found.len() == names.len())?;
            (Vec::new(), found)
        }
    };
    Ok(Policies { deleting: Vec::new(), invalid, selected })
}

fn intersect<'a>(
    policies: Policies<'a>,
    only_first: bool,
    store: &'a Store<'a>,
    detail: Detail,
    dialect: Dialect,
    arena: &'a Bump,
) -> Result<Permissions, FieldError> {
    let tried_policies = Vec::from_iter(policies.selected.iter().copied().take(if only_first {
        1
    } else {
        usize::MAX
    }));
    let mut findings = Findings::default();
    let policies = Intersection::of(policies, None, dialect, &mut findings);
    let route_policies = policies.route_policies(&tried_policies);
    check_work(&tried_policies, &route_policies, policies.policies())?;
    policies.check_ceilings(Class::Direct, &mut findings);
    for meta in policies.policies().map(|policy| &policy.meta) {
        findings.check(
            SpecNotDigestible,
            meta.key,
            About::NOTHING,
            meta.canonical_spec().map(drop),
        );
    }
    let permissions = Permissions {
        policies: policies.policies().map(|policy| policy.meta.key.name.into()).collect(),
        blockers: findings.into_lists().0,
        ceilings: Vec::new(),
        profiles: Vec::new(),
        tools: Vec::new(),
        routes: Vec::new(),
        open_route: None,
        removed: Vec::new(),
    };
    let mut builder =
        PermissionsBuilder { policies, tried_policies, store, detail, arena, permissions };
    if builder.permissions.blockers.is_empty() {
        builder.add_ceilings();
        builder.add_tools();
        builder.add_routes(&route_policies);
        builder.add_open_route()?;
        builder.add_profiles();
    }
    Ok(builder.permissions)
}

/// A builder that tries each entry of some policies, and collects those that the intersection allows.
pub struct PermissionsBuilder<'a> {
    pub policies: Intersection<'a>,
    /// The policies whose entries are tried.
    pub tried_policies: Vec<PolicyRef<'a>>,
    store: &'a Store<'a>,
    pub detail: Detail,
    arena: &'a Bump,
    pub permissions: Permissions,
}

impl<'a> PermissionsBuilder<'a> {
    /// Returns whether `findings` holds no blocker. If it holds one, the entry may be recorded as removed.
    pub fn passes(
        &mut self,
        kind: EntryKind,
        subject: impl Display,
        policy: Key<'_>,
        path: impl Display,
        findings: Findings,
    ) -> bool {
        let (mut causes, _) = findings.into_lists();
        let is_allowed = causes.is_empty();
        let is_wanted = || {
            self.detail.removals && self.tried_policies.iter().any(|tried| tried.meta.key == policy)
        };
        if !is_allowed && self.permissions.removed.len() < MAX_REMOVALS && is_wanted() {
            causes.truncate(MAX_CAUSES);
            causes.shrink_to_fit();
            self.permissions.removed.push(Removal {
                kind,
                subject: shown(&subject.to_string()),
                entry: policy.place(path),
                causes,
            });
        }
        is_allowed
    }

    fn granted(&self, limit: Limit, value: i64, location: FieldLocation<'_>) -> Granted {
        Granted { limit, value, at: self.detail.sources.then(|| location.object.place(location)) }
    }

    fn add_ceilings(&mut self) {
        for kind in Ceilings::kinds() {
            let Definition { limit, max, .. } = kind.definition();
            let lowest = self
                .policies
                .lowest(kind)
                .map(|lowest| self.granted(limit, lowest.value.min(max), lowest.location));
            self.permissions.ceilings.extend(lowest);
        }
    }

    /// Returns each distinct reference, with the policy and the position of the first entry that has it.
    fn entries<I: Iterator<Item = Reference<'a>>>(
        &self,
        list: fn(PolicyRef<'a>) -> I,
    ) -> Vec<(Reference<'a>, Key<'a>, usize)> {
        let mut seen = BTreeSet::new();
        let all = self.tried_policies.iter().flat_map(|policy| {
            list(policy).enumerate().map(|(index, wanted)| (wanted, policy.meta.key, index))
        });
        all.filter(|(wanted, ..)| seen.insert(*wanted)).collect()
    }

    fn add_tools(&mut self) {
        for (wanted, policy, index) in
            self.entries(|policy| policy.spec.tools.iter().map(|entry| entry.reference))
        {
            let path = format_args!("/spec/tools/{index}/ref");
            let mut findings = Findings::default();
            let tool = self.store.tool(wanted, policy, path, &mut findings);
            tool.into_iter().for_each(|tool| check_tool(tool, &mut findings));
            let granted = self.policies.grant_tool(
                wanted,
                tool,
                About::subject(&wanted).asked_at(policy, &path),
                self.arena,
                &mut findings,
            );
            if let (true, Some(granted)) =
                (self.passes(EntryKind::Tool, wanted, policy, path, findings), granted)
            {
                let limits = &granted.limits;
                self.permissions.tools.push(AllowedTool {
                    tool: to_api(wanted),
                    has_side_effects: limits.effects == SIDE_EFFECTS,
                    artifact_operation: limits.artifact_operation.map(Into::into),
                    hosts: limits.hosts.map(|hosts| hosts.iter().map(Into::into).collect()),
                    needs_model: limits.broker().is_some(),
                    posts: limits.hosts.is_some()
                        && granted.tool.spec.artifact.entry_point == Method::Post.entry_point(),
                    limits: granted
                        .sources()
                        .into_iter()
                        .map(|(limit, location)| self.granted(limit, limits.get(limit), location))
                        .collect(),
                });
            }
        }
    }

    /// Adds the allowed profiles. The tools and the routes must be added first, because they decide which classes of
    /// run a profile can serve.
    fn add_profiles(&mut self) {
        let classes = self.classes();
        for (wanted, policy, index) in
            self.entries(|policy| policy.spec.profiles.iter().map(|entry| entry.reference))
        {
            let path = format_args!("/spec/runtimeProfiles/{index}/ref");
            let mut findings = Findings::default();
            let profile = self.store.profile(wanted, policy, path, &mut findings);
            profile.into_iter().for_each(|profile| check_profile(profile, &mut findings));
            let mut layers = Layers::of(profile);
            layers.add_policies(
                &self.policies,
                wanted,
                About::subject(&wanted).asked_at(policy, &path),
                &mut findings,
            );
            let toolbox = profile.and_then(|profile| toolbox(profile, self.arena, &mut findings));
            let (true, Some(profile), Some(least)) = (
                self.passes(EntryKind::Profile, wanted, policy, path, findings),
                profile,
                layers.least(),
            ) else {
                continue;
            };

            let runtime = RUNTIME_BOUNDS.iter().map(|bound| bound.limit).zip(least);
            let turn_seconds = self
                .policies
                .turn_seconds(least, [None; 2])
                .map(|seconds| (Limit::TurnDeadline, seconds));
            let turn_cap = [Limit::TurnRequests, Limit::TurnOutputTokens]
                .into_iter()
                .zip(native_turn_cap(profile).into_iter().flatten());
            let can_run = |class: &Class| {
                profile.spec.lifecycles.contains(class.in_profile())
                    && self.can_have(toolbox.as_deref().unwrap_or_default(), *class)
            };
            self.permissions.profiles.push(AllowedProfile {
                profile: to_api(wanted),
                classes: classes.iter().copied().filter(can_run).map(class_to_api).collect(),
                limits: runtime
                    .chain(turn_seconds)
                    .chain(turn_cap)
                    .map(|(limit, Sourced { value, location })| {
                        self.granted(limit, value, location)
                    })
                    .collect(),
                toolbox: toolbox.map(|tools| tools.into_iter().map(to_api).collect()),
            });
        }
    }

    /// Returns the classes of run that the policies' lifecycles, ceilings and routes allow.
    fn classes(&mut self) -> Vec<Class> {
        let mut seen = BTreeSet::new();
        let mut classes = Vec::new();
        let has_route =
            !self.permissions.routes.is_empty() || self.permissions.open_route.is_some();
        for policy in self.tried_policies.clone() {
            for (index, name) in
                policy.spec.lifecycles.iter().enumerate().filter(|(_, name)| seen.insert(*name))
            {
                let key = policy.meta.key;
                let path = format!("/spec/lifecycles/{index}");
                let mut findings = Findings::default();
                let class = named(&path, name, &Class::ALL, Class::in_policy)
                    .map_err(|field_error| {
                        findings.add(EntryUnusable, key, About::subject(&name), field_error)
                    })
                    .ok();
                class.into_iter().for_each(|class| {
                    self.check_class(class, About::NOTHING.asked_at(key, &path), &mut findings)
                });
                if self.passes(EntryKind::Lifecycle, name, key, &path, findings)
                    && (class == Some(Class::Direct) || has_route)
                {
                    classes.extend(class);
                }
            }
        }
        Class::ALL.into_iter().filter(|class| classes.contains(class)).collect()
    }

    fn check_class(&self, class: Class, about: About<'_>, findings: &mut Findings) {
        self.policies.admit_class(class, about, findings);
        self.policies.check_ceilings(class, findings);
        // A harness one-shot's run cap is the ceiling itself, so a ceiling above the schema's maximum gives
        // `decision-invalid`.
        for (ceiling, member) in [
            (CeilingKind::Requests, "/budget/runCap/requests"),
            (CeilingKind::OutputTokens, "/budget/runCap/outputTokens"),
        ] {
            if let Some(Sourced { value, location }) =
                self.policies.lowest(ceiling).filter(|_| class == Class::Harness)
            {
                findings.check(
                    DecisionInvalid,
                    location.object,
                    About::subject(&member),
                    at_most(location, value, ceiling.definition().max),
                );
            }
        }
    }

    /// Returns whether a run of this class could ask for all these tools.
    fn can_have(&self, tools: &[Reference<'_>], class: Class) -> bool {
        let is_allowed = |wanted: &Reference<'_>| {
            let tool = self.permissions.tools.iter().find(|tool| tool.tool == to_api(*wanted));
            tool.is_some_and(|tool| class != Class::Direct || !tool.needs_model)
        };
        tools.iter().all(is_allowed) && repeats(tools.iter().map(|tool| tool.name)).is_empty()
    }
}

fn to_api(reference: Reference<'_>) -> api::Reference {
    api::Reference { name: reference.name.into(), revision: reference.revision.into() }
}

fn class_to_api(class: Class) -> RunClass {
    match class {
        Class::Direct => RunClass::DirectOneShot,
        Class::Harness => RunClass::HarnessOneShot,
        Class::Enduring => RunClass::Enduring,
    }
}

fn estimated_bytes(
    Permissions { policies, blockers, profiles, tools, routes, open_route, removed, .. }: &Permissions,
) -> usize {
    let causes: usize = removed.iter().map(|removal| findings_bytes(&removal.causes)).sum();
    let patterns =
        open_route.iter().flat_map(|open| open.allowed.iter().flatten().chain(&open.denied));
    RECORD_BYTES
        * (1 + patterns.count()
            + policies.len() / 8
            + 2 * (profiles.len() + tools.len())
            + routes.len()
            + removed.len())
        + findings_bytes(blockers)
        + causes
}
