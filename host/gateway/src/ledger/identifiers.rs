//! The identifiers in the ledger's rows. Each has a type of its own, so that one cannot be passed as another.

use serde::Serialize;

celln_authz_store::identifiers! {
    /// The ID of a run's budget, which all of the run's decisions share.
    #[derive(Serialize)]
    pub struct BudgetId;

    /// The name of a turn within its run: a follow-up's turn ID, or the run's UID for a one-shot or an initial task.
    #[derive(Serialize)]
    pub struct TurnId;

    /// The ID that a caller gives a model call. A second call with the same ID in the same turn is a duplicate.
    #[derive(Serialize)]
    pub struct RequestId;

    /// The Kubernetes UID of a run.
    #[derive(Serialize)]
    pub struct RunUid;

    /// The Kubernetes UID of a run's Namespace.
    pub struct NamespaceUid;
}
