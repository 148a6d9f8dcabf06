//! Fetches what the live route check needs, on every call.

use celln_authz::{Check, Connection, Decision, Expectation, KeySecret, Kind, LiveRoute};
use celln_authz_objects::Secret;
use celln_authz_server::ErrorReply;

use crate::refusals::{refused, unreadable_objects};
use crate::service::Gateway;

/// A route that the component has just checked against the live objects.
pub struct CheckedRoute {
    pub connection: Connection,
    /// The JSON of the run's Namespace, whose labels choose its quotas.
    pub namespace: Vec<u8>,
    /// The provider's key, which never enters the component or a log.
    pub key: Option<String>,
}

impl Gateway {
    pub async fn live_route(
        &self,
        decision: &Decision,
        connection_name: &str,
    ) -> Result<CheckedRoute, ErrorReply> {
        let (live, key) =
            self.fetch(decision, connection_name).await.map_err(unreadable_objects)?;
        let connection = self.component.check_route(decision, &live);
        let connection = connection.map_err(|error| with_remedy(error, decision))?;
        Ok(CheckedRoute { connection, namespace: live.namespace.unwrap_or_default(), key })
    }

    async fn fetch(
        &self,
        decision: &Decision,
        connection_name: &str,
    ) -> anyhow::Result<(LiveRoute, Option<String>)> {
        let reader = self.objects.reader().await?;
        let namespace = &decision.run.namespace;
        let secret = async {
            let Some(source) = &decision.route.credential_source else { return Ok(None) };
            Ok(reader
                .secret(namespace, &source.secret_name)
                .await?
                .map(|secret| key_facts(&secret, &source.secret_key)))
        };
        let agent = || reader.get(Kind::Agent, namespace, &decision.agent.name);
        let needs_owner =
            self.require_key_annotations && decision.route.credential_source.is_some();
        let (live_namespace, connection, secret, owner) = tokio::try_join!(
            reader.get(Kind::Namespace, namespace, namespace),
            reader.get(Kind::ModelConnection, namespace, connection_name),
            secret,
            async { if needs_owner { agent().await } else { Ok(None) } },
        )?;
        let (secret, key) = secret.unzip();
        let has_owner = secret.as_ref().is_some_and(|secret| secret.owner.is_some());
        let agent = if has_owner && !needs_owner { agent().await? } else { owner };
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

/// Turns the route check's error into a reply. If a key is not pinned, the reply adds the command that would pin it to
/// this run's route.
fn with_remedy(error: celln_authz::Error, decision: &Decision) -> ErrorReply {
    use celln_authz::{Error::Refused, Refusal};
    let (
        Refused(Refusal { check: Check::KeyPins, expected: Expectation::OneOf(pins), .. }),
        Some(source),
    ) = (&error, &decision.route.credential_source)
    else {
        return refused(error);
    };
    let words = [
        "kubectl",
        "annotate",
        "secret",
        "--namespace",
        &decision.run.namespace,
        &source.secret_name,
    ];
    let command = shlex::try_join(words.into_iter().chain(pins.iter().map(String::as_str)));
    let advice = command.map(|command| format!(". If the key is meant for that, run: {command}"));
    let refusal = refused(error);
    ErrorReply { error: refusal.error + &advice.unwrap_or_default(), ..refusal }
}

/// Returns what the component may know of a Secret, and the key itself.
pub fn key_facts(secret: &Secret, key: &str) -> (KeySecret, Option<String>) {
    // A key that was saved from a file often ends in a line break, or starts with a byte order mark.
    let text = secret.value(key).and_then(|bytes| String::from_utf8(bytes).ok());
    let key = text.map(|text| text.trim_start_matches('\u{feff}').trim().to_owned());
    let key =
        key.filter(|key| !key.is_empty() && key.bytes().all(|byte| matches!(byte, b' '..=b'~')));
    let facts = KeySecret {
        uid: secret.uid().into(),
        deleting: secret.is_deleting(),
        has_key: key.is_some(),
        origin: secret.annotation("sympozium.ai/model-key-origin").map(Into::into),
        owner: secret.annotation("sympozium.ai/model-key-owner").map(Into::into),
    };
    (facts, key)
}
