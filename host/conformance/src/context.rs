//! A verifier's context as the contract writes it in JSON.

use celln_authz::{Binding, Context, CredentialSource, ExpectedRun, Operation, Parent, Route};
use serde::{Deserialize, Serialize};

/// A verifier's context in the contract's JSON form. `seenAdmissionJti` has no default, because leaving it out would
/// let a replay through.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct WireContext {
    now: i64,
    expected_audience: String,
    expected_operation: String,
    cluster_id: String,
    namespace: String,
    namespace_uid: String,
    run_uid: String,
    run_spec_sha256: String,
    budget_id: String,
    parent: Option<WireParent>,
    #[serde(default)]
    request_digest: String,
    route: Option<WireRoute>,
    seen_admission_jti: bool,
}

impl WireContext {
    /// Builds the context for a run that has not been admitted before. `now` is in Unix seconds.
    pub fn new(operation: Operation, cluster_id: String, now: i64, run: ExpectedRun) -> Self {
        Self {
            now,
            expected_audience: operation.audience().into(),
            expected_operation: operation.name().into(),
            cluster_id,
            namespace: run.namespace,
            namespace_uid: run.namespace_uid,
            run_uid: run.run_uid,
            run_spec_sha256: run.run_spec_sha256,
            budget_id: run.budget_id,
            parent: run.parent.map(WireParent),
            request_digest: run.request_digest,
            route: run.route.map(WireRoute),
            seen_admission_jti: false,
        }
    }
}

impl From<WireContext> for Context {
    fn from(wire: WireContext) -> Self {
        Self {
            now: wire.now,
            expected_audience: wire.expected_audience,
            expected_operation: wire.expected_operation,
            cluster_id: wire.cluster_id,
            binding: Binding::Expected(ExpectedRun {
                namespace: wire.namespace,
                namespace_uid: wire.namespace_uid,
                run_uid: wire.run_uid,
                run_spec_sha256: wire.run_spec_sha256,
                budget_id: wire.budget_id,
                parent: wire.parent.map(|parent| parent.0),
                request_digest: wire.request_digest,
                route: wire.route.map(|route| route.0),
            }),
            admitted_before: wire.seen_admission_jti,
        }
    }
}

#[derive(Clone, Debug, Deserialize, Serialize)]
struct WireParent(#[serde(with = "ParentFields")] Parent);

#[derive(Deserialize, Serialize)]
#[serde(remote = "Parent", rename_all = "camelCase", deny_unknown_fields)]
struct ParentFields {
    incarnation: String,
    turn_id: Option<String>,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
struct WireRoute(#[serde(with = "RouteFields")] Route);

#[derive(Deserialize, Serialize)]
#[serde(remote = "Route", rename_all = "camelCase", deny_unknown_fields)]
struct RouteFields {
    model_connection_uid: Option<String>,
    model_connection_spec_sha256: String,
    provider: String,
    protocol: String,
    model: String,
    endpoint_origin: String,
    auth: String,
    streaming: bool,
    #[serde(default, with = "nullable_source")]
    credential_source: Option<CredentialSource>,
}

mod nullable_source {
    use serde::{Deserializer, Serializer};

    use super::*;

    #[derive(Deserialize, Serialize)]
    struct WireSource(#[serde(with = "SourceFields")] CredentialSource);

    #[derive(Deserialize, Serialize)]
    #[serde(remote = "CredentialSource", rename_all = "camelCase", deny_unknown_fields)]
    struct SourceFields {
        kind: String,
        secret_uid: String,
        secret_name: String,
        secret_key: String,
    }

    pub fn serialize<S: Serializer>(
        source: &Option<CredentialSource>,
        out: S,
    ) -> Result<S::Ok, S::Error> {
        source.clone().map(WireSource).serialize(out)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(
        input: D,
    ) -> Result<Option<CredentialSource>, D::Error> {
        Ok(Option::<WireSource>::deserialize(input)?.map(|source| source.0))
    }
}
