//! Resolves runs against a cluster's objects.

use std::borrow::Cow;
use std::{iter, slice};

use crate::bindings::exports::celln::authz::rules::Answer;
use crate::component::clip;
use crate::{
    Cluster, Component, Error, Fault, MAX_DOCUMENT_BYTES, Operation, Request, Resolution,
    ResolveError, Saved,
};

pub const MAX_REQUESTS_PER_CALL: usize = 4096;
const MAX_CLUSTER_BYTES: usize = 32 << 20;
/// The component allows this many objects, and as many saved reads again. Counting both against one limit is simpler,
/// and never exceeds either.
const MAX_RECORDS: usize = 200_000;
/// The work of one record in a list, counted as bytes of input so that the call gets enough fuel.
const RECORD_BYTES: usize = 256;

impl Component {
    /// Intersects the policies that select a run's namespace into a decision for that run.
    ///
    /// # Errors
    /// - [`ResolveError::Refused`]: the policies or the objects do not allow the run.
    /// - [`ResolveError::Needs`]: the cluster lacks reads that the resolver needs. This cannot happen with
    ///   [`Cluster::complete`].
    /// - [`ResolveError::Mistake`]: the request or an object is malformed, or they are over the limits.
    /// - [`ResolveError::Fault`]: the host could not finish the call.
    pub fn resolve(
        &self,
        cluster: &Cluster,
        request: &Request,
    ) -> Result<Resolution, ResolveError> {
        let mut answers = self.resolve_each(cluster, slice::from_ref(request));
        answers.pop().unwrap_or_else(|| Err(no_answer().into()))
    }

    /// Resolves each request as [`Self::resolve`] does, and returns the results in order. The cluster is parsed once
    /// for thousands of requests, so this is much quicker than a call for each.
    pub fn resolve_each(
        &self,
        cluster: &Cluster,
        requests: &[Request],
    ) -> Vec<Result<Resolution, ResolveError>> {
        let cluster = clip_cluster(cluster);
        let mut results = Vec::with_capacity(requests.len());
        while let Some(rest @ [_, ..]) = requests.get(results.len()..) {
            let batch = first_batch(&cluster, rest);
            match self.answer_batch(&cluster, batch) {
                Ok(answers) => results.extend(answers.into_iter().map(result)),
                Err(error) => results.extend(iter::repeat_n(Err(error), batch.len())),
            }
        }
        results
    }

    /// Reduces a policy's JSON to the part that says which namespaces it applies to, for [`Self::relevant_policies`].
    /// The outline can be kept for as long as the policy is unchanged.
    ///
    /// # Errors
    /// - [`Error::Mistake`]: the JSON is not a well-formed CellnExecutionPolicy.
    /// - [`Error::Fault`]: the host could not finish the call.
    pub fn outline_policy(&self, policy: &[u8]) -> Result<Vec<u8>, Error> {
        self.call(policy.len(), |rules, store| rules.call_outline_policy(store, policy))
    }

    /// Returns the positions of the outlines whose policies matter to a run in a namespace, given that Namespace's
    /// JSON. [`Self::resolve`] gives the same answer with only those policies as with all of them.
    ///
    /// # Errors
    /// - [`Error::Mistake`]: the Namespace or an outline is malformed, or the outlines are over the limits of a
    ///   cluster's objects.
    /// - [`Error::Fault`]: the host could not finish the call.
    pub fn relevant_policies(
        &self,
        namespace: &[u8],
        outlines: &[Vec<u8>],
    ) -> Result<Vec<u32>, Error> {
        let bytes = namespace.len() + outlines.iter().map(Vec::len).sum::<usize>();
        self.call(bytes, |rules, store| rules.call_relevant_policies(store, namespace, outlines))
    }

    /// Checks that a run still resolves to its saved decision, from the same objects. To get `fresh`, resolve the run
    /// again with the time of the saved decision.
    ///
    /// # Errors
    /// - [`Error::Refused`]: either decision is invalid, the two differ, or an object that was read has changed.
    /// - [`Error::Mistake`]: a read set has more than 200,000 items.
    /// - [`Error::Fault`]: the host could not finish the call.
    pub fn revalidate(&self, saved: &Saved, fresh: &Saved) -> Result<(), Error> {
        self.call(saved_bytes(saved) + saved_bytes(fresh), |rules, store| {
            rules.call_revalidate(store, saved, fresh)
        })
    }

    /// Derives, from the decision of a start or turn, the decision to read or clean up that work, and returns its
    /// canonical JSON. No policy is consulted, so a run can be cleaned up after its policies are withdrawn.
    ///
    /// # Errors
    /// - [`Error::Refused`]: the decision is invalid, or would be with an admission window that opens at `now`.
    /// - [`Error::Mistake`]: the operation is not a read or a cleanup, or `now` is too large for strict JSON.
    /// - [`Error::Fault`]: the host could not finish the call.
    pub fn access_decision(
        &self,
        decision: impl AsRef<[u8]>,
        operation: Operation,
        now: i64,
    ) -> Result<String, Error> {
        let decision = clip(decision.as_ref(), MAX_DOCUMENT_BYTES);
        self.call(decision.len(), |rules, store| {
            rules.call_access_decision(store, decision, operation.name(), now)
        })
    }

    fn answer_batch(
        &self,
        cluster: &Cluster,
        requests: &[Request],
    ) -> Result<Vec<Answer>, ResolveError> {
        // Each request may have to work through every object.
        let shared = total_bytes(&cluster.objects)
            + RECORD_BYTES * (1 + cluster.secrets.len() + cluster.searched.len());
        let work = requests
            .iter()
            .map(|request| shared + own_bytes(request))
            .fold(0, usize::saturating_add);
        let answers = self.pool().call(work, |rules, store| {
            rules.call_resolve(store, cluster, requests, self.dialect())
        })?;
        let answers = answers.map_err(ResolveError::Mistake)?;
        if (1..=requests.len()).contains(&answers.len()) {
            Ok(answers)
        } else {
            Err(no_answer().into())
        }
    }
}

/// Returns as many of the first requests as one call can take, and at least one if there are any. A request's
/// replacements and saved reads count toward the limits of the call.
fn first_batch<'r>(cluster: &Cluster, requests: &'r [Request]) -> &'r [Request] {
    let mut bytes = total_bytes(&cluster.objects);
    let mut records = cluster.objects.len();
    let is_within = |bytes, records| bytes <= MAX_CLUSTER_BYTES && records <= MAX_RECORDS;
    // If the cluster is too large by itself, every request gets the same mistake, so one call will do.
    let is_cluster_too_large = !is_within(bytes, records);
    let fits = |request: &&Request| {
        bytes += total_bytes(&request.replacements);
        records += request.replacements.len() + saved_reads(request);
        is_cluster_too_large || is_within(bytes, records)
    };
    let count = requests.iter().take(MAX_REQUESTS_PER_CALL).take_while(fits).count();
    requests.get(..count.max(1)).unwrap_or(requests)
}

fn result(answer: Answer) -> Result<Resolution, ResolveError> {
    match answer {
        Answer::Accepted(resolution) => Ok(resolution),
        Answer::Refused(denial) => Err(ResolveError::Refused(denial)),
        Answer::Needs(needs) => Err(ResolveError::Needs(needs)),
        Answer::Mistake(mistake) => Err(ResolveError::Mistake(mistake)),
    }
}

pub fn no_answer() -> Fault {
    Fault::Trap("its answers do not match the requests".into())
}

fn original(request: &Request) -> Option<&Saved> {
    request.turn.as_ref()?.original.as_ref()
}

fn saved_reads(request: &Request) -> usize {
    request.first_read.as_ref().map_or(0, Vec::len)
        + original(request).map_or(0, |saved| saved.read_set.len())
}

fn own_bytes(request: &Request) -> usize {
    total_bytes(&request.replacements)
        + original(request).map_or(0, |saved| saved.decision.len())
        + RECORD_BYTES * saved_reads(request)
}

fn saved_bytes(saved: &Saved) -> usize {
    saved.decision.len() + RECORD_BYTES * saved.read_set.len()
}

pub fn total_bytes(objects: &[Vec<u8>]) -> usize {
    objects.iter().map(Vec::len).sum()
}

fn clip_cluster(cluster: &Cluster) -> Cow<'_, Cluster> {
    match clip_objects(&cluster.objects) {
        Cow::Borrowed(_) => Cow::Borrowed(cluster),
        Cow::Owned(objects) => Cow::Owned(Cluster { objects, ..Cluster::default() }),
    }
}

/// Cuts the objects to one byte over the limit of a cluster, so that the component reports their size and does not
/// run out of memory.
pub fn clip_objects(objects: &[Vec<u8>]) -> Cow<'_, [Vec<u8>]> {
    if total_bytes(objects) <= MAX_CLUSTER_BYTES {
        return Cow::Borrowed(objects);
    }
    let clipped = objects.iter().scan(Some(MAX_CLUSTER_BYTES), |room, object| {
        let object = clip(object, (*room)?);
        *room = room.and_then(|room| room.checked_sub(object.len()));
        Some(object.to_vec())
    });
    Cow::Owned(clipped.collect())
}
