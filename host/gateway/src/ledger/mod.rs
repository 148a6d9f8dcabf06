//! The budget ledger: what each run may spend, what it and its team have used, and what is closed
//! or stopped.

mod calls;
mod history;
mod outage;
mod outcomes;
mod pools;
mod quota_report;
mod report;
mod rows;
mod standing;
mod stops;
mod turns;
mod usage;

use celln_authz::{Component, Decision};
use celln_authz_store::{Key, Location, RowRequest, Store};

pub use calls::{Call, Reservation, Reserved, Ticket};
pub use history::Pruned;
pub use outcomes::Outcome;
pub use pools::{Bill, Team, refused_quota};
pub use quota_report::QuotaLine;
pub use report::RunReport;
pub use rows::{Allowance, ReservationRow, RunRow, State, TurnRow};
pub use standing::{CallRows, Duplicate, MAX_REQUEST_TOKENS};
pub use stops::{Stop, Stops, Target};
pub use turns::Registration;
pub use usage::{By, Group, Totals, UsageLine, UsageQuery};

/// Every method but `settle` and `stop` gives up after 5 seconds.
pub struct Ledger {
    store: Store<rows::Rows>,
    component: Component,
}

impl Ledger {
    /// Creates or migrates the store. One that a newer version wrote is refused and left untouched.
    pub fn open(location: Location, component: Component) -> anyhow::Result<Self> {
        Ok(Self { store: Store::open(location)?, component })
    }

    /// For a command that works beside the gateways. It creates and migrates nothing.
    pub fn open_existing(location: Location, component: Component) -> anyhow::Result<Self> {
        Ok(Self { store: Store::open_existing(location)?, component })
    }

    /// Moves to another PostgreSQL URL. After an error, nothing has changed.
    pub async fn reconnect(&self, location: Location) -> anyhow::Result<()> {
        self.store.reconnect(location).await
    }

    pub async fn ping(&self) -> Result<(), Error> {
        Ok(self.store.ping().await?)
    }
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A rule in the component refused, or gave no verdict.
    #[error(transparent)]
    Rule(#[from] celln_authz::Error),
    #[error("the budget is spent: {0}")]
    Exhausted(String),
    #[error("the decision is not the registered one")]
    NotTheRegistered,
    #[error("the ledger has no row for this run and turn")]
    NotRegistered,
    #[error("the run or turn is closed")]
    Closed,
    #[error("the work deadline has been reached")]
    DeadlineReached,
    #[error("the ledger has another registration, or has closed this run or turn")]
    RegisterConflict,
    #[error("the turn was registered with another connection")]
    OtherConnection,
    #[error("the request already has another outcome")]
    OtherOutcome,
    #[error(transparent)]
    Store(#[from] celln_authz_store::Error),
}

/// One turn of one run.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct TurnKey {
    budget_id: String,
    turn: String,
}

impl TurnKey {
    /// A one-shot and an initial task have the run's UID for their turn.
    pub fn of(decision: &Decision) -> Self {
        let turn = decision
            .parent
            .as_ref()
            .and_then(|parent| parent.turn_id.as_ref())
            .unwrap_or(&decision.run.uid);
        Self { budget_id: decision.budget.budget_id.clone(), turn: turn.clone() }
    }

    /// Whether closing `closed` fences this turn.
    pub fn is_closed_by(&self, closed: &Decision) -> bool {
        if is_follow_up(closed) {
            *self == Self::of(closed)
        } else {
            self.budget_id == closed.budget.budget_id
        }
    }

    /// Adds the run's row and the turn's.
    fn want(&self, wanted: RowRequest) -> RowRequest {
        wanted.row::<RunRow>(self.run_row()).row::<TurnRow>(self.turn_row())
    }

    /// Those, and the row of one call.
    fn want_call(&self, request_id: &str) -> RowRequest {
        self.want(RowRequest::default()).row::<ReservationRow>(self.call_row(request_id))
    }

    fn call_row(&self, request_id: &str) -> Key {
        vec![self.budget_id.clone(), self.turn.clone(), request_id.into()]
    }

    fn run_row(&self) -> Key {
        vec![self.budget_id.clone()]
    }

    fn turn_row(&self) -> Key {
        vec![self.budget_id.clone(), self.turn.clone()]
    }
}

fn is_follow_up(decision: &Decision) -> bool {
    decision.parent.as_ref().is_some_and(|parent| parent.turn_id.is_some())
}

/// As RFC 3339, in UTC.
pub fn show_time(seconds: i64) -> String {
    jiff::Timestamp::from_second(seconds)
        .map_or_else(|_| seconds.to_string(), |time| time.to_string())
}
