//! `diff` with a live cluster.

use anyhow::Result;
use celln_authz::Kind;
use celln_authz_manifests::{Options, Sources};
use celln_authz_objects::identify;

use crate::live;

/// The old side and the new.
type Sides = [(Sources, Options); 2];

impl super::Arguments {
    /// Two folders each get what they lack. A lone folder is the new side, and gets only Namespaces and what is
    /// in them: a policy or a tool that it lacks is drift.
    pub fn add_live_objects(&self, mut sides: Sides) -> Result<Sides> {
        let (cluster, namespace) = (&self.reading.live, &self.default.namespace);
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
