//! Which namespaces can use one thing. It shares `diff`'s classes and witnesses.

use std::collections::HashMap;

use anyhow::{Result, ensure};
use celln_authz::{
    AllowedRoute, AllowedTool, Detail, Escaped, Kind, Label, ObjectKey, Permissions, Place,
    RunClass, Scope,
};
use serde_json::Value;

use super::Witness;
use super::classes::classes;
use super::compare::{Probe, is_usable};
use super::routes::any_model;
use crate::{AssumedSecrets, Folder};

pub enum Wanted {
    Tool(String),
    Model(String),
    /// With no path, and in lower case.
    Origin(String),
    /// One that a tool can reach, in lower case.
    Host(String),
}

/// A namespace in the files, or a class of those that could exist, that can use what is wanted.
pub struct Access {
    pub namespace: Option<String>,
    pub labels: Vec<Label>,
    pub policies: Vec<String>,
    /// For each policy, its entry that allows it.
    pub entries: Vec<Place>,
}

/// The namespaces in the files come first. The resolver has accepted a run for each answer.
pub fn who_can(folder: &Folder<'_>, wanted: &Wanted) -> Result<Vec<Access>> {
    let (survey, manifests) = (folder.survey()?, folder.manifests);
    ensure!(
        manifests.keys(Kind::CellnExecutionPolicy).next().is_some(),
        "the files hold no policy"
    );
    folder.check_catalogue_is_there(folder)?;
    if let Wanted::Tool(name) = wanted {
        let is_published = manifests.keys(Kind::ClusterCellnTool).any(|tool| tool.name == *name);
        ensure!(
            is_published,
            "the catalogue has no tool `{}`; give its name without a revision",
            Escaped(name)
        );
    }
    let existing =
        manifests.keys(Kind::Namespace).map(|key| (Some(key.name.clone()), folder.labels(key)));
    let possible =
        classes(&Vec::from_iter(&survey.selections), &[])?.into_iter().map(|labels| (None, labels));
    let places = Vec::from_iter(existing.chain(possible));

    // The answer depends only on which policies apply, so each set is tried once.
    let (mut verdicts, mut found) = (HashMap::new(), Vec::new());
    for some in places.chunks(Folder::BATCH) {
        let scopes = Vec::from_iter(some.iter().map(|(_, labels)| Scope::Labels(labels.clone())));
        let allowed = folder.effective(&scopes, Detail { sources: false, removals: false })?;
        let (mut tried, mut requests) = (Vec::new(), Vec::new());
        for ((_, labels), permissions) in some.iter().zip(&allowed) {
            if verdicts.contains_key(&permissions.policies) {
                continue;
            }
            verdicts.insert(permissions.policies.clone(), None);
            if let Some(probe) = wanted.probe(permissions) {
                let entries = wanted.entries(folder, permissions, &probe);
                requests.push(
                    Witness::new([labels.clone(), labels.clone()], [true; 2], probe).request(0),
                );
                tried.push((permissions, entries));
            }
        }
        let results = AssumedSecrets::resolve_all(folder.component, &folder.cluster, &requests);
        for ((permissions, entries), result) in tried.into_iter().zip(results) {
            let verdict = folder.verdict(result)?;
            // Only the resolver knows whether an open route's lists admit an origin.
            let is_barred = verdict.as_ref().is_err_and(|denial| {
                use celln_authz::FindingCode::{OriginDenied, OriginNotAllowed};
                denial
                    .findings
                    .iter()
                    .any(|finding| matches!(finding.code, OriginDenied | OriginNotAllowed))
            });
            let is_decided = verdict.is_ok() || (is_barred && matches!(wanted, Wanted::Origin(_)));
            ensure!(
                is_decided,
                "cannot decide: the resolver does not confirm the answer for the policies {}",
                Escaped(&permissions.policies.join(", "))
            );
            verdicts.insert(permissions.policies.clone(), verdict.is_ok().then_some(entries));
        }
        for ((namespace, labels), Permissions { policies, .. }) in some.iter().cloned().zip(allowed)
        {
            found.extend(verdicts[&policies].clone().map(|entries| Access {
                namespace,
                labels,
                policies,
                entries,
            }));
        }
    }
    Ok(found)
}

impl Wanted {
    /// A request that uses it, if the permissions have room for one.
    fn probe(&self, permissions: &Permissions) -> Option<Probe> {
        let route = self.route(permissions);
        let mut runs = permissions
            .profiles
            .iter()
            .flat_map(|profile| profile.classes.iter().map(move |class| (profile, *class)));
        runs.find_map(|(profile, class)| {
            let uses_model = class != RunClass::DirectOneShot;
            let tools = if matches!(self, Self::Model(_) | Self::Origin(_)) {
                uses_model.then(|| profile.toolbox.clone().unwrap_or_default())?
            } else {
                let tool = permissions.tools.iter().find(|tool| {
                    self.is_met_by(tool)
                        && is_usable(tool, class)
                        && profile
                            .toolbox
                            .as_ref()
                            .is_none_or(|toolbox| toolbox.contains(&tool.tool))
                })?;
                profile.toolbox.clone().unwrap_or_else(|| vec![tool.tool.clone()])
            };
            let route = if uses_model { Some(route.clone()?) } else { None };
            Some(Probe { class, profile: profile.profile.clone(), tools, route, asks: Vec::new() })
        })
    }

    fn is_met_by(&self, tool: &AllowedTool) -> bool {
        match self {
            Self::Tool(name) => tool.tool.name == *name,
            Self::Host(host) => tool
                .hosts
                .iter()
                .flatten()
                .any(|allowed| allowed == "*" || allowed.eq_ignore_ascii_case(host)),
            Self::Model(_) | Self::Origin(_) => false,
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
            Self::Tool(_) | Self::Host(_) => true,
        })?;
        let model = match self {
            Self::Model(name) => name,
            _ if route.model == "*" => "any-model",
            _ => &route.model,
        };
        Some(AllowedRoute { model: model.into(), ..route.clone() })
    }

    /// A policy that allows it by leaving a list out has no entry, and is pointed at as a whole.
    fn entries(&self, folder: &Folder<'_>, permissions: &Permissions, probe: &Probe) -> Vec<Place> {
        let tool = permissions
            .tools
            .iter()
            .find(|tool| self.is_met_by(tool) && probe.tools.contains(&tool.tool));
        let has = |list: &Value, item: &str| {
            list.as_array().is_some_and(|list| list.iter().any(|own| own == item || own == "*"))
        };
        let allows = |entry: &Value| match (tool, &probe.route) {
            (Some(AllowedTool { tool, .. }), _) => {
                entry["ref"]["name"] == tool.name && entry["ref"]["revision"] == tool.revision
            }
            (None, Some(route)) => {
                entry["provider"] == route.provider
                    && has(&entry["models"], &route.model)
                    && has(&entry["endpointOrigins"], &route.origin)
            }
            (None, None) => false,
        };
        let list = if tool.is_some() { "/spec/tools" } else { "/spec/routes" };
        let entry = |name: &String| {
            let object = ObjectKey::new(Kind::CellnExecutionPolicy, "", name);
            let entries = folder.manifests.value(&object, list);
            let index = entries.as_array().and_then(|entries| entries.iter().position(allows));
            Place { object, path: index.map(|index| format!("{list}/{index}")).unwrap_or_default() }
        };
        permissions.policies.iter().map(entry).collect()
    }
}

fn without_default_port(origin: &str) -> &str {
    origin.strip_suffix(if origin.starts_with("https:") { ":443" } else { ":80" }).unwrap_or(origin)
}
