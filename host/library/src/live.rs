//! Resolving a run on a live cluster. The component says what to read, and the caller's reader reads it.

use crate::{
    Cluster, Component, Denial, Fault, Kind, Lookup, Mistake, Need, ObjectKey, Request, Resolution,
    ResolveError, Secret, SecretPin,
};

/// Reads a cluster as it is now. An answer from a cache or a watch could miss a new restriction.
pub trait ClusterReader: Sync {
    /// Any failure but "not found".
    type Error;

    /// Makes these reads, in any order or all at once, and returns the JSON of each object that
    /// exists. None of them is for a Secret.
    fn read(
        &self,
        lookups: &[Lookup],
    ) -> impl Future<Output = Result<Vec<Vec<u8>>, Self::Error>> + Send;

    /// None if the Secret does not exist. A caller that may not read Secrets sends `pin` to the
    /// model gateway, which answers with the UID.
    fn secret(
        &self,
        key: &ObjectKey,
        pin: &SecretPin,
    ) -> impl Future<Output = Result<Option<Secret>, Self::Error>> + Send;

    /// Runs one call of the component. With a thousand policies that takes milliseconds, so an
    /// async runtime may want to be told here that its thread will block.
    fn compute<T>(&self, _objects: usize, call: impl FnOnce() -> T) -> T {
        call()
    }

    /// What to call an object that turns out to be malformed.
    fn name_of(&self, _json: &[u8]) -> Option<String> {
        None
    }
}

/// Why a live request has no decision. Only [`Self::Refused`] is a verdict.
#[derive(Clone, Debug, thiserror::Error)]
pub enum LiveError<E> {
    /// The policies say no, or an object changed between the two reads.
    #[error("{}: {}", .0.reason, .0.message())]
    Refused(Denial),
    #[error("the cluster cannot be read: {0}")]
    Unreadable(E),
    /// The request or an object is malformed. It holds no value, which could be part of a prompt.
    #[error("{}", .object.as_ref().map_or_else(|| .mistake.message(), |name| .mistake.message_about(name)))]
    Mistake { mistake: Mistake, object: Option<String> },
    #[error(transparent)]
    Fault(Fault),
}

impl Component {
    /// Resolves a run from the objects that it needs, and then reads them all a second time. If any
    /// has changed in between, the run is refused, so a decision never mixes two states of the cluster.
    pub async fn resolve_live<R: ClusterReader>(
        &self,
        reader: &R,
        request: &Request,
    ) -> Result<Resolution, LiveError<R::Error>> {
        let mut cluster = Cluster::default();
        let first = self.read_and_resolve(reader, &mut cluster, request).await?;

        // The Secret is pinned once: the gateway checks its UID on every call.
        let lookups =
            Vec::from_iter(cluster.searched.iter().filter(|lookup| !is_secret(lookup)).cloned());
        let mut again = reader.read(&lookups).await.map_err(LiveError::Unreadable)?;
        again.sort_unstable();
        cluster.objects.sort_unstable();
        // The component is a pure function, so the same bytes would get the same answer.
        if again == cluster.objects {
            return Ok(first);
        }
        cluster.objects = again;
        let second = Request { first_read: Some(first.read_set), ..request.clone() };
        self.read_and_resolve(reader, &mut cluster, &second).await
    }

    /// Resolves from one read of each object. That is enough to give to [`Self::revalidate`], where
    /// the saved decision is the other read, but not to sign.
    pub async fn resolve_live_once<R: ClusterReader>(
        &self,
        reader: &R,
        request: &Request,
    ) -> Result<Resolution, LiveError<R::Error>> {
        self.read_and_resolve(reader, &mut Cluster::default(), request).await
    }

    async fn read_and_resolve<R: ClusterReader>(
        &self,
        reader: &R,
        cluster: &mut Cluster,
        request: &Request,
    ) -> Result<Resolution, LiveError<R::Error>> {
        loop {
            let needs =
                match reader.compute(cluster.objects.len(), || self.resolve(cluster, request)) {
                    Ok(resolution) => return Ok(resolution),
                    Err(ResolveError::Needs(needs)) => needs,
                    Err(ResolveError::Refused(denial)) => return Err(LiveError::Refused(denial)),
                    Err(ResolveError::Fault(fault)) => return Err(LiveError::Fault(fault)),
                    Err(ResolveError::Mistake(mistake)) => {
                        let index = mistake.index.filter(|_| mistake.argument == "objects");
                        let object = index
                            .and_then(|index| reader.name_of(cluster.objects.get(index as usize)?));
                        return Err(LiveError::Mistake {
                            mistake: Mistake { found: None, ..mistake },
                            object,
                        });
                    }
                };
            read_into(cluster, needs, reader).await.map_err(LiveError::Unreadable)?;
        }
    }
}

async fn read_into<R: ClusterReader>(
    cluster: &mut Cluster,
    mut needs: Vec<Need>,
    reader: &R,
) -> Result<(), R::Error> {
    // Every round parses all that has been read so far, so a long list is left to the last.
    let is_one = |need: &Need| matches!(need.lookup, Lookup::One(_));
    if needs.iter().any(is_one) {
        needs.retain(is_one);
    }
    let mut lookups = Vec::new();
    for need in &needs {
        match need {
            Need { lookup: Lookup::One(key), pin: Some(pin) } => {
                cluster.secrets.extend(reader.secret(key, pin).await?)
            }
            Need { lookup, .. } => lookups.push(lookup.clone()),
        }
    }
    if !lookups.is_empty() {
        cluster.objects.extend(reader.read(&lookups).await?);
    }
    cluster.searched.extend(needs.into_iter().map(|need| need.lookup));
    Ok(())
}

fn is_secret(lookup: &Lookup) -> bool {
    matches!(lookup, Lookup::One(ObjectKey { kind: Kind::Secret, .. }))
}
