//! The questions that every command asks the component about some manifests.

use std::sync::OnceLock;

use anyhow::{Result, ensure};
use celln_authz::{
    Cluster, Component, Detail, Error, Kind, Label, ObjectKey, Permissions, ResolveError, Scope,
    Survey,
};
use celln_authz_manifests::Manifests;

use crate::connections::remove_unusable_routes;

/// Some manifests, ready for the component.
pub struct Folder<'a> {
    pub component: &'a Component,
    pub manifests: &'a Manifests<'a>,
    pub cluster: Cluster,
    policies_and_catalogue: OnceLock<Vec<Vec<u8>>>,
    has_whole_catalogue: bool,
}

impl<'a> Folder<'a> {
    /// What is worked on between two reports of progress. It also bounds memory.
    pub const BATCH: usize = 4096;

    pub fn new(component: &'a Component, manifests: &'a Manifests<'a>) -> Self {
        Self {
            component,
            manifests,
            cluster: manifests.cluster(),
            policies_and_catalogue: OnceLock::new(),
            has_whole_catalogue: false,
        }
    }

    /// Says that the objects came from a cluster, so a catalogue that is not among them really is empty.
    pub fn whole_cluster(self) -> Self {
        Self { has_whole_catalogue: true, ..self }
    }

    /// It parses only the kinds that have a say, so a survey must find the objects well formed first.
    pub fn effective(&self, scopes: &[Scope], detail: Detail) -> Result<Vec<Permissions>> {
        let objects = self.policies_and_catalogue.get_or_init(|| {
            self.catalogue_and(self.manifests.keys(Kind::CellnExecutionPolicy).map(|key| &key.name))
        });
        self.effective_among(objects, scopes, detail)
    }

    pub(crate) fn effective_among(
        &self,
        objects: &[Vec<u8>],
        scopes: &[Scope],
        detail: Detail,
    ) -> Result<Vec<Permissions>> {
        self.component.effective(objects, scopes, detail).map_err(|error| self.placed(error))
    }

    /// Returns the JSON of every profile and tool, and of the named policies.
    pub(crate) fn catalogue_and<'n>(
        &self,
        policies: impl Iterator<Item = &'n String>,
    ) -> Vec<Vec<u8>> {
        let kinds = [Kind::CellnRuntimeProfile, Kind::ClusterCellnTool];
        let catalogue = kinds.into_iter().flat_map(|kind| self.manifests.keys(kind)).cloned();
        let keys = catalogue.chain(policies.map(|name| crate::policy_key(name)));
        keys.filter_map(|key| self.manifests.json(&key)).collect()
    }

    pub(crate) fn publishes_tool(&self, name: &str) -> bool {
        self.manifests.keys(Kind::ClusterCellnTool).any(|tool| tool.name == name)
    }

    /// With every detail. A Namespace that is itself at fault may do nothing.
    pub fn effective_in(&self, namespaces: &[&ObjectKey]) -> Result<Vec<Permissions>> {
        /// A survey lists no more.
        const MAX_FAULTS: usize = 2000;
        let scopes = Vec::from_iter(
            namespaces.iter().map(|namespace| Scope::Labels(self.labels(namespace))),
        );
        let all = self.component.effective(
            &self.cluster.objects,
            &scopes,
            Detail { sources: true, removals: true },
        );
        let mut all = all.map_err(|error| self.placed(error))?;
        for (namespaces, all) in namespaces.chunks(MAX_FAULTS).zip(all.chunks_mut(MAX_FAULTS)) {
            let alone = Vec::from_iter(
                namespaces.iter().filter_map(|namespace| self.manifests.json(namespace)),
            );
            for fault in self.component.survey(&alone)?.faults {
                if let Some(index) =
                    namespaces.iter().position(|namespace| **namespace == fault.at.object)
                {
                    all[index].blockers.insert(0, fault);
                    allow_nothing(&mut all[index]);
                }
            }
        }
        remove_unusable_routes(self, namespaces, &mut all)?;
        Ok(all)
    }

    pub fn labels(&self, namespace: &ObjectKey) -> Vec<Label> {
        let labels = self.manifests.value(namespace, "/metadata/labels");
        let label = |(key, value): (&String, &serde_json::Value)| Label {
            key: key.clone(),
            value: value.as_str().unwrap_or_default().into(),
        };
        labels.as_object().into_iter().flatten().map(label).collect()
    }

    /// What is unpublished is never allowed, so without the catalogue all policies would look alike.
    pub fn check_catalogue_is_there(&self, or_in: &Folder<'_>) -> Result<()> {
        let sides = [self.manifests, or_in.manifests];
        for (kind, list) in [
            (Kind::CellnRuntimeProfile, "/spec/runtimeProfiles"),
            (Kind::ClusterCellnTool, "/spec/tools"),
        ] {
            let is_listed = sides.iter().any(|side| {
                side.keys(Kind::CellnExecutionPolicy).any(|policy| side.length(policy, list) > 0)
            });
            let is_published = sides.iter().any(|side| side.keys(kind).next().is_some());
            ensure!(
                is_published || !is_listed || self.has_whole_catalogue,
                "the policies list a {}, but the files hold no {kind}: add the catalogue",
                kind.noun()
            );
        }
        Ok(())
    }

    pub(crate) fn survey(&self) -> Result<Survey> {
        self.component.survey(&self.cluster.objects).map_err(|error| self.placed(error))
    }

    fn placed(&self, error: Error) -> anyhow::Error {
        match error {
            Error::Mistake(mistake) => self.manifests.explain(&mistake).into(),
            other => other.into(),
        }
    }

    /// Only an accept or a refusal is a verdict.
    pub fn verdict<T>(
        &self,
        result: Result<T, ResolveError>,
    ) -> Result<Result<T, celln_authz::Denial>> {
        match result {
            Ok(resolution) => Ok(Ok(resolution)),
            Err(ResolveError::Refused(denial)) => Ok(Err(denial)),
            Err(ResolveError::Mistake(mistake)) => Err(self.placed(Error::Mistake(mistake))),
            Err(other) => Err(other.into()),
        }
    }
}

pub(crate) fn allow_nothing(permissions: &mut Permissions) {
    let Permissions {
        policies: _,
        blockers: _,
        ceilings,
        profiles,
        tools,
        routes,
        open_route,
        removed,
    } = permissions;
    (*ceilings, *profiles, *tools, *routes, *open_route, *removed) = Default::default();
}
