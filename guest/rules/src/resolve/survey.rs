//! Checks objects by themselves, without a particular run or namespace.

use bumpalo::Bump;

use super::check_objects;
use super::findings::{About, Findings};
use super::host_warnings::{warn_of_parameters, warn_of_tool};
use super::intersection::{Intersection, check_readable};
use super::layers::Layers;
use super::route::check_endpoint;
use super::runtime::toolbox;
use super::selection::PolicyIndex;
use super::store::Store;
use super::view::Policies;
use crate::api::FindingCode::*;
use crate::api::{Dialect, Kind, Mistake, Selection, Survey};
use crate::field_error::present;
use crate::objects::catalogue::{Profile, Tool};
use crate::objects::run::Class;
use crate::objects::{Key, Object, Reference};

pub fn survey_objects(objects: &[Vec<u8>], dialect: Dialect) -> Result<Survey, Mistake> {
    check_objects(objects.iter())?;
    let arena = Bump::new();
    let mut findings = Findings::default();
    let store = Store::parse(objects, "objects", &arena)?;
    let index = PolicyIndex::new(&store.policies);
    Intersection::of(
        Policies {
            deleting: index.deleting.clone(),
            invalid: index.invalid.clone(),
            selected: Vec::new(),
        },
        None,
        dialect,
        &mut findings,
    );

    let mut selections = Vec::new();
    for policy in store.policies.values().filter(|policy| !policy.meta.deleting) {
        let key = policy.meta.key;
        let spec = &policy.spec;
        check_readable(policy, &mut findings);
        findings.check(
            SpecNotDigestible,
            key,
            About::NOTHING,
            policy.meta.canonical_spec().map(drop),
        );
        findings.check(
            LifecycleNotInPolicy,
            key,
            About::NOTHING,
            present("/spec/lifecycles", !spec.lifecycles.is_empty()),
        );
        findings.check(
            ProfileNotInPolicy,
            key,
            About::NOTHING,
            present("/spec/runtimeProfiles", !spec.profiles.is_empty()),
        );
        Intersection::alone(policy, dialect).check_ceilings(Class::Direct, &mut findings);
        if spec.selector.errors().is_empty() {
            selections.push(Selection {
                policy: key.name.into(),
                requirements: spec.selector.requirements(),
            });
        }
    }
    for meta in store.namespaces.values().map(|namespace| &namespace.meta) {
        findings.check(NamespaceNotLive, meta.key, About::NOTHING, meta.check_live());
    }
    for profile in store.profiles.values() {
        check_profile(profile, &mut findings);
        toolbox(profile, &arena, &mut findings);
    }
    for tool in store.tools.values() {
        findings.check_all(
            ToolInvalid,
            tool.meta.key,
            About::NOTHING,
            "/spec",
            &tool.spec.errors(),
        );
        check_tool(tool, &mut findings);
        warn_of_tool(tool, dialect, &mut findings);
    }
    for connection in store.connections.values() {
        let is_valid = findings.check_all(
            ConnectionInvalid,
            connection.meta.key,
            About::NOTHING,
            "/spec",
            &connection.spec.errors(),
        );
        if is_valid {
            warn_of_parameters(connection, &mut findings);
        }
        check_endpoint(connection, dialect, &mut findings);
    }
    // An AgentRuntime with no profile is skipped, because it is for another backend.
    for (wrapper, wanted) in
        store.wrappers.values().filter_map(|wrapper| Some((wrapper, wrapper.spec.profile?)))
    {
        let profile =
            store.profile(wanted, wrapper.meta.key, "/spec/cellnProfileRef", &mut findings);
        Layers::of(profile).add_wrapper(wrapper, &mut findings);
    }
    let (faults, warnings) = findings.into_lists();
    Ok(Survey { selections, faults, warnings })
}

pub fn check_profile(profile: &Object<'_, Profile<'_>>, findings: &mut Findings) {
    let key = profile.meta.key;
    findings.check(ProfileNotLive, key, About::NOTHING, profile.meta.check_live());
    findings.check_all(ProfileInvalid, key, About::NOTHING, "/spec", &profile.spec.errors());
    findings.check(SpecNotDigestible, key, About::NOTHING, profile.meta.canonical_spec().map(drop));
}

/// Checks that a tool is live and can be digested, which `grant_tool` leaves to other rules.
pub fn check_tool(tool: &Object<'_, Tool<'_>>, findings: &mut Findings) {
    findings.check(ToolNotLive, tool.meta.key, About::NOTHING, tool.meta.check_live());
    findings.check(
        SpecNotDigestible,
        tool.meta.key,
        About::NOTHING,
        tool.meta.canonical_spec().map(drop),
    );
}

macro_rules! published {
    ($method:ident: $field:ident, $kind:ident, $spec:ident, $missing:ident, $mismatch:ident) => {
        /// Returns the published object that the reference at `path` of `from` names, or else adds a finding.
        pub fn $method(
            &self,
            wanted: Reference<'a>,
            from: Key<'_>,
            path: impl std::fmt::Display,
            findings: &mut Findings,
        ) -> Option<&Object<'a, $spec<'a>>> {
            let found = self.$field.get(&Key::new(Kind::$kind, "", wanted.name));
            let about = About::subject(&wanted.name);
            findings.check(
                $missing,
                from,
                about,
                present(format_args!("{path}/name"), found.is_some()),
            );
            let revision = crate::field_error::equal(
                format_args!("{path}/revision"),
                wanted.revision,
                found?.spec.artifact.revision,
            );
            findings
                .check(
                    $mismatch,
                    from,
                    about.asked_at(found?.meta.key, &"/spec/revision"),
                    revision,
                )
                .then_some(found?)
        }
    };
}

impl<'a> Store<'a> {
    published!(profile: profiles, CellnRuntimeProfile, Profile, ProfileMissing, ProfileRevisionMismatch);
    published!(tool: tools, ClusterCellnTool, Tool, ToolMissing, ToolRevisionMismatch);
}
