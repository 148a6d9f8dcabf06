//! Lets `eval` use a live cluster, from which it reads only what the runs need.

use std::collections::BTreeSet;

use anyhow::Result;
use celln_authz::{Cluster, Component, Kind, Lookup, ObjectKey, ResolveError};
use celln_authz_manifests::{Manifests, Options, Sources};
use celln_authz_objects::{Reader, identify};

use crate::live;

impl super::Arguments {
    pub fn add_live_objects(
        &self,
        component: &Component,
        mut sources: Sources,
        mut options: Options,
    ) -> Result<(Sources, Options)> {
        let cluster = &self.input.reading.live;
        if cluster.is_given() {
            let drafts = Manifests::load(&sources, &self.default.options())?;
            let drafted: BTreeSet<_> = drafts.objects().map(|(key, _)| key.clone()).collect();
            let objects = cluster
                .read(async |reader| self.read(reader, component, &drafts, &drafted).await)?;
            live::add(&objects, &drafted, &mut sources, &mut options)?;
        }
        Ok((sources, options))
    }

    /// Reads the objects that the runs need, and those that the drafts would replace.
    async fn read(
        &self,
        reader: &Reader<'_>,
        component: &Component,
        drafts: &Manifests<'_>,
        drafted: &BTreeSet<ObjectKey>,
    ) -> Result<Vec<Vec<u8>>> {
        let mut live = Vec::new();
        let mut runs: Vec<_> = drafts.keys(Kind::AgentRun).cloned().collect();
        match self.wanted_run() {
            Some((namespace, name)) => runs.push(ObjectKey::new(Kind::AgentRun, namespace, name)),
            None if runs.is_empty() || self.input.reading.live.all_namespaces => {
                let namespace = Some(&*self.default.namespace)
                    .filter(|_| !self.input.reading.live.all_namespaces);
                live = reader.list(Kind::AgentRun, namespace).await?.to_vec();
                runs.extend(live.iter().filter_map(|json| identify(json)).map(|(key, _)| key));
            }
            None => {}
        }
        let requests: Vec<_> = runs.iter().map(|run| self.request(run, self.clock.now())).collect();
        let mut cluster = Cluster { searched: vec![Lookup::All(Kind::Secret)], ..drafts.cluster() };
        let is_undrafted =
            |json: &&Vec<u8>| identify(json).is_none_or(|(key, _)| !drafted.contains(&key));
        cluster.objects.extend(live.iter().filter(is_undrafted).cloned());
        let mut lookups: BTreeSet<_> = drafted
            .iter()
            .filter(|key| key.kind != Kind::Secret)
            .cloned()
            .map(Lookup::One)
            .collect();
        loop {
            for result in component.resolve_each(&cluster, &requests) {
                if let Err(ResolveError::Needs(needs)) = result {
                    lookups.extend(needs.into_iter().map(|need| need.lookup));
                }
            }
            if lookups.is_empty() {
                return Ok(live);
            }
            let round = Vec::from_iter(std::mem::take(&mut lookups));
            let found = reader.fetch(&round).await?;
            cluster.objects.extend(found.iter().filter(is_undrafted).cloned());
            cluster.searched.extend(round);
            live.extend(found);
        }
    }
}
