//! Finds connections whose `maxOutputTokens` makes one turn cost more than any run of their namespace may spend.

use std::collections::HashMap;

use anyhow::Result;
use celln_authz::{
    AllowedRoute, EntryKind, Finding, FindingCode, Kind, ObjectKey, Permissions, Place, Reference,
    Removal, Request, RunClass,
};
use serde_json::{Value, json};

use crate::diff::witness::{NOW, object};
use crate::{AssumedSecrets, Folder};

pub const SIZE_PATH: &str = "/spec/maxOutputTokens";
const TRIAL: &str = "trial";

/// Returns each unusable connection with the resolver's finding. A connection is listed only if a run is refused with
/// every profile that its namespace may use for a model.
#[expect(
    clippy::indexing_slicing,
    reason = "There is one cause for each request, and each range holds positions of requests."
)]
pub fn unusable<'f>(
    folder: &Folder<'f>,
    namespaces: &[&ObjectKey],
    permissions: &[Permissions],
) -> Result<Vec<(&'f ObjectKey, Finding)>> {
    let allowed =
        HashMap::<_, _>::from_iter(namespaces.iter().map(|key| &key.name).zip(permissions));
    let mut tried = Vec::new();
    let mut requests = Vec::new();
    for connection in folder.manifests.keys(Kind::ModelConnection) {
        let is_sized = !folder.manifests.value(connection, SIZE_PATH).is_null();
        let Some(allowed) = allowed.get(&connection.namespace).filter(|_| is_sized) else {
            continue;
        };
        let for_models = allowed.profiles.iter().filter(|profile| {
            profile.classes.iter().any(|class| *class != RunClass::DirectOneShot)
        });
        let model = folder.manifests.value(connection, "/spec/models/0");
        let before = requests.len();
        requests.extend(for_models.map(|profile| trial(connection, &model, &profile.profile)));
        tried.push((connection, before..requests.len()));
    }
    if requests.is_empty() {
        return Ok(Vec::new());
    }
    let mut causes = Vec::new();
    for result in AssumedSecrets::resolve_all(folder.component, &folder.cluster, &requests) {
        let mut findings =
            folder.verdict(result)?.err().into_iter().flat_map(|denial| denial.findings);
        causes.push(findings.find(|finding| finding.code == FindingCode::TurnCapAboveRunCap));
    }
    let always_refused = tried.into_iter().filter_map(|(connection, trials)| {
        let causes: Option<Vec<_>> = causes[trials].iter().cloned().collect();
        Some((connection, causes?.pop()?))
    });
    Ok(always_refused.collect())
}

/// Builds a one-shot run on this connection. Such a run gets its namespace's ceilings, which are also the most that
/// an enduring run may ask for, so no other run needs to be tried.
fn trial(connection: &ObjectKey, model: &Value, profile: &Reference) -> Request {
    let model = json!({"connectionRef": connection.name, "model": model});
    let selection = json!({"toolRefs": [], "clusterToolRefs": []});
    let specs = [
        (
            Kind::AgentRun,
            json!({"agentRef": TRIAL, "backend": "celln", "task": "?", "cellnSelection": selection, "model": model}),
        ),
        (
            Kind::Agent,
            json!({"runtimeRef": TRIAL, "execution": {"modelConnectionRef": connection.name}}),
        ),
        (
            Kind::AgentRuntime,
            json!({"cellnProfileRef": {"name": profile.name, "revision": profile.revision}}),
        ),
    ];
    let replacements = specs
        .map(|(kind, spec)| object(kind, &connection.namespace, TRIAL, spec).to_string().into());
    Request {
        replacements: replacements.into(),
        ..Request::start(&connection.namespace, TRIAL, "local", NOW)
    }
}

/// Lists each unusable connection as removed, and removes the routes that only such connections lead to.
pub fn remove_unusable_routes(
    folder: &Folder<'_>,
    namespaces: &[&ObjectKey],
    permissions: &mut [Permissions],
) -> Result<()> {
    let unusable = HashMap::<_, _>::from_iter(unusable(folder, namespaces, permissions)?);
    let mut of_namespace = HashMap::<_, Vec<_>>::new();
    for connection in folder.manifests.keys(Kind::ModelConnection) {
        of_namespace.entry(&connection.namespace).or_default().push(connection);
    }
    for (namespace, Permissions { routes, removed, .. }) in namespaces.iter().zip(permissions) {
        let connections = of_namespace.remove(&namespace.name).unwrap_or_default();
        let (refused, usable): (Vec<_>, Vec<_>) =
            connections.into_iter().partition(|key| unusable.contains_key(key));
        let any_leads_to = |connections: &[&ObjectKey], route: &AllowedRoute| {
            connections.iter().any(|key| leads_to(&folder.manifests.value(key, "/spec"), route))
        };
        routes.retain(|route| !any_leads_to(&refused, route) || any_leads_to(&usable, route));
        removed.extend(refused.into_iter().map(|connection| Removal {
            kind: EntryKind::Route,
            subject: format!("any model through connection {}", connection.name),
            entry: Place { object: connection.clone(), path: SIZE_PATH.into() },
            causes: Vec::from_iter(unusable.get(connection).cloned()),
        }));
    }
    Ok(())
}

fn leads_to(connection: &Value, route: &AllowedRoute) -> bool {
    let path =
        connection["endpoint"].as_str().and_then(|endpoint| endpoint.strip_prefix(&route.origin));
    connection["provider"] == route.provider
        && connection["protocol"] == route.protocol
        && connection["models"]
            .as_array()
            .is_some_and(|models| models.iter().any(|model| *model == route.model))
        && path.is_some_and(|path| path.is_empty() || path.starts_with('/'))
}
