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
    /// The component that answers every question.
    pub component: &'a Component,
    /// The objects, with the places where they were written.
    pub manifests: &'a Manifests<'a>,
    /// The same objects, in the form that the component takes.
    pub cluster: Cluster,
    policies_and_catalogue: OnceLock<Vec<Vec<u8>>>,
    has_whole_catalogue: bool,
}

impl<'a> Folder<'a> {
    /// The number of items to work on between two reports of progress. It also bounds memory.
    pub const BATCH: usize = 4096;

    /// Prepares some manifests for the component.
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

    /// Returns what the policies of each scope allow, in order. Only policies, profiles and tools are parsed, so run
    /// a survey first to find any other object that is malformed.
    ///
    /// # Errors
    /// Fails if one of those objects is malformed, a scope is over the component's limits, or the host cannot finish
    /// the call.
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
        self.component.effective(objects, scopes, detail).map_err(|error| self.locate_error(error))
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

    /// Returns what each of these namespaces may do, with the source of each limit and the reason for each removal. A
    /// Namespace that has a finding of its own, such as being deleted, may do nothing.
    ///
    /// # Errors
    /// Fails if an object is malformed, the policies are over the component's limits, or the host cannot finish a
    /// call.
    pub fn effective_in(&self, namespaces: &[&ObjectKey]) -> Result<Vec<Permissions>> {
        /// The most findings that one survey lists.
        const MAX_FINDINGS: usize = 2000;
        let scopes = Vec::from_iter(
            namespaces.iter().map(|namespace| Scope::Labels(self.labels(namespace))),
        );
        let all = self.component.effective(
            &self.cluster.objects,
            &scopes,
            Detail { sources: true, removals: true },
        );
        let mut all = all.map_err(|error| self.locate_error(error))?;
        for (namespaces, all) in namespaces.chunks(MAX_FINDINGS).zip(all.chunks_mut(MAX_FINDINGS)) {
            let alone = Vec::from_iter(
                namespaces.iter().filter_map(|namespace| self.manifests.json(namespace)),
            );
            for finding in self.component.survey(&alone)?.faults {
                let mut both = namespaces.iter().zip(all.iter_mut());
                if let Some((_, permissions)) =
                    both.find(|(namespace, _)| ***namespace == finding.at.object)
                {
                    permissions.blockers.insert(0, finding);
                    allow_nothing(permissions);
                }
            }
        }
        remove_unusable_routes(self, namespaces, &mut all)?;
        Ok(all)
    }

    /// Returns the labels of a Namespace, or none if it is not among the manifests.
    pub fn labels(&self, namespace: &ObjectKey) -> Vec<Label> {
        let labels = self.manifests.value(namespace, "/metadata/labels");
        let label = |(key, value): (&String, &serde_json::Value)| Label {
            key: key.clone(),
            value: value.as_str().unwrap_or_default().into(),
        };
        labels.as_object().into_iter().flatten().map(label).collect()
    }

    /// Checks that this folder or `or_in` holds the catalogue of profiles and tools. Nothing unpublished is ever
    /// allowed, so without the catalogue all policies would look alike.
    ///
    /// # Errors
    /// Fails if a policy lists a profile or a tool and neither folder has any object of that kind, unless the objects
    /// came from a cluster.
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
        self.component.survey(&self.cluster.objects).map_err(|error| self.locate_error(error))
    }

    /// Makes a mistake point at the place in the files that caused it.
    fn locate_error(&self, error: Error) -> anyhow::Error {
        match error {
            Error::Mistake(mistake) => self.manifests.explain(&mistake).into(),
            other => other.into(),
        }
    }

    /// Separates the verdicts, which are an accept and a denial, from the resolver's other results.
    ///
    /// # Errors
    /// Fails if the result is a mistake, a fault, or a request for more reads.
    pub fn verdict<T>(
        &self,
        result: Result<T, ResolveError>,
    ) -> Result<Result<T, celln_authz::Denial>> {
        match result {
            Ok(resolution) => Ok(Ok(resolution)),
            Err(ResolveError::Refused(denial)) => Ok(Err(denial)),
            Err(ResolveError::Mistake(mistake)) => Err(self.locate_error(Error::Mistake(mistake))),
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
