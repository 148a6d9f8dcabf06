//! Finds the few policies that matter to one namespace, without reading all of every policy each time.

use std::collections::BTreeSet;

use bumpalo::Bump;

use super::check_objects;
use super::selection::PolicyIndex;
use super::store::Store;
use crate::api::{Failure, Kind};
use crate::field_error::Verdict;
use crate::json::{Value, object};
use crate::objects::policy::Policy;
use crate::objects::{Meta, Object};

pub fn outline_policy(json: &[u8]) -> Result<Vec<u8>, Failure> {
    let arena = Bump::new();
    let policy = Meta::parse_kind(json, Kind::CellnExecutionPolicy, &arena)
        .and_then(Object::<Policy<'_>>::read);
    let Meta { key, uid, generation, deleting, raw_spec, .. } = policy.or_mistake("policy")?.meta;
    let outline = object!(&arena, {
        "apiVersion": key.kind.api_version(),
        "kind": key.kind.name(),
        "metadata": object!(&arena, {
            "name": key.name,
            "uid": uid,
            "generation": generation,
            "deletionTimestamp": deleting.then_some("set"),
        }),
        "spec": object!(&arena, {"namespaceSelector": raw_spec.at("/namespaceSelector")}),
    });
    Ok(Value::compact(outline).into())
}

/// Returns the positions of the outlines that matter to this namespace. The resolver's own index picks them, so this
/// function and the resolver cannot disagree.
pub fn relevant_policies(namespace: &[u8], outlines: &[Vec<u8>]) -> Result<Vec<u32>, Failure> {
    check_objects(outlines.iter()).map_err(Failure::Mistake)?;
    let arena = Bump::new();
    let namespace = Meta::parse_kind(namespace, Kind::Namespace, &arena).or_mistake("namespace")?;
    let (store, keys) =
        Store::parse_with_keys(outlines, "outlines", &arena).map_err(Failure::Mistake)?;
    let index = PolicyIndex::new(&store.policies);
    let for_everyone = index.deleting.iter().chain(&index.invalid).copied();
    let relevant = index.selecting(namespace.labels).chain(for_everyone);
    let relevant = BTreeSet::from_iter(relevant.map(|policy| policy.meta.key));
    Ok((0..)
        .zip(keys)
        .filter(|(_, key)| relevant.contains(key))
        .map(|(position, _)| position)
        .collect())
}
