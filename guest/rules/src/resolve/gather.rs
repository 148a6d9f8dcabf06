//! Applies the lookup rules, which find the objects that a run refers to.
//!
//! An object that is not live is still returned, so that later rules can report their own blockers.

use std::fmt::Display;

use super::findings::{About, Findings};
use super::intersection::Intersection;
use super::store::Stored;
use super::view::View;
use crate::api::FindingCode::{self, *};
use crate::api::{Dialect, Expectation, Form, Kind, Request};
use crate::decision::MAX_TOOLS;
use crate::field_error::{Checked, FieldError, absent, equal, items, present, repeated};
use crate::objects::agent::{Agent, Wrapper};
use crate::objects::catalogue::{Profile, Tool};
use crate::objects::connection::Connection;
use crate::objects::run::Run;
use crate::objects::turn::Turn;
use crate::objects::{Key, Meta, Namespace, Object, Reference};

pub const TOOL_REFS: &str = "/spec/cellnSelection/clusterToolRefs";

pub type Found<'a, S> = Option<&'a Object<'a, S>>;

/// The objects that were found for one request. Most of the resolver's rules are methods of this type.
pub struct Gathered<'a> {
    pub run: &'a Object<'a, Run<'a>>,
    pub namespace: Option<&'a Meta<'a>>,
    pub agent: Found<'a, Agent<'a>>,
    pub wrapper: Found<'a, Wrapper<'a>>,
    pub profile: Found<'a, Profile<'a>>,
    pub tools: Vec<AskedTool<'a>>,
    pub policies: Intersection<'a>,
    pub connection: Found<'a, Connection<'a>>,
    pub turn: Found<'a, Turn<'a>>,
}

pub struct AskedTool<'a> {
    /// The tool's position in the run's `clusterToolRefs`.
    pub position: usize,
    pub reference: Reference<'a>,
    pub tool: Found<'a, Tool<'a>>,
}

/// Finds the objects of a request, and reports those that are missing or not live. Returns `None` if there is no run to
/// judge.
pub fn gather<'a>(
    view: &mut View<'a>,
    request: &'a Request,
    dialect: Dialect,
    findings: &mut Findings,
) -> Option<Gathered<'a>> {
    let run_key = Key::new(Kind::AgentRun, &request.namespace, &request.run);
    let mut finder = Finder { view, findings, run: run_key };

    let namespace = finder
        .follow::<Namespace>(
            run_key,
            "/metadata/namespace",
            &request.namespace,
            [NamespaceMissing, NamespaceNotLive],
        )
        .map(|namespace| &namespace.meta);
    let policies = finder.view.policies(namespace);
    // The turn is looked up before the run is known, so that the caller can read both at once.
    let turn = request
        .turn
        .as_ref()
        .map(|turn| (&*turn.name, finder.view.find(&request.namespace, &turn.name)));
    let run = finder.follow::<Run<'_>>(
        run_key,
        "/metadata/name",
        &request.run,
        [RunMissing, RunNotLive],
    )?;
    let agent = finder.agent(&run.spec);
    finder.check_backend(&run.spec);
    let wrapper = finder.wrapper(&run.spec, agent);
    let profile = wrapper.and_then(|wrapper| finder.profile(wrapper));
    let tools = finder.tools(&run.spec);
    let policies = Intersection::of(policies, namespace, dialect, finder.findings);
    let connection =
        Some(run.spec.model.connection_ref).filter(|name| !name.is_empty()).and_then(|name| {
            finder.follow(
                run_key,
                "/spec/model/connectionRef",
                name,
                [ConnectionMissing, ConnectionNotLive],
            )
        });
    let turn = turn.and_then(|(name, found)| finder.turn(name, found, &run.meta));
    Some(Gathered { run, namespace, agent, wrapper, profile, tools, policies, connection, turn })
}

struct Finder<'a, 'f> {
    view: &'f mut View<'a>,
    findings: &'f mut Findings,
    run: Key<'a>,
}

impl<'a> Finder<'a, '_> {
    /// Returns the object called `name`, which the field at `path` of `from` refers to. Adds a finding if that object
    /// is missing or not live.
    fn follow<S: Stored<'a>>(
        &mut self,
        from: Key<'a>,
        path: impl Display,
        name: &'a str,
        [missing, not_live]: [FindingCode; 2],
    ) -> Found<'a, S> {
        let about = About::subject(&name);
        let Some(object) = self.view.find::<S>(self.run.namespace, name) else {
            self.findings.add(
                missing,
                from,
                about,
                FieldError::new(path, Expectation::Form(Form::Present), Some(name)),
            );
            return None;
        };
        self.findings.check(not_live, object.meta.key, about, object.meta.check_live());
        Some(object)
    }

    fn require(&mut self, code: FindingCode, checked: Checked) -> bool {
        self.findings.check(code, self.run, About::NOTHING, checked)
    }

    fn agent(&mut self, run: &Run<'a>) -> Found<'a, Agent<'a>> {
        let path = "/spec/agentRef";
        self.require(AgentNotNamed, present(path, !run.agent_ref.is_empty())).then_some(())?;
        self.follow(self.run, path, run.agent_ref, [AgentMissing, AgentNotLive])
    }

    fn turn(
        &mut self,
        name: &str,
        found: Found<'a, Turn<'a>>,
        run: &Meta<'_>,
    ) -> Found<'a, Turn<'a>> {
        let about = About::subject(&name);
        self.findings.check(TurnMissing, self.run, about, present("", found.is_some()));
        let Object { meta, spec, .. } = found?;
        self.findings.check(TurnNotLive, meta.key, about, meta.check_live());
        for checked in [
            equal("/spec/runName", spec.run_name, run.key.name),
            equal("/spec/runUID", spec.run_uid, run.uid),
        ] {
            self.findings.check(TurnOfAnotherRun, meta.key, about, checked);
        }
        found
    }

    fn check_backend(&mut self, run: &Run<'_>) {
        self.require(NotACellnRun, equal("/spec/backend", run.backend, "celln"));
        self.require(NotACellnRun, present("/spec/cellnSelection", run.selection.is_some()));
        self.require(NotACellnRun, absent("/spec/celln", run.has_legacy_celln));
    }

    fn wrapper(&mut self, run: &Run<'a>, agent: Found<'a, Agent<'a>>) -> Found<'a, Wrapper<'a>> {
        let own_path = "/spec/cellnSelection/runtimeRef";
        let (from, path, name) = match run.selection.as_ref().map(|selection| selection.runtime_ref)
        {
            None | Some("") => (agent?.meta.key, "/spec/runtimeRef", agent?.spec.runtime_ref),
            Some(name) => (self.run, own_path, name),
        };
        self.require(RuntimeNotNamed, present(own_path, !name.is_empty())).then_some(())?;
        let wrapper =
            self.follow::<Wrapper<'_>>(from, path, name, [RuntimeMissing, RuntimeNotLive])?;
        for checked in [
            present("/spec/cellnProfileRef", wrapper.spec.profile.is_some()),
            absent("/spec/celln", wrapper.spec.has_legacy_celln),
        ] {
            self.findings.check(
                RuntimeWithoutProfile,
                wrapper.meta.key,
                About::subject(&name),
                checked,
            );
        }
        Some(wrapper)
    }

    fn profile(&mut self, wrapper: &'a Object<'a, Wrapper<'a>>) -> Found<'a, Profile<'a>> {
        let from = wrapper.meta.key;
        let wanted = wrapper.spec.profile?;
        let codes = [ProfileMissing, ProfileNotLive];
        let profile =
            self.follow::<Profile<'_>>(from, "/spec/cellnProfileRef/name", wanted.name, codes)?;
        let about = About::subject(&wanted.name).asked_at(profile.meta.key, &"/spec/revision");
        let revision = equal(
            "/spec/cellnProfileRef/revision",
            wanted.revision,
            profile.spec.artifact.revision,
        );
        self.findings.check(ProfileRevisionMismatch, from, about, revision);
        Some(profile)
    }

    fn tools(&mut self, run: &Run<'a>) -> Vec<AskedTool<'a>> {
        let has_legacy_tools =
            run.selection.as_ref().is_some_and(|selection| selection.has_legacy_tools);
        self.require(LegacyToolRefs, absent("/spec/cellnSelection/toolRefs", has_legacy_tools));
        self.require(TooManyTools, items(TOOL_REFS, run.tools().len(), 0..=MAX_TOOLS));

        let mut asked: Vec<AskedTool<'a>> = Vec::new();
        for (position, &reference) in run.tools().iter().enumerate().take(MAX_TOOLS as usize) {
            let Reference { name, revision } = reference;
            let name_path = format_args!("{TOOL_REFS}/{position}/name");
            let revision_path = format_args!("{TOOL_REFS}/{position}/revision");
            let is_complete = present(name_path, !name.is_empty())
                .and_then(|()| present(revision_path, !revision.is_empty()));
            if !self.require(ToolRefIncomplete, is_complete) {
                continue;
            }
            if asked.iter().any(|earlier| earlier.reference.name == name) {
                self.findings.add(
                    ToolRepeated,
                    self.run,
                    About::subject(&name),
                    repeated(name_path, name),
                );
                continue;
            }
            let tool =
                self.follow::<Tool<'_>>(self.run, name_path, name, [ToolMissing, ToolNotLive]);
            if let Some(tool) = tool {
                let about = About::subject(&name).asked_at(tool.meta.key, &"/spec/revision");
                let is_published = equal(revision_path, revision, tool.spec.artifact.revision);
                self.findings.check(ToolRevisionMismatch, self.run, about, is_published);
            }
            asked.push(AskedTool { position, reference, tool });
        }
        asked
    }
}
