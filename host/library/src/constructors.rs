//! Constructors for the interface's records. They take typed values where a record has plain strings.

use crate::{
    Binding, Cluster, Context, Decision, ExpectedRun, Kind, Lookup, ObjectKey, Operation,
    Quantities, QuotaPool, Request, Resolution, Saved, Secret, Tally, Turn,
};

impl Context {
    /// Builds the context of an endpoint that knows, from its own records, which run it is acting on. `now` is in
    /// Unix seconds. If that start or turn was admitted before, also set `admitted_before`.
    pub fn new(
        operation: Operation,
        cluster_id: impl Into<String>,
        now: i64,
        run: ExpectedRun,
    ) -> Self {
        Self { binding: Binding::Expected(run), ..Self::as_signed(operation, cluster_id, now) }
    }

    /// Builds a context that takes the run, the request and the route from the signed decision, and so does not check
    /// them. The caller must then compare the permit's decision with its own records and with the live route, as a
    /// model gateway does.
    pub fn as_signed(operation: Operation, cluster_id: impl Into<String>, now: i64) -> Self {
        Self {
            now,
            expected_audience: operation.audience().into(),
            expected_operation: operation.name().into(),
            cluster_id: cluster_id.into(),
            binding: Binding::AsSigned,
            admitted_before: false,
        }
    }
}

/// Expects the run of a decision that the receiver stored or verified earlier.
///
/// Do not convert the decision that came with the credential: the verifier would compare that decision with itself.
impl From<&Decision> for ExpectedRun {
    fn from(decision: &Decision) -> Self {
        Self {
            namespace: decision.run.namespace.clone(),
            namespace_uid: decision.run.namespace_uid.clone(),
            run_uid: decision.run.uid.clone(),
            run_spec_sha256: decision.run.spec_sha256.clone(),
            budget_id: decision.budget.budget_id.clone(),
            parent: decision.parent.clone(),
            request_digest: decision.request_digest.clone(),
            route: Some(decision.route.clone()),
        }
    }
}

impl Request {
    /// Builds a request to start the named AgentRun, with the full admission window of 60 seconds. `now` is in Unix
    /// seconds.
    pub fn start(
        namespace: impl Into<String>,
        run: impl Into<String>,
        cluster_id: impl Into<String>,
        now: i64,
    ) -> Self {
        Self {
            namespace: namespace.into(),
            run: run.into(),
            cluster_id: cluster_id.into(),
            now,
            admission_window: crate::MAX_ADMISSION_WINDOW_SECONDS,
            operation: Operation::Start.name().into(),
            turn: None,
            first_read: None,
            with_operation: false,
            incarnation: None,
            replacements: Vec::new(),
            removals: Vec::new(),
        }
    }

    /// Changes this into a request for the follow-up turn in the named AgentRunTurn. `original` is what was saved
    /// when the run started.
    pub fn turn(self, name: impl Into<String>, original: Option<Saved>) -> Self {
        Self {
            operation: Operation::Turn.name().into(),
            turn: Some(Turn { name: name.into(), original }),
            ..self
        }
    }
}

impl From<&Resolution> for Saved {
    fn from(resolution: &Resolution) -> Self {
        Self {
            decision: resolution.canonical.clone().into(),
            read_set: resolution.read_set.clone(),
        }
    }
}

impl Cluster {
    /// Builds a whole cluster, in which any object or Secret that is not given does not exist.
    pub fn complete(objects: Vec<Vec<u8>>, secrets: Vec<Secret>) -> Self {
        Self { objects, secrets, searched: Kind::ALL.map(Lookup::All).into() }
    }
}

/// The default is a cluster of which nothing has been read, so resolving answers with the reads that it needs.
impl Default for Cluster {
    fn default() -> Self {
        Self { objects: Vec::new(), secrets: Vec::new(), searched: Vec::new() }
    }
}

impl ObjectKey {
    /// Builds the key of an object. `namespace` is ignored for a cluster-scoped kind.
    pub fn new(kind: Kind, namespace: &str, name: &str) -> Self {
        Self {
            kind,
            namespace: if kind.is_namespaced() { namespace } else { "" }.into(),
            name: name.into(),
        }
    }
}

/// Nothing is spent or held.
impl Default for Tally {
    fn default() -> Self {
        let nothing = Quantities { requests: 0, input_tokens: 0, output_tokens: 0, cost: 0 };
        Self { spent: nothing, held: nothing }
    }
}

/// A pool that has counted no call.
impl Default for QuotaPool {
    fn default() -> Self {
        Self { latest: 0, day: Tally::default(), week: Tally::default(), month: Tally::default() }
    }
}
