//! The budget ledger: what each run may spend, what it and its team have used, and what is closed
//! or stopped.

mod call_rows;
mod calls;
mod history;
mod identifiers;
mod outage;
mod outcomes;
mod pools;
mod quota_report;
mod report;
mod rows;
mod stops;
mod turns;
mod usage;

use celln_authz::{Component, Decision};
use celln_authz_store::{Key, Location, RowRequest, Store};

pub(crate) use call_rows::{Duplicate, MAX_REQUEST_TOKENS};
pub(crate) use calls::{Call, Reservation, Reserved, Ticket};
pub use history::Pruned;
pub use identifiers::{BudgetId, NamespaceUid, RequestId, RunUid, TurnId};
pub(crate) use outcomes::Outcome;
pub(crate) use pools::{Bill, Team, refused_quota};
pub use quota_report::QuotaLine;
pub use report::RunReport;
pub use rows::{Allowance, ReservationRow, RunRow, State, TurnRow};
pub use stops::{Stop, Stops, Target};
pub(crate) use turns::Registration;
pub use usage::{By, Group, Totals, UsageLine, UsageQuery};

/// A handle to the ledger's store. In a gateway, each operation gives up after 5 seconds, but `settle` and `stop` keep
/// trying for 30.
pub struct Ledger {
    store: Store<rows::Rows>,
    component: Component,
}

impl Ledger {
    /// Opens the ledger, and creates or migrates it as needed. A ledger that a newer version wrote is an error, and is
    /// left untouched.
    pub(crate) fn open(location: Location, component: Component) -> anyhow::Result<Self> {
        Ok(Self { store: Store::open(location)?, component })
    }

    /// Opens the ledger for a command that works beside the gateways, without creating or migrating anything.
    ///
    /// # Errors
    /// The database cannot be opened, or the ledger is missing or has another format version.
    pub fn open_existing(location: Location, component: Component) -> anyhow::Result<Self> {
        Ok(Self { store: Store::open_existing(location)?, component })
    }

    /// Moves to another PostgreSQL URL. After an error, nothing has changed.
    pub(crate) async fn reconnect(&self, location: Location) -> anyhow::Result<()> {
        self.store.reconnect(location).await
    }

    pub(crate) async fn ping(&self) -> Result<(), Error> {
        Ok(self.store.ping().await?)
    }
}

/// The reason why the ledger did not do what it was asked.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A rule in the component refused, or gave no verdict.
    #[error(transparent)]
    Rule(#[from] celln_authz::Error),
    /// A cap or a quota has no room. The text says which.
    #[error("the budget is spent: {0}")]
    Exhausted(String),
    /// The decision is not the one with which its run or turn was registered.
    #[error("the decision is not the registered one")]
    NotTheRegistered,
    /// The ledger has no row for the run or the call.
    #[error("the ledger has no row for this run and turn")]
    NotRegistered,
    /// The run or the turn has been closed.
    #[error("the run or turn is closed")]
    Closed,
    /// The deadline of the run or the turn has been reached.
    #[error("the work deadline has been reached")]
    DeadlineReached,
    /// The run or the turn was registered with another decision, or was closed before this registration.
    #[error("the ledger has another registration, or has closed this run or turn")]
    RegisterConflict,
    /// The turn was registered with the same decision and another ModelConnection.
    #[error("the turn was registered with another connection")]
    OtherConnection,
    /// The call already has a different outcome.
    #[error("the request already has another outcome")]
    OtherOutcome,
    /// The store is unavailable, or cannot hold an identifier.
    #[error(transparent)]
    Store(#[from] celln_authz_store::Error),
}

/// One turn of one run.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct TurnKey {
    budget_id: BudgetId,
    turn: TurnId,
}

impl TurnKey {
    /// Returns the key of a decision's turn. A one-shot and an initial task use the run's UID as their turn ID.
    pub fn of(decision: &Decision) -> Self {
        let turn = decision
            .parent
            .as_ref()
            .and_then(|parent| parent.turn_id.as_ref())
            .unwrap_or(&decision.run.uid);
        Self { budget_id: BudgetId::new(&decision.budget.budget_id), turn: TurnId::new(turn) }
    }

    /// Returns whether closing `closed` fences this turn.
    pub fn is_closed_by(&self, closed: &Decision) -> bool {
        if is_follow_up(closed) {
            *self == Self::of(closed)
        } else {
            self.budget_id.as_str() == closed.budget.budget_id
        }
    }

    /// Adds the run's row and the turn's row to a request.
    fn add_rows(&self, request: RowRequest) -> RowRequest {
        request.row::<RunRow>(self.run_row()).row::<TurnRow>(self.turn_row())
    }

    /// Returns a request for the rows of the run, the turn and one call.
    fn request_for_call(&self, request_id: &RequestId) -> RowRequest {
        self.add_rows(RowRequest::default()).row::<ReservationRow>(self.call_row(request_id))
    }

    fn call_row(&self, request_id: &RequestId) -> Key {
        vec![self.budget_id.to_string(), self.turn.to_string(), request_id.to_string()]
    }

    fn run_row(&self) -> Key {
        vec![self.budget_id.to_string()]
    }

    fn turn_row(&self) -> Key {
        vec![self.budget_id.to_string(), self.turn.to_string()]
    }
}

fn is_follow_up(decision: &Decision) -> bool {
    decision.parent.as_ref().is_some_and(|parent| parent.turn_id.is_some())
}

/// Formats Unix seconds as an RFC 3339 time in UTC.
pub fn show_time(seconds: i64) -> String {
    jiff::Timestamp::from_second(seconds)
        .map_or_else(|_| seconds.to_string(), |time| time.to_string())
}
