//! The stops with which an operator halts model calls. Unlike a close, a stop can be undone.

use celln_authz::Run;
use celln_authz_store::{Key, Row, RowRequest};

use crate::ledger::outage::retry_during_outage;
use crate::ledger::rows::Rows;
use crate::ledger::{Error, Ledger, RunUid};

celln_authz_store::columns! {
    /// The latest stop of one run, one namespace or everything.
    #[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
    pub struct Stop {
        /// The kind of target, which is `run`, `namespace` or `all`.
        pub scope: String,
        /// The run's UID or the namespace's name. It is empty for the scope `all`.
        pub name: String,
        /// The operator's reason, which may be empty.
        pub why: String,
        /// The time of the stop, in Unix seconds.
        pub stopped_at: i64,
        /// The time at which the stop was undone, in Unix seconds, or `None` while it is in force.
        pub resumed_at: Option<i64>,
    }
}

/// The runs that a stop applies to.
pub enum Target {
    /// The run with this UID.
    Run(RunUid),
    /// Every run in the namespace with this name.
    Namespace(String),
    /// Every run.
    All,
}

impl Target {
    fn scope_and_name(&self) -> [&str; 2] {
        match self {
            Self::Run(uid) => ["run", uid.as_str()],
            Self::Namespace(name) => ["namespace", name],
            Self::All => ["all", ""],
        }
    }

    fn key(&self) -> Key {
        self.scope_and_name().map(String::from).into()
    }
}

/// The stops that are in force, sorted.
#[derive(Default)]
pub struct Stops(pub Vec<Stop>);

impl Stops {
    /// Returns the widest stop that applies to a run, if any does.
    pub(crate) fn covering(&self, run: &Run) -> Option<&Stop> {
        [("all", ""), ("namespace", &*run.namespace), ("run", &*run.uid)].into_iter().find_map(
            |key| {
                let position =
                    self.0.binary_search_by(|stop| (&*stop.scope, &*stop.name).cmp(&key));
                self.0.get(position.ok()?)
            },
        )
    }
}

impl Ledger {
    /// Stops a target, replacing any earlier stop of it, and returns the new stop.
    ///
    /// # Errors
    /// The store did not take the write within 30 seconds of retries.
    pub async fn stop(&self, target: &Target, why: String, now: i64) -> Result<Stop, Error> {
        let key = target.key();
        let [scope, name] = target.scope_and_name().map(String::from);
        let stop = Stop { scope, name, why, stopped_at: now, resumed_at: None };
        let put = move |rows: &mut Rows| {
            rows.stops.put(stop.clone());
            Ok(stop)
        };
        // The write is retried, because a runaway run is when the ledger is busiest, and SQLite does not queue its
        // writers fairly.
        retry_during_outage(|| self.store.transact(request_for(key.clone()), put.clone())).await
    }

    /// Undoes the stop of a target, and returns that stop if there was one.
    ///
    /// # Errors
    /// The store is unavailable, or the target's name holds a NUL character.
    pub async fn resume(&self, target: &Target, now: i64) -> Result<Option<Stop>, Error> {
        let key = target.key();
        let request = request_for(key.clone());
        let resume = move |rows: &mut Rows| {
            let stop = rows.stops.get(&key).filter(|stop| stop.resumed_at.is_none());
            let resumed = stop.map(|stop| Stop { resumed_at: Some(now), ..stop.clone() });
            resumed.iter().for_each(|stop| rows.stops.put(stop.clone()));
            Ok(resumed)
        };
        self.store.transact(request, resume).await
    }

    /// Returns whether the ledger has a run within this target. [`Target::All`] always counts as known.
    ///
    /// # Errors
    /// The store is unavailable.
    pub async fn knows(&self, target: &Target) -> Result<bool, Error> {
        let (column, name) = match target {
            Target::Run(uid) => ("run_uid", uid.as_str()),
            Target::Namespace(name) => ("namespace", name.as_str()),
            Target::All => return Ok(true),
        };
        let one = format!("SELECT budget_id FROM celln_authz_runs WHERE {column} = $1 LIMIT 1");
        Ok(!self.store.query::<String>(one, vec![name.into()]).await?.is_empty())
    }

    /// Returns the stops that are in force.
    ///
    /// # Errors
    /// The store is unavailable.
    pub async fn stops(&self) -> Result<Stops, Error> {
        let mut stops =
            self.store.query(Stop::select("WHERE resumed_at IS NULL"), Vec::new()).await?;
        stops.sort();
        Ok(Stops(stops))
    }
}

/// Returns the request for a stop's row and lock. The lock's name has three parts, so that it is never a pool's lock.
fn request_for(key: Key) -> RowRequest {
    RowRequest::default().lock([&["stop".into()], &key[..]].concat()).row::<Stop>(key)
}
