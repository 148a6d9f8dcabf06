//! Resolving runs against a cluster's objects.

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
/// The component allows this many objects and as many saved reads. Counting them together is safe.
const MAX_RECORDS: usize = 200_000;
/// What a record in a list counts for, when fuel is measured out.
const RECORD_BYTES: usize = 256;

impl Component {
    /// Intersects the policies that select a run's namespace into a decision for that run.
    pub fn resolve(
        &self,
        cluster: &Cluster,
        request: &Request,
    ) -> Result<Resolution, ResolveError> {
        let mut answers = self.resolve_each(cluster, slice::from_ref(request));
        answers.pop().unwrap_or_else(|| Err(no_answer().into()))
    }

    /// One result for each request, in order. The cluster is parsed once for thousands of them.
    pub fn resolve_each(
        &self,
        cluster: &Cluster,
        requests: &[Request],
    ) -> Vec<Result<Resolution, ResolveError>> {
        let cluster = clip_cluster(cluster);
        let mut results = Vec::with_capacity(requests.len());
        while let Some(rest @ [_, ..]) = requests.get(results.len()..) {
            let some = &rest[..fitting(&cluster, rest)];
            match self.answer_some(&cluster, some) {
                Ok(answers) => results.extend(answers.into_iter().map(result)),
                Err(error) => results.extend(iter::repeat_n(Err(error), some.len())),
            }
        }
        results
    }

    /// A policy with only what says whom it applies to, for [`Self::relevant_policies`].
    pub fn outline_policy(&self, policy: &[u8]) -> Result<Vec<u8>, Error> {
        self.call(policy.len(), |rules, store| rules.call_outline_policy(store, policy))
    }

    /// The positions of the outlines whose policies matter to a run in this Namespace. Giving
    /// [`Self::resolve`] only those policies gets the same answer as giving it all of them.
    pub fn relevant_policies(
        &self,
        namespace: &[u8],
        outlines: &[Vec<u8>],
    ) -> Result<Vec<u32>, Error> {
        let bytes = namespace.len() + outlines.iter().map(Vec::len).sum::<usize>();
        self.call(bytes, |rules, store| rules.call_relevant_policies(store, namespace, outlines))
    }

    /// Confirms that a run, resolved again with its saved decision's time, gives that decision from
    /// the same objects.
    pub fn revalidate(&self, saved: &Saved, fresh: &Saved) -> Result<(), Error> {
        self.call(saved_bytes(saved) + saved_bytes(fresh), |rules, store| {
            rules.call_revalidate(store, saved, fresh)
        })
    }

    /// The decision to read or clean up a start or turn. No policy has a say.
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

    fn answer_some(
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

/// How many of the requests one call can take, since what they bring counts toward its limits.
fn fitting(cluster: &Cluster, requests: &[Request]) -> usize {
    let (mut bytes, mut records) = (total_bytes(&cluster.objects), cluster.objects.len());
    let is_within = |bytes, records| bytes <= MAX_CLUSTER_BYTES && records <= MAX_RECORDS;
    // With too large a cluster they all get the same mistake, so one call will do.
    let is_hopeless = !is_within(bytes, records);
    let fits = |request: &&Request| {
        bytes += total_bytes(&request.replacements);
        records += request.replacements.len() + saved_reads(request);
        is_hopeless || is_within(bytes, records)
    };
    requests.iter().take(MAX_REQUESTS_PER_CALL).take_while(fits).count().max(1)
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

/// Objects over the limit are cut to a byte over it, so that the component reports their size and
/// does not run out of memory.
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
