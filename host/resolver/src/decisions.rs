//! The stored decisions. The first for a start or turn is its only one.

use anyhow::{Context, Result};
use celln_authz::{Kind, ObjectKey, ObjectRead, Resolution, Saved};
use celln_authz_store::{Error, Key, Location, RowRequest, Store};
use serde_json::json;

use crate::retention::last_deadline;

celln_authz_store::schema! {
    Rows is "decisions", [include_str!("../migrations/1.sql"), include_str!("../migrations/2.sql")];
    decisions: Stored, keyed by 3;
}

celln_authz_store::columns! {
    #[derive(Clone)]
    pub struct Stored {
        cluster_id: String,
        run_uid: String,
        turn_id: String,
        pub decision: String,
        read_set: String,
        pub operation: String,
        pub retained_from: Option<i64>,
        pub cleanup_at: Option<i64>,
    }
}

impl Stored {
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
        run_uid: &str,
        turn_id: Option<&str>,
    ) -> Result<Option<Stored>, Error> {
        if turn_id == Some("") {
            return Ok(None);
        }
        let key = self.key(run_uid, turn_id);
        self.store
            .transact(RowRequest::default().row::<Stored>(key.clone()), move |rows| {
                Ok(rows.decisions.get(&key).cloned())
            })
            .await
    }

    /// Returns the one that is stored once this has committed, which another call may have made.
    pub async fn keep_first(&self, resolution: &Resolution) -> Result<Stored> {
        let (run_uid, turn_id) = (
            &resolution.decision.run.uid,
            resolution.decision.parent.as_ref().and_then(|parent| parent.turn_id.as_deref()),
        );
        let reads =
            resolution.read_set.iter().map(|ObjectRead { object, uid, generation, digest }| {
                (object.kind.name(), &object.namespace, &object.name, uid, generation, digest)
            });
        let own = Stored {
            cluster_id: self.cluster_id.clone(),
            run_uid: run_uid.clone(),
            turn_id: turn_id.unwrap_or_default().into(),
            decision: resolution.canonical.clone(),
            read_set: json!(Vec::from_iter(reads)).to_string(),
            operation: resolution.operation.clone().context("the resolution has no operation")?,
            retained_from: Some(last_deadline(&resolution.decision)),
            cleanup_at: None,
        };
        let key = self.key(run_uid, turn_id);
        let start = self.key(run_uid, None);
        let wanted = RowRequest::default()
            .row::<Stored>(key.clone())
            .row::<Stored>(start.clone())
            .lock(start.clone());
        let keep = move |rows: &mut Rows| {
            Ok::<_, Error>(rows.decisions.get(&key).cloned().unwrap_or_else(|| {
                // A turn that comes after its run's cleanup is erased together with the rest of the run.
                let cleanup_at = rows.decisions.get(&start).and_then(|start| start.cleanup_at);
                let own =
                    Stored { cleanup_at, retained_from: cleanup_at.or(own.retained_from), ..own };
                rows.decisions.put(own.clone());
                own
            }))
        };
        Ok(self.store.transact(wanted, keep).await?)
    }

    pub fn key(&self, run_uid: &str, turn_id: Option<&str>) -> Key {
        [&self.cluster_id, run_uid, turn_id.unwrap_or_default()].map(Into::into).into()
    }
}
