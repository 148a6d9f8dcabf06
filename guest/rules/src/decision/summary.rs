//! Converts a checked decision to the typed values that cross the component's interface.

use super::{Cap, Decision, Route, ValidDecision};
use crate::api;

impl ValidDecision<'_> {
    pub fn summary(&self, digest: String) -> api::Decision {
        let members = self.members();
        let Decision { run, budget, .. } = members;
        api::Decision {
            digest,
            cluster_id: members.cluster_id.into(),
            operation: self.operation(),
            lifecycle: self.lifecycle(),
            run: api::Run {
                namespace: run.namespace.into(),
                namespace_uid: run.namespace_uid.into(),
                name: run.name.into(),
                uid: run.uid.into(),
                spec_sha256: run.spec_sha256.into(),
            },
            agent: api::Agent { name: members.agent.name.into(), uid: members.agent.uid.into() },
            parent: members.parent.map(|parent| api::Parent {
                incarnation: parent.incarnation.into(),
                turn_id: parent.turn_id.map(Into::into),
            }),
            route: members.route.summary(),
            budget: api::Budget {
                budget_id: budget.id.into(),
                run_cap: budget.run_cap.summary(),
                turn_cap: budget.turn_cap.summary(),
                max_turns: budget.max_turns,
                parent_deadline: budget.parent_deadline,
                turn_deadline: budget.turn_deadline,
            },
            windows: members.windows,
            request_digest: members.request_digest.into(),
            has_model: members.route.has_model(),
        }
    }
}

impl Route<'_> {
    fn summary(&self) -> api::Route {
        api::Route {
            model_connection_uid: self.connection_uid.map(Into::into),
            model_connection_spec_sha256: self.connection_spec_sha256.into(),
            provider: self.provider.into(),
            protocol: self.protocol.into(),
            model: self.model.into(),
            endpoint_origin: self.endpoint_origin.into(),
            auth: self.auth.into(),
            streaming: self.streaming,
            credential_source: self.credential_source.as_ref().map(|source| {
                api::CredentialSource {
                    kind: source.kind.into(),
                    secret_uid: source.secret_uid.into(),
                    secret_name: source.secret_name.into(),
                    secret_key: source.secret_key.into(),
                }
            }),
        }
    }
}

impl Cap {
    fn summary(self) -> api::Amount {
        api::Amount {
            requests: self.requests.try_into().unwrap_or(0),
            output_tokens: self.output_tokens.try_into().unwrap_or(0),
        }
    }
}
