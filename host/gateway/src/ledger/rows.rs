//! The ledger's rows.

use celln_authz::Amount;
use serde::Serialize;

use crate::ledger::pools::StoredTally;
use crate::ledger::stops::Stop;
use crate::ledger::usage::UsageRow;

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
    pub struct StartRow {
        pub cluster_id: String,
        pub namespace_uid: String,
        pub run_uid: String,
        pub budget_id: String,
        pub decision: Option<String>,
    }

    #[derive(Clone, Debug)]
    pub struct RunRow {
        pub budget_id: String,
        pub identity: String,
        pub namespace: String,
        pub run_name: String,
        pub run_uid: String,
        pub start_digest: Option<String>,
        pub max_turns: i64,
        pub turns: i64,
        pub model: String,
        pub started_at: i64,
        /// What counts against a quota whose `per` is `run`.
        pub tally: StoredTally,
        pub allowance: Allowance,
    }

    #[derive(Clone, Debug)]
    pub struct TurnRow {
        pub budget_id: String,
        pub turn_key: String,
        pub decision_digest: Option<String>,
        pub connection_name: String,
        pub endpoint: String,
        pub allowance: Allowance,
    }

    /// What a run and a turn each have. Reserved amounts are never refunded; observed ones only inform.
    #[derive(Clone, Copy, Debug, Default)]
    pub struct Allowance {
        pub deadline: i64,
        pub cap_requests: u64,
        pub cap_tokens: u64,
        pub reserved_requests: u64,
        pub reserved_tokens: u64,
        /// The requests whose usage the provider reported.
        pub observed_requests: u64,
        pub observed_tokens: u64,
        pub fenced_at: Option<i64>,
    }

    #[derive(Clone, Debug)]
    pub struct ReservationRow {
        pub budget_id: String,
        pub turn_key: String,
        pub request_id: String,
        pub request_digest: String,
        pub reserved_tokens: u64,
        pub deadline: i64,
        pub state: State,
        pub outcome: Option<String>,
        /// None where the provider did not say.
        pub observed_tokens: Option<u64>,
        /// 0 only where the provider certainly did not get the request.
        pub provider_attempted: u8,
        /// None for a call of format version 1, which holds nothing in any pool.
        pub held_at: Option<i64>,
        pub held_input_tokens: u64,
        /// The names of the shared pools that it counts in, with spaces between them.
        pub shared_pools: String,
        /// None if its model had no price.
        pub currency: Option<String>,
        /// What is held while it is in flight, and then what it was charged.
        pub cost: u64,
        /// None where the provider did not say.
        pub input_tokens: Option<u64>,
        pub cached_input_tokens: u64,
        /// 1 where the provider certainly used no tokens on it.
        pub did_no_work: u8,
    }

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

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    /// Charged. The provider may have the request.
    InFlight,
    /// A response came.
    Terminal,
    /// None did. The request is never sent again.
    Uncertain,
}

celln_authz_store::text_enum!(State: InFlight = "in_flight", Terminal = "terminal", Uncertain = "uncertain");
