//! The stored decisions. The first decision that is stored for a start or a turn is the only one that it ever has.

use anyhow::{Context, Result};
use celln_authz::{Kind, ObjectKey, ObjectRead, Resolution, Saved};
use celln_authz_store::{Error, Key, Location, RowRequest, Store};
use serde_json::json;

use crate::retention::last_deadline;

celln_authz_store::schema! {
    Rows is "decisions", [include_str!("../migrations/1.sql"), include_str!("../migrations/2.sql")];
    decisions: DecisionRow, keyed by 3;
}

celln_authz_store::identifiers! {
    /// The UID of an AgentRun.
    pub struct RunUid;
    /// The UID of an AgentRunTurn. A run's start is stored under the empty ID.
    pub struct TurnId;
}

celln_authz_store::columns! {
    /// The decision for one start or turn, with the objects that it was made from.
    #[derive(Clone)]
    pub struct DecisionRow {
        cluster_id: String,
        run_uid: RunUid,
        turn_id: TurnId,
        /// The decision, as canonical JSON.
        pub decision: String,
        read_set: String,
        /// The operation that admission's prepare takes. It holds the task and the persona until they are erased.
        pub operation: String,
        /// The time at which retention began or will begin. It is `None` once the row is erased.
        pub retained_from: Option<i64>,
        /// The time at which the first cleanup credential for the whole run was signed.
        pub cleanup_at: Option<i64>,
    }
}

impl DecisionRow {
    pub fn is_erased(&self) -> bool {
        self.retained_from.is_none()
    }

    pub fn saved(&self) -> Result<Saved> {
        let read = |(kind, namespace, name, uid, generation, digest): (String, _, _, _, _, _)| {
            Some(ObjectRead {
                object: ObjectKey { kind: Kind::named(&kind)?, namespace, name },
                uid,
                generation,
                digest,
            })
        };
        let reads = serde_json::from_str::<Vec<_>>(&self.read_set)
            .ok()
            .and_then(|reads| reads.into_iter().map(read).collect());
        Ok(Saved {
            decision: self.decision.clone().into(),
            read_set: reads.context("a stored read set is corrupt")?,
        })
    }
}

pub struct Decisions {
    pub store: Store<Rows>,
    pub cluster_id: String,
}

impl Decisions {
    pub fn open(location: Location, cluster_id: &str) -> Result<Self> {
        Ok(Self { store: Store::open(location)?, cluster_id: cluster_id.into() })
    }

    pub async fn find(
        &self,
        run_uid: &RunUid,
        turn_id: Option<&TurnId>,
    ) -> Result<Option<DecisionRow>, Error> {
        // The empty ID would find the run's start, which is no turn.
        if turn_id.is_some_and(|id| id.as_str().is_empty()) {
            return Ok(None);
        }
        let key = self.key(run_uid, turn_id);
        self.store
            .transact(RowRequest::default().row::<DecisionRow>(key.clone()), move |rows| {
                Ok(rows.decisions.get(&key).cloned())
            })
            .await
    }

    /// Stores a decision unless its start or turn has one already. Returns the stored row, which another call may
    /// have made.
    pub async fn keep_first(&self, resolution: &Resolution) -> Result<DecisionRow> {
        let run_uid = RunUid::new(&resolution.decision.run.uid);
        let parent = resolution.decision.parent.as_ref();
        let turn_id =
            TurnId::new(parent.and_then(|parent| parent.turn_id.as_deref()).unwrap_or_default());
        let reads =
            resolution.read_set.iter().map(|ObjectRead { object, uid, generation, digest }| {
                (object.kind.name(), &object.namespace, &object.name, uid, generation, digest)
            });
        let own = DecisionRow {
            cluster_id: self.cluster_id.clone(),
            run_uid: run_uid.clone(),
            turn_id: turn_id.clone(),
            decision: resolution.canonical.clone(),
            read_set: json!(Vec::from_iter(reads)).to_string(),
            operation: resolution.operation.clone().context("the resolution has no operation")?,
            retained_from: Some(last_deadline(&resolution.decision)),
            cleanup_at: None,
        };
        let key = self.key(&run_uid, Some(&turn_id));
        let start = self.key(&run_uid, None);
        let request = RowRequest::default()
            .row::<DecisionRow>(key.clone())
            .row::<DecisionRow>(start.clone())
            .lock(start.clone());
        let keep = move |rows: &mut Rows| {
            Ok::<_, Error>(rows.decisions.get(&key).cloned().unwrap_or_else(|| {
                // A turn that comes after its run's cleanup is erased together with the rest of the run.
                let cleanup_at = rows.decisions.get(&start).and_then(|start| start.cleanup_at);
                let own = DecisionRow {
                    cleanup_at,
                    retained_from: cleanup_at.or(own.retained_from),
                    ..own
                };
                rows.decisions.put(own.clone());
                own
            }))
        };
        Ok(self.store.transact(request, keep).await?)
    }

    pub fn key(&self, run_uid: &RunUid, turn_id: Option<&TurnId>) -> Key {
        [self.cluster_id.as_str(), run_uid.as_str(), turn_id.map_or("", TurnId::as_str)]
            .map(Into::into)
            .into()
    }
}
