//! The ledger's rows, and the ones that a transaction holds in memory.

use std::collections::{BTreeMap, BTreeSet};

use celln_authz::Amount;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The values of a table's key columns.
pub type Key = Vec<String>;

pub struct Table {
    pub name: &'static str,
    pub key: &'static [&'static str],
    /// All other columns are fixed at creation.
    pub changing: &'static [&'static str],
}

const RUN_CHANGES: &[&str] = &[
    "turns",
    "reserved_requests",
    "reserved_tokens",
    "observed_requests",
    "observed_tokens",
    "fenced_at",
];

/// In the order of [`Rows`]'s fields.
pub const TABLES: [Table; 4] = [
    Table {
        name: "celln_authz_starts",
        key: &["cluster_id", "namespace_uid", "run_uid"],
        changing: &[],
    },
    Table { name: "celln_authz_runs", key: &["budget_id"], changing: RUN_CHANGES },
    Table {
        name: "celln_authz_turns",
        key: &["budget_id", "turn_key"],
        changing: RUN_CHANGES.split_at(1).1,
    },
    Table {
        name: "celln_authz_reservations",
        key: &["budget_id", "turn_key", "request_id"],
        changing: &["state", "outcome", "observed_tokens", "provider_attempted"],
    },
];

#[derive(Deserialize, Serialize)]
pub struct StartRow {
    pub cluster_id: String,
    pub namespace_uid: String,
    pub run_uid: String,
    pub budget_id: String,
    pub decision: Option<String>,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct RunRow {
    pub budget_id: String,
    pub identity: String,
    pub namespace: String,
    pub run_name: String,
    pub run_uid: String,
    pub start_digest: Option<String>,
    pub max_turns: i64,
    pub turns: i64,
    #[serde(flatten)]
    pub allowance: Allowance,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct TurnRow {
    pub budget_id: String,
    pub turn_key: String,
    pub decision_digest: Option<String>,
    pub connection_name: String,
    pub endpoint: String,
    #[serde(flatten)]
    pub allowance: Allowance,
}

/// What a run and a turn each have. Reserved amounts are never refunded; observed ones only inform.
#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize)]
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

#[derive(Clone, Debug, Deserialize, Serialize)]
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
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    /// Charged. The provider may have the request.
    InFlight,
    /// A response came.
    Terminal,
    /// None did. The request is never sent again.
    Uncertain,
}

/// The rows that some operations will look at.
#[derive(Default)]
pub struct Wanted {
    pub starts: BTreeSet<Key>,
    pub runs: BTreeSet<Key>,
    pub turns: BTreeSet<Key>,
    pub reservations: BTreeSet<Key>,
    /// The starts and runs under which rows will be written. No other process may write there meanwhile.
    pub locks: BTreeSet<Key>,
}

impl Wanted {
    pub fn keys(&self) -> [&BTreeSet<Key>; 4] {
        [&self.starts, &self.runs, &self.turns, &self.reservations]
    }

    pub fn locked(mut self) -> Self {
        self.locks = self.starts.union(&self.runs).cloned().collect();
        self
    }

    pub fn absorb(&mut self, other: Self) {
        self.starts.extend(other.starts);
        self.runs.extend(other.runs);
        self.turns.extend(other.turns);
        self.reservations.extend(other.reservations);
        self.locks.extend(other.locks);
    }
}

/// For each table, rows as JSON objects whose members are the columns.
pub type Records = [Vec<Value>; 4];

pub struct Rows {
    pub starts: Loaded<StartRow>,
    pub runs: Loaded<RunRow>,
    pub turns: Loaded<TurnRow>,
    pub reservations: Loaded<ReservationRow>,
}

impl Rows {
    /// A row that cannot be read is an error, never an absence.
    pub fn read([starts, runs, turns, reservations]: Records) -> serde_json::Result<Self> {
        Ok(Self {
            starts: Loaded::read(&TABLES[0], starts)?,
            runs: Loaded::read(&TABLES[1], runs)?,
            turns: Loaded::read(&TABLES[2], turns)?,
            reservations: Loaded::read(&TABLES[3], reservations)?,
        })
    }

    pub fn changes(&self) -> serde_json::Result<Records> {
        Ok([
            self.starts.changes()?,
            self.runs.changes()?,
            self.turns.changes()?,
            self.reservations.changes()?,
        ])
    }
}

pub struct Loaded<R> {
    rows: BTreeMap<Key, R>,
    changed: BTreeSet<Key>,
}

impl<R: DeserializeOwned + Serialize> Loaded<R> {
    pub fn get(&self, key: &Key) -> Option<&R> {
        self.rows.get(key)
    }

    pub fn put(&mut self, key: Key, row: R) {
        self.changed.insert(key.clone());
        self.rows.insert(key, row);
    }

    /// For a row that is known to be there.
    pub fn change(&mut self, key: Key, change: impl FnOnce(&mut R)) {
        change(self.rows.get_mut(&key).expect("the caller has read the row"));
        self.changed.insert(key);
    }

    fn read(table: &Table, records: Vec<Value>) -> serde_json::Result<Self> {
        let keyed = |record: Value| {
            let key = table
                .key
                .iter()
                .map(|column| String::deserialize(&record[column]))
                .collect::<Result<_, _>>()?;
            Ok((key, serde_json::from_value(record)?))
        };
        Ok(Self {
            rows: records.into_iter().map(keyed).collect::<serde_json::Result<_>>()?,
            changed: BTreeSet::new(),
        })
    }

    fn changes(&self) -> serde_json::Result<Vec<Value>> {
        self.changed.iter().map(|key| serde_json::to_value(&self.rows[key])).collect()
    }
}
