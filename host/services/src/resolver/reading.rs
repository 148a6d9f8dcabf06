//! Reads what the component asks for. It does not know how the kinds refer to each other.

use axum::http::StatusCode;
use celln_authz::{
    Cluster, Kind, Lookup, Need, ObjectKey, Request, Resolution, ResolveError, Secret,
};
use celln_authz_objects::{Reader, identify};
use tokio::task::block_in_place;

use super::Resolver;
use crate::shell::{Intake, Refusal};

/// One look at the cluster.
pub struct Reading<'r> {
    resolver: &'r Resolver,
    reader: Reader<'r>,
    cluster: Cluster,
}

impl<'r> Reading<'r> {
    /// Makes the reads that depend on no other, the run's and the turn's among them.
    pub async fn begin(resolver: &'r Resolver, request: &Request) -> Result<Self, Refusal> {
        let reader = resolver.objects.reader().await.map_err(unreadable)?;
        let mut reading = Self { resolver, reader, cluster: Cluster::default() };
        reading.step(request).await?;
        Ok(reading)
    }

    pub fn uid(&self, kind: Kind) -> Option<String> {
        // The policies were asked for before the run and the turn, so few of them are parsed.
        let mut candidates = self.cluster.objects.iter().rev().filter_map(|json| identify(json));
        candidates.find(|(key, _)| key.kind == kind).map(|(_, uid)| uid)
    }

    pub async fn resolve(&mut self, request: &Request) -> Result<Resolution, Refusal> {
        loop {
            if let Some(resolution) = self.step(request).await? {
                return Ok(resolution);
            }
        }
    }

    /// Reads every object again, all at once. The Secret is pinned only once.
    pub async fn read_again(&mut self) -> Result<(), Refusal> {
        self.reader = self.resolver.objects.reader().await.map_err(unreadable)?;
        let lookups = Vec::from_iter(
            self.cluster.searched.iter().filter(|lookup| secret_key(lookup).is_none()).cloned(),
        );
        self.cluster.objects = self.reader.fetch(&lookups).await.map_err(unreadable)?;
        Ok(())
    }

    /// None if it had to read more.
    async fn step(&mut self, request: &Request) -> Result<Option<Resolution>, Refusal> {
        let resolve = || self.resolver.component.resolve(&self.cluster, request);
        // A thousand policies take milliseconds, for which other requests should not wait.
        match if self.cluster.objects.len() > 100 { block_in_place(resolve) } else { resolve() } {
            Ok(resolution) => Ok(Some(resolution)),
            Err(ResolveError::Needs(needs)) => {
                self.fetch(needs).await.map(|()| None).map_err(unreadable)
            }
            Err(ResolveError::Refused(denial)) => {
                Err(Refusal::new(StatusCode::FORBIDDEN, denial.reason.name(), denial.message()))
            }
            Err(ResolveError::Mistake(mistake)) => {
                let object = mistake
                    .index
                    .filter(|_| mistake.argument == "objects")
                    .and_then(|index| identify(self.cluster.objects.get(index as usize)?));
                // A value in the wrong place may be part of a prompt.
                let mistake = celln_authz::Mistake { found: None, ..mistake };
                Err(Resolver::unavailable(
                    "an object is malformed",
                    object.map_or_else(
                        || mistake.message(),
                        |(key, _)| mistake.message_about(&key.to_string()),
                    ),
                ))
            }
            Err(ResolveError::Fault(fault)) => {
                Err(Resolver::unavailable("the component gave no verdict", fault))
            }
        }
    }

    async fn fetch(&mut self, needs: Vec<Need>) -> anyhow::Result<()> {
        let mut lookups = Vec::new();
        for need in &needs {
            match secret_key(&need.lookup) {
                Some(key) => {
                    let secret = self.secret(key, need).await?;
                    self.cluster.secrets.extend(secret);
                }
                None => lookups.push(need.lookup.clone()),
            }
        }
        self.cluster.objects.extend(self.reader.fetch(&lookups).await?);
        self.cluster.searched.extend(needs.into_iter().map(|need| need.lookup));
        Ok(())
    }

    async fn secret(&self, key: &ObjectKey, need: &Need) -> anyhow::Result<Option<Secret>> {
        let found = match self.resolver.pinner.as_ref().zip(need.pin.as_ref()) {
            Some((pinner, pin)) => pinner.secret_uid(key, pin).await?.map(|uid| (uid, false)),
            None => self
                .reader
                .secret(&key.namespace, &key.name)
                .await?
                .map(|secret| (secret.uid().into(), secret.is_deleting())),
        };
        Ok(found.map(|(uid, deleting)| Secret {
            namespace: key.namespace.clone(),
            name: key.name.clone(),
            uid,
            deleting,
        }))
    }
}

fn secret_key(lookup: &Lookup) -> Option<&ObjectKey> {
    if let Lookup::One(key @ ObjectKey { kind: Kind::Secret, .. }) = lookup {
        Some(key)
    } else {
        None
    }
}

fn unreadable(error: anyhow::Error) -> Refusal {
    Resolver::unavailable("the objects cannot be read", error)
}
