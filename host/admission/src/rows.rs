//! The journal's rows. All the rows of one run are written under one lock.

use celln_authz_store::{Key, RowRequest};

use crate::Phase;

celln_authz_store::schema! {
    Rows is "journal", [include_str!("../migrations/1.sql")];
    operations: OperationRow, keyed by 1;
    materials: MaterialRow, keyed by 1;
    journal: JournalEntry, keyed by 4;
    results: ResultRow, keyed by 1;
}

celln_authz_store::identifiers! {
    /// The ID that prepare gives to a start or a turn.
    pub struct OperationId;
    /// The UID of the run's Namespace.
    pub struct NamespaceUid;
    /// The UID of an AgentRun.
    pub struct RunUid;
    /// The ID of a follow-up turn. A run's start has the empty ID.
    pub struct TurnId;
}

celln_authz_store::columns! {
    /// The identity of a start or a turn. Each identity runs at most once.
    #[derive(Clone, PartialEq)]
    pub struct Identity {
        pub cluster_id: String,
        pub namespace_uid: NamespaceUid,
        pub run_uid: RunUid,
        pub turn_id: TurnId,
    }

    /// An operation as it was prepared. The row grants nothing.
    #[derive(Clone)]
    pub struct OperationRow {
        pub id: OperationId,
        pub identity: Identity,
        pub incarnation: Option<String>,
        pub owner: String,
        /// The digest of the prepare body. It is empty if the operation was already erased when it was prepared.
        pub body_digest: String,
        pub decision_digest: String,
        pub closure_hash: String,
        pub admission_deadline: i64,
        pub parent_deadline: i64,
        pub max_turns: i64,
        /// The time from which retention counts: the end of the admission window, or the confirmed teardown. It is
        /// `None` while the operation runs, and once its retention is over.
        pub idle_since: Option<i64>,
        /// A flag that is 1 once the operation has a journal entry, so that a lost entry cannot pass for one never
        /// made.
        pub has_entry: u8,
    }

    /// An operation's decision and prepare body. The body holds the task and the persona, and is `None` once erased.
    #[derive(Clone)]
    pub struct MaterialRow {
        pub id: OperationId,
        pub decision: String,
        pub body: Option<String>,
    }

    /// The record that a start or a turn was admitted, refused or cancelled, and of what has happened to it since.
    #[derive(Clone, PartialEq)]
    pub struct JournalEntry {
        pub identity: Identity,
        pub operation_id: OperationId,
        pub parent_id: Option<OperationId>,
        pub output_bytes: i64,
        pub recorded_at: i64,
        /// How far the work has come: `Admitted`, `Running` or `Uncertain`. In front of Celln it may also be Celln's
        /// final phase, or `Prepared` for a start that Celln did not take.
        pub progress: Phase,
        /// The final phase, which is written once. A parent's outcome is that of its initial task.
        pub outcome: Option<Phase>,
        pub reason: Option<String>,
        /// The time at which the work was found lost. From then on its progress is `Uncertain`, whatever state the
        /// executor reports.
        pub lost_at: Option<i64>,
        /// The time of the first cleanup call.
        pub fenced_at: Option<i64>,
        /// The time at which it became certain that nothing of the operation runs or ever can.
        pub confirmed_at: Option<i64>,
        /// The number of turns that a parent has accepted, including its initial task.
        pub turns: i64,
        /// The operation ID of a parent's turn that has no outcome yet.
        pub active_turn: Option<OperationId>,
    }

    /// An operation's evidence and output, each as JSON.
    #[derive(Clone)]
    pub struct ResultRow {
        pub id: OperationId,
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

impl OperationId {
    /// Returns the key of the operation's row, its material and its result.
    pub fn key(&self) -> Key {
        vec![self.to_string()]
    }
}

impl Identity {
    pub fn key(&self) -> Key {
        [
            &self.cluster_id,
            self.namespace_uid.as_str(),
            self.run_uid.as_str(),
            self.turn_id.as_str(),
        ]
        .map(str::to_owned)
        .into()
    }

    /// Returns the journal key of the run's start.
    pub fn start_key(&self) -> Key {
        Self { turn_id: TurnId::new(""), ..self.clone() }.key()
    }

    pub fn is_turn(&self) -> bool {
        !self.turn_id.as_str().is_empty()
    }
}

impl OperationRow {
    pub fn key(&self) -> Key {
        self.id.key()
    }

    pub fn is_parent(&self) -> bool {
        self.incarnation.is_some() && !self.identity.is_turn()
    }

    /// Requests the operation's row, its entry, its parent's entry and its result, under the run's lock.
    pub fn row_request(&self) -> RowRequest {
        let entries = RowRequest::default()
            .row::<JournalEntry>(self.identity.key())
            .row::<JournalEntry>(self.identity.start_key());
        entries.row::<Self>(self.key()).row::<ResultRow>(self.key()).lock(self.identity.start_key())
    }

    /// Returns a new entry in the phase `Admitted`.
    pub fn admitted(&self, now: i64) -> JournalEntry {
        JournalEntry {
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

impl JournalEntry {
    /// Returns whether the claim was given up because Celln did not take the start, so that it may be sent again.
    pub fn is_released(&self) -> bool {
        self.progress == Phase::Prepared && self.outcome.is_none()
    }

    /// Returns the final entry for an operation of which nothing ran.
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
    /// Writes an operation's entry, and updates the operation's row and its parent's entry to match.
    pub fn record(&mut self, operation: &OperationRow, entry: JournalEntry) {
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
                row.idle_since = entry.confirmed_at;
                row.has_entry = 1;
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
