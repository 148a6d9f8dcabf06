//! Presents the cluster as one request sees it: the objects that the caller read, with the request's changes on top.

use std::collections::{BTreeMap, BTreeSet};

use super::selection::{PolicyIndex, PolicyRef};
use super::store::{Store, Stored};
use crate::api::{Cluster, Kind, Lookup, Mistake, Need, ObjectKey, Secret, SecretPin};
use crate::field_error::repeated;
use crate::objects::{Key, Meta, Object, check_name};

/// The parsed and indexed cluster, which all the requests of one call share.
pub struct IndexedCluster<'a> {
    store: &'a Store<'a>,
    policies: PolicyIndex<'a>,
    secrets: BTreeMap<Key<'a>, &'a Secret>,
    fetched: BTreeSet<Key<'a>>,
    listed: BTreeSet<Kind>,
}

impl<'a> IndexedCluster<'a> {
    pub fn new(store: &'a Store<'a>, cluster: &'a Cluster) -> Result<Self, Mistake> {
        let mut secrets = BTreeMap::new();
        for (index, secret) in cluster.secrets.iter().enumerate() {
            if secrets
                .insert(Key::new(Kind::Secret, &secret.namespace, &secret.name), secret)
                .is_some()
            {
                return Err(repeated("/name", &secret.name).mistake("secrets", Some(index)));
            }
        }
        let mut fetched = BTreeSet::new();
        let mut listed = BTreeSet::new();
        for lookup in &cluster.searched {
            match lookup {
                Lookup::One(key) => fetched.insert(key.into()),
                Lookup::All(kind) => listed.insert(*kind),
            };
        }
        Ok(Self { store, policies: PolicyIndex::new(&store.policies), secrets, fetched, listed })
    }
}

pub struct View<'a> {
    known: &'a IndexedCluster<'a>,
    replacements: &'a Store<'a>,
    replaced_policies: PolicyIndex<'a>,
    removals: BTreeSet<Key<'a>>,
    /// The reads that the caller must still make. While there are any, "not found" may only mean "not read yet", and
    /// there is no verdict.
    pub needs: Vec<Need>,
    pub looked_for: Vec<Key<'a>>,
}

pub struct Policies<'a> {
    pub deleting: Vec<PolicyRef<'a>>,
    pub invalid: Vec<PolicyRef<'a>>,
    pub selected: Vec<PolicyRef<'a>>,
}

impl<'a> View<'a> {
    pub fn new(
        known: &'a IndexedCluster<'a>,
        replacements: &'a Store<'a>,
        removals: &'a [ObjectKey],
    ) -> Self {
        Self {
            known,
            replacements,
            replaced_policies: PolicyIndex::new(&replacements.policies),
            removals: removals.iter().map(Key::from).collect(),
            needs: Vec::new(),
            looked_for: Vec::new(),
        }
    }

    pub fn find<S: Stored<'a>>(
        &mut self,
        namespace: &'a str,
        name: &'a str,
    ) -> Option<&'a Object<'a, S>> {
        let key = Key::new(S::KIND, namespace, name);
        let stores = [self.replacements, self.known.store];
        let found = stores.into_iter().find_map(|store| S::objects(store).get(&key));
        self.found(key, found.map(AsRef::as_ref), || None)
    }

    pub fn secret(&mut self, key: Key<'a>, pin: impl FnOnce() -> SecretPin) -> Option<&'a Secret> {
        self.found(key, self.known.secrets.get(&key).copied(), || Some(pin()))
    }

    /// Returns the policies that matter to this namespace. Each list is sorted by name.
    pub fn policies(&mut self, namespace: Option<&Meta<'a>>) -> Policies<'a> {
        if !self.known.listed.contains(&Kind::CellnExecutionPolicy) {
            self.needs.push(Need { lookup: Lookup::All(Kind::CellnExecutionPolicy), pin: None });
        }
        Policies {
            deleting: self.merged(|index| index.deleting.clone()),
            invalid: self.merged(|index| index.invalid.clone()),
            selected: self.merged(|index| {
                namespace
                    .into_iter()
                    .flat_map(|namespace| index.selecting(namespace.labels))
                    .collect()
            }),
        }
    }

    fn merged(&self, pick: impl Fn(&PolicyIndex<'a>) -> Vec<PolicyRef<'a>>) -> Vec<PolicyRef<'a>> {
        let mut policies = pick(&self.known.policies);
        policies.retain(|policy| !self.replacements.policies.contains_key(&policy.meta.key));
        policies.extend(pick(&self.replaced_policies));
        policies.retain(|policy| !self.removals.contains(&policy.meta.key));
        policies.sort_unstable_by_key(|policy| policy.meta.key.name);
        policies
    }

    fn found<T>(
        &mut self,
        key: Key<'a>,
        object: Option<T>,
        pin: impl FnOnce() -> Option<SecretPin>,
    ) -> Option<T> {
        self.looked_for.push(key);
        if self.removals.contains(&key) {
            return None;
        }
        let was_searched =
            || self.known.listed.contains(&key.kind) || self.known.fetched.contains(&key);
        if object.is_none() && !was_searched() && check_name("", key.name).is_ok() {
            self.needs.push(Need { lookup: Lookup::One(key.to_api()), pin: pin() });
        }
        object
    }
}
