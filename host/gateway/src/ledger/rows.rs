//! The ledger's rows.

use celln_authz::Amount;
use serde::Serialize;

use crate::ledger::pools::StoredTally;
use crate::ledger::stops::Stop;
use crate::ledger::usage::UsageRow;
use crate::ledger::{BudgetId, NamespaceUid, RequestId, RunUid, TurnId};

celln_authz_store::schema! {
    Rows is "ledger", [include_str!("../../migrations/1.sql"), include_str!("../../migrations/2.sql")];
    starts: StartRow, keyed by 3;
    runs: RunRow, keyed by 1;
    turns: TurnRow, keyed by 2;
    reservations: ReservationRow, keyed by 3;
    pools: PoolRow, keyed by 2;
    usage: UsageRow, keyed by 2;
    stops: Stop, keyed by 2;
}

celln_authz_store::columns! {
    /// The row that ties a run to one budget, whatever budget ID a later decision names.
    pub struct StartRow {
        pub cluster_id: String,
        pub namespace_uid: NamespaceUid,
        pub run_uid: RunUid,
        pub budget_id: BudgetId,
        /// The canonical start decision. It is `None` if the run was closed without being registered, or was pruned.
        pub decision: Option<String>,
    }

    /// A run's budget, and what the run has used of it.
    #[derive(Clone, Debug)]
    pub struct RunRow {
        /// The ID of the run's budget.
        pub budget_id: BudgetId,
        /// A digest of the cluster, the run and its incarnation, which a close must match.
        pub identity: String,
        /// The name of the run's namespace.
        pub namespace: String,
        /// The run's name.
        pub run_name: String,
        /// The run's UID.
        pub run_uid: RunUid,
        /// The digest of the start decision, or `None` if the run was closed without being registered.
        pub start_digest: Option<String>,
        /// The most turns that the run may register.
        pub max_turns: i64,
        /// The number of turns that the run has registered.
        pub turns: i64,
        /// The model that the run's route names.
        pub model: String,
        /// The time at which the start decision was issued, in Unix seconds.
        pub started_at: i64,
        /// What counts against a quota whose `per` is `run`.
        pub tally: StoredTally,
        /// The run's caps and deadline, and what all its turns have used.
        pub allowance: Allowance,
    }

    /// A turn's budget, and the route that it was registered with.
    #[derive(Clone, Debug)]
    pub struct TurnRow {
        /// The ID of the run's budget.
        pub budget_id: BudgetId,
        /// The turn's name within its run.
        pub turn_key: TurnId,
        /// The digest of the turn's decision, or `None` if the turn was closed without being registered.
        pub decision_digest: Option<String>,
        /// The name of the ModelConnection that the turn's calls use.
        pub connection_name: String,
        /// The endpoint that the connection had at registration.
        pub endpoint: String,
        /// The turn's caps and deadline, and what it has used.
        pub allowance: Allowance,
    }

    /// The caps, deadline and use of a run or a turn. Reserved amounts are never refunded, and observed amounts are
    /// only for information.
    #[derive(Clone, Copy, Debug, Default)]
    pub struct Allowance {
        /// The time from which calls are refused, in Unix seconds.
        pub deadline: i64,
        /// The most requests that may be reserved.
        pub cap_requests: u64,
        /// The most output tokens that may be reserved.
        pub cap_tokens: u64,
        /// The requests that have been reserved.
        pub reserved_requests: u64,
        /// The output tokens that have been reserved, plus any that a provider used beyond a reservation.
        pub reserved_tokens: u64,
        /// The requests whose usage the provider reported.
        pub observed_requests: u64,
        /// The output tokens that the provider reported.
        pub observed_tokens: u64,
        /// The time at which the run or turn was closed, in Unix seconds, or `None` if it has not been closed.
        pub fenced_at: Option<i64>,
    }

    /// One model call: what was reserved for it, and how it ended.
    #[derive(Clone, Debug)]
    pub struct ReservationRow {
        /// The ID of the run's budget.
        pub budget_id: BudgetId,
        /// The turn in which the call was made.
        pub turn_key: TurnId,
        /// The ID that the caller gave the call.
        pub request_id: RequestId,
        /// The digest of the canonical request, which a duplicate must match.
        pub request_digest: String,
        /// The output tokens that were reserved.
        pub reserved_tokens: u64,
        /// The turn's deadline, in Unix seconds.
        pub deadline: i64,
        /// Whether the call has ended, and whether its end is known.
        pub state: State,
        /// A word for how the call ended, such as `accepted`, or `None` while it is in flight.
        pub outcome: Option<String>,
        /// The output tokens that the provider reported, if it reported any.
        pub observed_tokens: Option<u64>,
        /// A flag that is 0 only if the provider certainly did not get the request, and 1 otherwise.
        pub provider_attempted: u8,
        /// The time at which the call counts in its quotas, in Unix seconds. It is `None` for a call of format version
        /// 1, which holds nothing in any pool.
        pub held_at: Option<i64>,
        /// The most input tokens that the call could use, which were held in its quotas.
        pub held_input_tokens: u64,
        /// The names of the shared pools that the call counts in, with spaces between them.
        pub shared_pools: String,
        /// The currency of `cost`, or `None` if the model had no price.
        pub currency: Option<String>,
        /// The money that is held while the call is in flight, and then what it was charged, in millionths.
        pub cost: u64,
        /// The input tokens that the call used, or `None` if the provider did not say.
        pub input_tokens: Option<u64>,
        /// The part of the input tokens that came from the provider's cache.
        pub cached_input_tokens: u64,
        /// A flag that is 1 if the provider certainly used no tokens on the call, and 0 otherwise.
        pub did_no_work: u8,
    }

    /// What a namespace or a shared quota has spent and holds, in the day, week and month of its latest hold.
    #[derive(Default)]
    pub struct PoolRow {
        pub scope: String,
        pub name: String,
        pub labels: String,
        pub latest: i64,
        pub day: StoredTally,
        pub week: StoredTally,
        pub month: StoredTally,
    }
}

impl Allowance {
    pub(crate) fn new(cap: Amount, deadline: i64) -> Self {
        Self {
            deadline,
            cap_requests: cap.requests,
            cap_tokens: cap.output_tokens,
            ..Self::default()
        }
    }

    pub(crate) fn cap(&self) -> Amount {
        Amount { requests: self.cap_requests, output_tokens: self.cap_tokens }
    }

    pub(crate) fn reserved(&self) -> Amount {
        Amount { requests: self.reserved_requests, output_tokens: self.reserved_tokens }
    }
}

/// How far a model call has got.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    /// The call is charged and has no outcome yet. The provider may have the request.
    InFlight,
    /// The provider responded.
    Terminal,
    /// No complete response came. The request is never sent again.
    Uncertain,
}

celln_authz_store::text_enum!(State: InFlight = "in_flight", Terminal = "terminal", Uncertain = "uncertain");
