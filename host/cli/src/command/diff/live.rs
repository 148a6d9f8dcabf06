//! Adds the objects of a live cluster to the two sides of a `diff`.

use anyhow::Result;
use celln_authz::Kind;
use celln_authz_manifests::{Options, Sources};
use celln_authz_objects::identify;

use crate::live;

/// The files and options of the old side, and then those of the new side.
type Sides = [(Sources, Options); 2];

impl super::Arguments {
    /// Adds the cluster's objects to each side, if a cluster was named.
    ///
    /// When two folders are compared, each gets every object that it lacks. A lone folder is the new side, and gets
    /// only Namespaces and the objects in them, so that a policy or a tool that it lacks shows as drift.
    pub fn add_live_objects(&self, mut sides: Sides) -> Result<Sides> {
        let cluster = &self.reading.live;
        let namespace = &self.default.namespace;
        if !cluster.is_given() {
            return Ok(sides);
        }
        let drafted =
            [live::drafted(&sides[0].0, namespace)?, live::drafted(&sides[1].0, namespace)?];
        let objects = cluster.read_all(&(&drafted[0] | &drafted[1]), namespace, true)?;
        for (side, ((sources, options), drafted)) in sides.iter_mut().zip(&drafted).enumerate() {
            let gets_all = side == 0 || self.new.is_some();
            let is_tenants = |kind: Kind| kind == Kind::Namespace || kind.is_namespaced();
            let wanted = objects.iter().filter(|json| {
                gets_all || identify(json).is_some_and(|(key, _)| is_tenants(key.kind))
            });
            live::add(wanted, drafted, sources, options)?;
        }
        Ok(sides)
    }
}
