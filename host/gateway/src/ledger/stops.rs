//! The operator's stop button. Unlike a close, a stop can be undone.

use celln_authz::Run;
use celln_authz_store::{Key, Row, RowRequest};

use crate::ledger::outage::despite_outage;
use crate::ledger::rows::Rows;
use crate::ledger::{Error, Ledger};

celln_authz_store::columns! {
    #[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
    pub struct Stop {
        /// `run`, `namespace` or `all`.
        pub scope: String,
        /// The run's UID or the namespace's name.
        pub name: String,
        pub why: String,
        pub stopped_at: i64,
        pub resumed_at: Option<i64>,
    }
}

pub enum Target {
    Run(String),
    Namespace(String),
    All,
}

impl Target {
    fn key(&self) -> Key {
        match self {
            Self::Run(uid) => vec!["run".into(), uid.clone()],
            Self::Namespace(name) => vec!["namespace".into(), name.clone()],
            Self::All => vec!["all".into(), String::new()],
        }
    }
}

/// The stops that are in force, sorted.
#[derive(Default)]
pub struct Stops(pub Vec<Stop>);

impl Stops {
    pub fn halting(&self, run: &Run) -> Option<&Stop> {
        [("all", ""), ("namespace", &*run.namespace), ("run", &*run.uid)].into_iter().find_map(
            |key| {
                let position =
                    self.0.binary_search_by(|stop| (&*stop.scope, &*stop.name).cmp(&key));
                position.ok().map(|position| &self.0[position])
            },
        )
    }
}

impl Ledger {
    pub async fn stop(&self, target: &Target, why: String, now: i64) -> Result<Stop, Error> {
        let key = target.key();
        let stop = Stop {
            scope: key[0].clone(),
            name: key[1].clone(),
            why,
            stopped_at: now,
            resumed_at: None,
        };
        let put = move |rows: &mut Rows| {
            rows.stops.put(stop.clone());
            Ok(stop)
        };
        // A runaway is when the ledger is busiest, and SQLite's writers do not take turns.
        despite_outage(|| self.store.transact(wanted(key.clone()), put.clone())).await
    }

    /// Returns the stop that was undone, if there was one.
    pub async fn resume(&self, target: &Target, now: i64) -> Result<Option<Stop>, Error> {
        let key = target.key();
        let wanted = wanted(key.clone());
        let resume = move |rows: &mut Rows| {
            let stop = rows.stops.get(&key).filter(|stop| stop.resumed_at.is_none());
            let resumed = stop.map(|stop| Stop { resumed_at: Some(now), ..stop.clone() });
            resumed.iter().for_each(|stop| rows.stops.put(stop.clone()));
            Ok(resumed)
        };
        self.store.transact(wanted, resume).await
    }

    /// Whether any run in the ledger is within this target.
    pub async fn knows(&self, target: &Target) -> Result<bool, Error> {
        let (column, name) = match target {
            Target::Run(uid) => ("run_uid", uid),
            Target::Namespace(name) => ("namespace", name),
            Target::All => return Ok(true),
        };
        let one = format!("SELECT budget_id FROM celln_authz_runs WHERE {column} = $1 LIMIT 1");
        Ok(!self.store.query::<String>(one, vec![name.as_str().into()]).await?.is_empty())
    }

    pub async fn stops(&self) -> Result<Stops, Error> {
        let mut stops =
            self.store.query(Stop::select("WHERE resumed_at IS NULL"), Vec::new()).await?;
        stops.sort();
        Ok(Stops(stops))
    }
}

/// A stop's lock has three parts, so that it is never the lock of a pool.
fn wanted(key: Key) -> RowRequest {
    RowRequest::default().lock([&["stop".into()], &key[..]].concat()).row::<Stop>(key)
}
