//! Typed ways to build the interface's records, whose members cross as strings.

use crate::{
    Binding, Cluster, Context, Decision, ExpectedRun, Kind, Lookup, ObjectKey, Operation, Request,
    Resolution, Saved, Secret, Turn,
};

impl Context {
    /// For an endpoint that knows, from its own records, which run it is acting on. If that start
    /// or turn was admitted before, also set `admitted_before`.
    pub fn new(
        operation: Operation,
        cluster_id: impl Into<String>,
        now: i64,
        run: ExpectedRun,
    ) -> Self {
        Self { binding: Binding::Expected(run), ..Self::as_signed(operation, cluster_id, now) }
    }

    /// Takes the run, request and route from the signed decision. The caller must then compare the
    /// permit's decision with its own records and the live route, as a model gateway does.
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

/// For a decision that the receiver stored or verified earlier. Made from the decision that came
/// with the credential, it would compare that decision with itself.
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
    /// Asks to start a run, with the full admission window of 60 seconds.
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

    /// Asks instead for the follow-up turn in this AgentRunTurn, given what was kept of the start.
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
    /// A whole cluster: what is not among these does not exist.
    pub fn complete(objects: Vec<Vec<u8>>, secrets: Vec<Secret>) -> Self {
        Self { objects, secrets, searched: Kind::ALL.map(Lookup::All).into() }
    }
}

/// Nothing has been read yet, so resolving answers with what it needs.
impl Default for Cluster {
    fn default() -> Self {
        Self { objects: Vec::new(), secrets: Vec::new(), searched: Vec::new() }
    }
}

impl ObjectKey {
    /// A cluster-scoped kind has no namespace, whatever is given.
    pub fn new(kind: Kind, namespace: &str, name: &str) -> Self {
        Self {
            kind,
            namespace: if kind.is_namespaced() { namespace } else { "" }.into(),
            name: name.into(),
        }
    }
}
