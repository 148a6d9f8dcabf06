//! The journal's rows. All the rows of one run are written under one lock.

use celln_authz_store::{Key, RowRequest};

use crate::Phase;

celln_authz_store::schema! {
    Rows is "journal", [include_str!("../migrations/1.sql")];
    operations: OperationRow, keyed by 1;
    materials: MaterialRow, keyed by 1;
    journal: Entry, keyed by 4;
    results: ResultRow, keyed by 1;
}

celln_authz_store::columns! {
    /// What may run at most once.
    #[derive(Clone, PartialEq)]
    pub struct Identity {
        pub cluster_id: String,
        pub namespace_uid: String,
        pub run_uid: String,
        /// Empty for a start.
        pub turn_id: String,
    }

    #[derive(Clone)]
    pub struct OperationRow {
        pub id: String,
        pub identity: Identity,
        pub incarnation: Option<String>,
        pub owner: String,
        pub body_digest: String,
        pub decision_digest: String,
        pub closure_hash: String,
        pub admission_deadline: i64,
        pub parent_deadline: i64,
        pub max_turns: i64,
        pub idle_since: Option<i64>,
        pub has_entry: u8,
    }

    #[derive(Clone)]
    pub struct MaterialRow {
        pub id: String,
        pub decision: String,
        pub body: Option<String>,
    }

    #[derive(Clone, PartialEq)]
    pub struct Entry {
        pub identity: Identity,
        pub operation_id: String,
        pub parent_id: Option<String>,
        pub output_bytes: i64,
        pub recorded_at: i64,
        /// `Admitted`, `Running` or `Uncertain`. In front of Celln it may also be `Prepared`, for a start
        /// that Celln did not take, or Celln's final phase.
        pub progress: Phase,
        /// A final phase, written once. For a parent, of its initial task.
        pub outcome: Option<Phase>,
        pub reason: Option<String>,
        /// From then on it is `Uncertain`, whatever the executor says of its state.
        pub lost_at: Option<i64>,
        pub fenced_at: Option<i64>,
        pub confirmed_at: Option<i64>,
        /// For a parent: those accepted, its initial task among them.
        pub turns: i64,
        /// For a parent: the operation ID of the turn that has no outcome yet.
        pub active_turn: Option<String>,
    }

    #[derive(Clone)]
    pub struct ResultRow {
        pub id: String,
        pub evidence: String,
        pub output: Option<String>,
    }
}

celln_authz_store::text_enum! {
    Phase:
    Prepared = "Prepared",
    Admitting = "Admitting",
    Admitted = "Admitted",
    Running = "Running",
    Cancelling = "Cancelling",
    Uncertain = "Uncertain",
    Succeeded = "Succeeded",
    Failed = "Failed",
    Refused = "Refused",
    Cancelled = "Cancelled",
}

impl Identity {
    pub fn key(&self) -> Key {
        [&self.cluster_id, &self.namespace_uid, &self.run_uid, &self.turn_id]
            .map(Clone::clone)
            .into()
    }

    /// Of the run's start.
    pub fn start_key(&self) -> Key {
        Self { turn_id: String::new(), ..self.clone() }.key()
    }

    pub fn is_turn(&self) -> bool {
        !self.turn_id.is_empty()
    }
}

impl OperationRow {
    pub fn key(&self) -> Key {
        vec![self.id.clone()]
    }

    pub fn is_parent(&self) -> bool {
        self.incarnation.is_some() && !self.identity.is_turn()
    }

    /// Its own row, its entry, its parent's and its result, under the run's lock.
    pub fn wanted(&self) -> RowRequest {
        let entries = RowRequest::default()
            .row::<Entry>(self.identity.key())
            .row::<Entry>(self.identity.start_key());
        entries.row::<Self>(self.key()).row::<ResultRow>(self.key()).lock(self.identity.start_key())
    }

    pub fn admitted(&self, now: i64) -> Entry {
        Entry {
            identity: self.identity.clone(),
            operation_id: self.id.clone(),
            parent_id: None,
            output_bytes: 0,
            recorded_at: now,
            progress: Phase::Admitted,
            outcome: None,
            reason: None,
            lost_at: None,
            fenced_at: None,
            confirmed_at: None,
            turns: 1,
            active_turn: None,
        }
    }
}

impl Entry {
    /// Whether it stands for no start, so that another may take its place.
    pub fn is_released(&self) -> bool {
        self.progress == Phase::Prepared && self.outcome.is_none()
    }

    /// The end of an operation of which nothing ran.
    pub fn never_run(self, outcome: Phase, reason: Option<&str>, now: i64) -> Self {
        Self {
            outcome: Some(outcome),
            reason: reason.map(Into::into),
            confirmed_at: Some(now),
            ..self
        }
    }
}

impl Rows {
    /// Writes an operation's entry, and what follows from it for the other rows.
    pub fn record(&mut self, operation: &OperationRow, entry: Entry) {
        let identity = &operation.identity;
        if self.journal.get(&identity.key()) == Some(&entry) {
            return;
        }
        if self
            .operations
            .get(&operation.key())
            .is_some_and(|row| (row.idle_since, row.has_entry) != (entry.confirmed_at, 1))
        {
            self.operations.change(&operation.key(), |row| {
                (row.idle_since, row.has_entry) = (entry.confirmed_at, 1)
            });
        }
        let is_active = self
            .journal
            .get(&identity.start_key())
            .is_some_and(|parent| parent.active_turn.as_ref() == Some(&operation.id));
        if is_active && entry.outcome.is_some() {
            self.journal.change(&identity.start_key(), |parent| parent.active_turn = None);
        }
        self.journal.put(entry);
    }
}
