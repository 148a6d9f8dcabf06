//! Resolves runs as if the Secrets that they need existed.

use std::collections::BTreeSet;

use celln_authz::{
    Cluster, Component, Kind, Lookup, ObjectKey, Request, Resolution, ResolveError, Secret,
};
use celln_authz_manifests::stand_in_uid;

use crate::threads::resolve_on_threads;

/// The Secrets that have been assumed to exist. Secrets are rarely kept beside policies, so any that a route needs is
/// given a stand-in.
#[derive(Default)]
pub struct AssumedSecrets(BTreeSet<ObjectKey>);

impl AssumedSecrets {
    /// Makes the component ask for a Secret that is not in the files, instead of refusing.
    pub fn allow(&self, cluster: &mut Cluster) {
        cluster.searched.retain(|lookup| *lookup != Lookup::All(Kind::Secret));
    }

    /// Returns whether this Secret was assumed to exist.
    pub fn has(&self, secret: &ObjectKey) -> bool {
        self.0.contains(secret)
    }

    /// Resolves requests while ignoring the cluster's own Secrets, and assuming every one that a run needs.
    pub fn resolve_all(
        component: &Component,
        cluster: &Cluster,
        requests: &[Request],
    ) -> Vec<Result<Resolution, ResolveError>> {
        let mut cluster = Cluster { secrets: Vec::new(), ..cluster.clone() };
        let mut assumed = Self::default();
        assumed.allow(&mut cluster);
        assumed.resolve(component, &mut cluster, requests)
    }

    /// Resolves requests, adds a stand-in to the cluster for each Secret that the resolver asks for, and resolves
    /// those requests again. Call [`Self::allow`] on the cluster first.
    #[expect(
        clippy::indexing_slicing,
        reason = "`waiting` holds positions in `results`, which has one item for each request."
    )]
    pub fn resolve(
        &mut self,
        component: &Component,
        cluster: &mut Cluster,
        requests: &[Request],
    ) -> Vec<Result<Resolution, ResolveError>> {
        let mut results = resolve_on_threads(component, cluster, requests);
        let mut waiting = Vec::new();
        for (index, result) in results.iter().enumerate() {
            let Err(ResolveError::Needs(needs)) = result else { continue };
            waiting.push(index);
            for need in needs {
                if let Lookup::One(key @ ObjectKey { kind: Kind::Secret, namespace, name }) =
                    &need.lookup
                    && self.0.insert(key.clone())
                {
                    cluster.secrets.push(Secret {
                        namespace: namespace.clone(),
                        name: name.clone(),
                        uid: stand_in_uid(key),
                        deleting: false,
                    });
                }
            }
        }
        let again: Vec<_> = waiting.iter().map(|index| requests[*index].clone()).collect();
        for (index, result) in
            waiting.into_iter().zip(resolve_on_threads(component, cluster, &again))
        {
            results[index] = result;
        }
        results
    }
}
