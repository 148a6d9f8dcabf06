//! Writes a namespace's permissions as one line of JSON.

use std::collections::BTreeSet;

use celln_authz::{Granted, Limit, ObjectKey, OriginPattern, Permissions, Place, Quota, RunClass};
use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};

use crate::places::{Item, Places};
use crate::quotas::quota_json;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Line<'a> {
    namespace: &'a str,
    policies: &'a [String],
    findings: Vec<Item>,
    lifecycles: Vec<&'static str>,
    ceilings: Limits<'a>,
    profiles: Vec<Profile<'a>>,
    tools: Vec<Tool<'a>>,
    routes: Vec<Route<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    open_route: Option<Open<'a>>,
    removed: Vec<Removed<'a>>,
    quotas: Vec<serde_json::Value>,
}

#[derive(Serialize)]
struct Profile<'a> {
    name: &'a str,
    revision: &'a str,
    lifecycles: Vec<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    toolbox: Option<Vec<String>>,
    limits: Limits<'a>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Tool<'a> {
    name: &'a str,
    revision: &'a str,
    effects: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    artifact_operation: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    method: Option<&'static str>,
    limits: Limits<'a>,
}

#[derive(Serialize)]
struct Route<'a> {
    provider: &'a str,
    protocol: &'a str,
    model: &'a str,
    origin: &'a str,
    auth: &'a str,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Open<'a> {
    allowed_origins: Vec<Vec<Pattern<'a>>>,
    denied_origins: Vec<Pattern<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Pattern<'a> {
    pattern: &'a str,
    set_by: Option<Source<'a>>,
}

#[derive(Serialize)]
struct Removed<'a> {
    kind: &'static str,
    name: &'a str,
    by: Vec<Cause<'a>>,
}

#[derive(Serialize)]
struct Cause<'a> {
    code: &'static str,
    #[serde(flatten)]
    source: Option<Source<'a>>,
}

#[derive(Serialize)]
struct Source<'a> {
    kind: &'static str,
    name: &'a str,
    file: &'a str,
    line: usize,
}

/// A map from each limit's name to its value and its source.
struct Limits<'a> {
    granted: &'a [Granted],
    hosts: Option<&'a [String]>,
    places: Places<'a>,
}

pub fn line<'a>(
    namespace: &'a ObjectKey,
    permissions: &'a Permissions,
    quotas: &[Quota],
    places: Places<'a>,
) -> Line<'a> {
    let Permissions { policies, blockers, ceilings, profiles, tools, routes, open_route, removed } =
        permissions;
    let limits = |granted, hosts| Limits { granted, hosts, places };
    let names = |classes: &mut dyn Iterator<Item = &RunClass>| {
        Vec::from_iter(BTreeSet::from_iter(classes).into_iter().map(|class| class.name()))
    };
    let patterns = |list: &'a Vec<OriginPattern>| {
        Vec::from_iter(list.iter().map(|OriginPattern { text, at }| Pattern {
            pattern: text,
            set_by: at.as_ref().and_then(|at| source(at, places)),
        }))
    };
    Line {
        namespace: &namespace.name,
        policies,
        quotas: quotas.iter().map(quota_json).collect(),
        findings: places.items(blockers),
        lifecycles: names(&mut profiles.iter().flat_map(|profile| &profile.classes)),
        ceilings: limits(ceilings, None),
        profiles: Vec::from_iter(profiles.iter().map(|profile| {
            Profile {
                name: &profile.profile.name,
                revision: &profile.profile.revision,
                lifecycles: names(&mut profile.classes.iter()),
                toolbox: profile
                    .toolbox
                    .as_ref()
                    .map(|tools| tools.iter().map(ToString::to_string).collect()),
                limits: limits(&profile.limits, None),
            }
        })),
        tools: Vec::from_iter(tools.iter().map(|tool| Tool {
            name: &tool.tool.name,
            revision: &tool.tool.revision,
            effects: if tool.has_side_effects { "external-side-effects" } else { "none" },
            artifact_operation: tool.artifact_operation.as_deref(),
            method: tool.hosts.as_ref().map(|_| if tool.posts { "POST" } else { "GET" }),
            limits: limits(&tool.limits, tool.hosts.as_deref()),
        })),
        routes: Vec::from_iter(routes.iter().map(|route| Route {
            provider: &route.provider,
            protocol: &route.protocol,
            model: &route.model,
            origin: &route.origin,
            auth: &route.auth,
        })),
        open_route: open_route.as_ref().map(|route| Open {
            allowed_origins: route.allowed.iter().map(patterns).collect(),
            denied_origins: patterns(&route.denied),
        }),
        removed: Vec::from_iter(removed.iter().map(|removal| {
            Removed {
                kind: removal.kind.name(),
                name: &removal.subject,
                by: removal
                    .causes
                    .iter()
                    .map(|cause| Cause {
                        code: cause.code.name(),
                        source: source(&cause.at, places),
                    })
                    .collect(),
            }
        })),
    }
}

fn source<'a>(at: &'a Place, places: Places<'a>) -> Option<Source<'a>> {
    let (file, line) = places.manifests.line(at)?;
    Some(Source { kind: at.object.kind.name(), name: &at.object.name, file, line })
}

impl Serialize for Limits<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        #[serde(rename_all = "camelCase")]
        struct Set<'a, T> {
            value: T,
            set_by: Vec<Source<'a>>,
        }
        let mut map = serializer.serialize_map(None)?;
        for same in self.granted.chunk_by(|one, next| one.limit == next.limit) {
            let Some(first) = same.first() else { continue };
            let set_by = same
                .iter()
                .filter_map(|granted| source(granted.at.as_ref()?, self.places))
                .collect();
            match first.limit {
                limit @ Limit::HttpsHosts => {
                    map.serialize_entry(limit.name(), &Set { value: self.hosts, set_by })?
                }
                limit => map.serialize_entry(limit.name(), &Set { value: first.value, set_by })?,
            }
        }
        map.end()
    }
}
