//! The resolver's view of the cluster. The component says what to read.

use axum::http::StatusCode;
use celln_authz::{ClusterReader, Kind, LiveError, Lookup, ObjectKey, Secret, SecretPin};
use celln_authz_objects::identify;
use tokio::task::block_in_place;

use super::Resolver;
use crate::shell::{Intake, Refusal};

impl ClusterReader for Resolver {
    type Error = anyhow::Error;

    async fn read(&self, lookups: &[Lookup]) -> anyhow::Result<Vec<Vec<u8>>> {
        self.objects.reader().await?.fetch(lookups).await
    }

    async fn secret(&self, key: &ObjectKey, pin: &SecretPin) -> anyhow::Result<Option<Secret>> {
        let found = match &self.pinner {
            Some(pinner) => pinner.secret_uid(key, pin).await?.map(|uid| (uid, false)),
            None => {
                let secret = self.objects.reader().await?.secret(&key.namespace, &key.name).await?;
                secret.map(|secret| (secret.uid().into(), secret.is_deleting()))
            }
        };
        let ObjectKey { namespace, name, .. } = key.clone();
        Ok(found.map(|(uid, deleting)| Secret { namespace, name, uid, deleting }))
    }

    fn compute<T>(&self, objects: usize, call: impl FnOnce() -> T) -> T {
        if objects > 100 { block_in_place(call) } else { call() }
    }

    fn name_of(&self, json: &[u8]) -> Option<String> {
        identify(json).map(|(key, _)| key.to_string())
    }
}

impl Resolver {
    /// Empty if there is no such object.
    pub async fn uid(&self, kind: Kind, namespace: &str, name: &str) -> Result<String, Refusal> {
        let found = self.read(&[Lookup::One(ObjectKey::new(kind, namespace, name))]).await;
        let found = found.map_err(LiveError::Unreadable)?;
        Ok(found.iter().find_map(|json| identify(json)).map(|(_, uid)| uid).unwrap_or_default())
    }
}

impl From<LiveError<anyhow::Error>> for Refusal {
    fn from(error: LiveError<anyhow::Error>) -> Self {
        match error {
            LiveError::Refused(denial) => {
                Self::new(StatusCode::FORBIDDEN, denial.reason.name(), denial.message())
            }
            LiveError::Unreadable(error) => {
                Resolver::unavailable("the objects cannot be read", error)
            }
            LiveError::Mistake { .. } => Resolver::unavailable("an object is malformed", error),
            LiveError::Fault(fault) => {
                Resolver::unavailable("the component gave no verdict", fault)
            }
        }
    }
}
