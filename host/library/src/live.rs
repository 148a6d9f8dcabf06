//! Resolves a run on a live cluster. The component says what to read, and the caller's reader reads it.

use crate::{
    Cluster, Component, Denial, Fault, Kind, Lookup, Mistake, Need, ObjectKey, Request, Resolution,
    ResolveError, Secret, SecretPin,
};

/// A client that reads a cluster as it is at this moment, for [`Component::resolve_live`].
///
/// Do not answer from a cache or a watch, which could miss a new restriction.
pub trait ClusterReader: Sync {
    /// The error of a read that failed. An object that is not found is not an error.
    type Error;

    /// Makes these reads, in any order or all at once, and returns the JSON of each object that exists. No lookup is
    /// for a Secret.
    ///
    /// # Errors
    /// Returns an error if any read fails. Leaving out an object that could not be read might drop a restriction.
    fn read(
        &self,
        lookups: &[Lookup],
    ) -> impl Future<Output = Result<Vec<Vec<u8>>, Self::Error>> + Send;

    /// Returns the identity of a Secret, or `None` if it does not exist. A caller that may not read Secrets sends
    /// `pin` to the model gateway, which answers with the UID.
    ///
    /// # Errors
    /// Returns an error if the reader cannot find out whether the Secret exists.
    fn secret(
        &self,
        key: &ObjectKey,
        pin: &SecretPin,
    ) -> impl Future<Output = Result<Option<Secret>, Self::Error>> + Send;

    /// Runs one call of the component, on a cluster with the given number of objects. With a thousand policies a call
    /// takes milliseconds, so override this to tell an async runtime that its thread will block.
    fn compute<T>(&self, _objects: usize, call: impl FnOnce() -> T) -> T {
        call()
    }

    /// Returns the name by which an error should refer to an object that turned out to be malformed.
    fn name_of(&self, _json: &[u8]) -> Option<String> {
        None
    }
}

/// The reason why a live request has no decision. Only [`Self::Refused`] is a verdict.
#[derive(Clone, Debug, thiserror::Error)]
pub enum LiveError<E> {
    /// The policies say no, or an object changed between the two reads.
    #[error("{}: {}", .0.reason, .0.message())]
    Refused(Denial),
    /// The reader failed.
    #[error("the cluster cannot be read: {0}")]
    Unreadable(E),
    /// The request or an object is malformed.
    #[error("{}", .object.as_ref().map_or_else(|| .mistake.message(), |name| .mistake.message_about(name)))]
    Mistake {
        /// What is wrong. The value that was found is left out, because it could be part of a prompt.
        mistake: Mistake,
        /// The name that [`ClusterReader::name_of`] gave to the malformed object.
        object: Option<String>,
    },
    /// The host could not finish a call of the component.
    #[error(transparent)]
    Fault(Fault),
}

impl Component {
    /// Resolves a run from the objects that it needs, and then reads them all a second time. If any
    /// has changed in between, the run is refused, so a decision never mixes two states of the cluster.
    ///
    /// # Errors
    /// - [`LiveError::Refused`]: the policies do not allow the run, or an object changed between the two reads.
    /// - [`LiveError::Unreadable`]: the reader failed.
    /// - [`LiveError::Mistake`]: the request or an object is malformed.
    /// - [`LiveError::Fault`]: the host could not finish a call.
    pub async fn resolve_live<R: ClusterReader>(
        &self,
        reader: &R,
        request: &Request,
    ) -> Result<Resolution, LiveError<R::Error>> {
        let mut cluster = Cluster::default();
        let first = self.read_and_resolve(reader, &mut cluster, request).await?;

        // The Secret is not read again, because the gateway checks its UID on every call.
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

    /// Resolves a run from a single read of each object.
    ///
    /// Do not sign the result, which could mix two states of the cluster. It is meant for [`Self::revalidate`], where
    /// the saved decision serves as the other read.
    ///
    /// # Errors
    /// Returns the same errors as [`Self::resolve_live`], except that it cannot notice a change between reads.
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
    // Every round parses all that has been read so far, so single objects are read first and long lists last.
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
