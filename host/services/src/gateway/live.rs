//! Fetches what the live route check needs, on every call.

use celln_authz::{Connection, Decision, KeySecret, Kind, LiveRoute};
use celln_authz_objects::Secret;

use super::Gateway;
use super::refusals::unreadable_objects;
use crate::shell::Refusal;

/// A route that still stands.
pub struct Live {
    pub connection: Connection,
    /// The provider's key, which never enters the component or a log.
    pub key: Option<String>,
}

impl Gateway {
    pub async fn live_route(
        &self,
        decision: &Decision,
        connection_name: &str,
    ) -> Result<Live, Refusal> {
        let (live, key) =
            self.fetch(decision, connection_name).await.map_err(unreadable_objects)?;
        Ok(Live { connection: self.component.check_route(decision, &live)?, key })
    }

    async fn fetch(
        &self,
        decision: &Decision,
        connection_name: &str,
    ) -> anyhow::Result<(LiveRoute, Option<String>)> {
        let (reader, namespace) = (self.objects.reader().await?, &decision.run.namespace);
        let secret = async {
            let Some(source) = &decision.route.credential_source else { return Ok(None) };
            Ok(reader
                .secret(namespace, &source.secret_name)
                .await?
                .map(|secret| key_facts(&secret, &source.secret_key)))
        };
        let (live_namespace, connection, secret) = tokio::try_join!(
            reader.get(Kind::Namespace, namespace, namespace),
            reader.get(Kind::ModelConnection, namespace, connection_name),
            secret
        )?;
        let (secret, key) = secret.unzip();
        let has_owner = secret.as_ref().is_some_and(|secret| secret.owner.is_some());
        let agent = if has_owner {
            reader.get(Kind::Agent, namespace, &decision.agent.name).await?
        } else {
            None
        };
        let live = LiveRoute {
            namespace: live_namespace,
            connection,
            secret,
            agent,
            require_key_annotations: self.require_key_annotations,
        };
        Ok((live, key.flatten()))
    }
}

/// What the component may know of a Secret, and the key itself.
pub fn key_facts(secret: &Secret, key: &str) -> (KeySecret, Option<String>) {
    // HTTP drops white space at a header's ends, and an echo of what was left would not be found.
    let fits_header = |key: &String| {
        !key.is_empty() && key.trim() == key && key.bytes().all(|byte| matches!(byte, b' '..=b'~'))
    };
    let key = secret.value(key).and_then(|bytes| String::from_utf8(bytes).ok()).filter(fits_header);
    let facts = KeySecret {
        uid: secret.uid().into(),
        deleting: secret.is_deleting(),
        has_key: key.is_some(),
        origin: secret.annotation("sympozium.ai/model-key-origin").map(Into::into),
        owner: secret.annotation("sympozium.ai/model-key-owner").map(Into::into),
    };
    (facts, key)
}
