//! `eval` on a live cluster. What the runs need of it is added to the files, as files of its own.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use celln_authz::{Cluster, Component, Kind, Lookup, ObjectKey, ResolveError};
use celln_authz_manifests::{Manifests, Options, Sources};
use celln_authz_services::objects::{Kubernetes, Reader, identify};
use serde_json::Value;

#[derive(clap::Args)]
#[group(skip)]
pub struct Arguments {
    /// Read from this cluster what the files lack, except Secrets
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// Likewise from this context, of `--kubeconfig` or else of kubectl's own file
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
}

impl super::Arguments {
    pub fn add_live_objects(
        &self,
        component: &Component,
        mut sources: Sources,
        mut options: Options,
    ) -> Result<(Sources, Options)> {
        let Arguments { kubeconfig, context } = &self.live;
        if kubeconfig.is_none() && context.is_none() {
            return Ok((sources, options));
        }
        let drafts = Manifests::load(&sources, &self.default.options())?;
        let drafted: BTreeSet<_> = drafts.objects().map(|(key, _)| key.clone()).collect();
        let live = tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(
            async {
                let cluster = Kubernetes::connect(kubeconfig.as_deref(), context.clone()).await?;
                self.read(&Reader::Kubernetes(&cluster), component, &drafts, &drafted).await
            },
        )?;
        for json in live {
            let (key, uid) = identify(&json)
                .context("the API server returned an object with no name or `uid`")?;
            if drafted.contains(&key) {
                options.uids.insert(key, uid);
            } else {
                let name = Path::new("<cluster>")
                    .join(&key.namespace)
                    .join(key.kind.name())
                    .join(&key.name);
                sources.add(&name, as_file(&json)?.as_bytes())?;
            }
        }
        Ok((sources, options))
    }

    /// The objects that the runs need, and those that the drafts would replace.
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
            None if runs.is_empty() => {
                live = reader.list(Kind::AgentRun, Some(&self.default.namespace)).await?.to_vec();
                runs.extend(live.iter().filter_map(|json| identify(json)).map(|(key, _)| key));
            }
            None => {}
        }
        let requests: Vec<_> = runs.iter().map(|run| self.request(run, self.clock.now())).collect();
        let mut cluster = Cluster { searched: vec![Lookup::All(Kind::Secret)], ..drafts.cluster() };
        cluster.objects.extend(live.clone());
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
            cluster.objects.extend(
                found
                    .iter()
                    .filter(|json| identify(json).is_none_or(|(key, _)| !drafted.contains(&key)))
                    .cloned(),
            );
            cluster.searched.extend(round);
            live.extend(found);
        }
    }
}

/// A line for each field, so that a finding can point at one.
fn as_file(json: &[u8]) -> Result<String> {
    let mut object: Value = serde_json::from_slice(json)?;
    object["metadata"]["managedFields"].take();
    Ok(format!("{object:#}"))
}
