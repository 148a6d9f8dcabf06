//! Implements the verifier that a Rust team would write for model credentials, from jsonwebtoken on aws-lc, jsonschema,
//! serde_jcs and the comparisons. It leaves out the strict-JSON checks.

use std::collections::HashMap;

use anyhow::{Context as _, Result, bail, ensure};
use celln_authz::{Binding, Context};
use celln_authz_testing::{items, read_json, repository, text};
use jsonwebtoken::{Algorithm, DecodingKey, Validation};
use serde::Deserialize;
use serde_json::Value;

use crate::workload::{Call, JWKS};

pub struct Peer {
    keys: HashMap<String, DecodingKey>,
    validation: Validation,
    schema: jsonschema::Validator,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Claims {
    api_version: String,
    iss: String,
    aud: String,
    operation: String,
    iat: i64,
    nbf: i64,
    exp: i64,
    jti: String,
    decision_digest: String,
    budget_id: String,
    subject: Subject,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Subject {
    run_uid: String,
    turn_id: Option<String>,
    parent_incarnation: Option<String>,
}

impl Peer {
    pub fn new() -> Result<Self> {
        let key = |jwk: &Value| {
            Ok((text(&jwk["kid"]).into(), DecodingKey::from_ed_components(text(&jwk["x"]))?))
        };
        let mut validation = Validation::new(Algorithm::EdDSA);
        // `compare` checks the time and the audience against the context instead.
        validation.validate_exp = false;
        validation.validate_aud = false;
        Ok(Self {
            keys: items(&read_json(repository(JWKS))["keys"]).map(key).collect::<Result<_>>()?,
            validation,
            schema: jsonschema::validator_for(&read_json(repository(
                "fixtures/schema/decision.schema.json",
            )))?,
        })
    }

    pub fn verify(&self, Call { credential, decision, context }: &Call) -> Result<()> {
        let header = jsonwebtoken::decode_header(credential)?;
        ensure!(header.typ.as_deref() == Some("celln-authorisation+jws"));
        let key = header.kid.and_then(|kid| self.keys.get(&kid)).context("unknown key")?;
        let claims: Claims = jsonwebtoken::decode(credential, key, &self.validation)?.claims;
        let decision: Value = serde_json::from_str(decision)?;
        ensure!(self.schema.is_valid(&decision));
        ensure!(claims.decision_digest == celln_authz::sha256(serde_jcs::to_vec(&decision)?));
        compare(&claims, &decision, context)
    }
}

fn compare(claims: &Claims, decision: &Value, context: &Context) -> Result<()> {
    let Binding::Expected(expected) = &context.binding else { bail!("no expected run") };
    let route = expected.route.as_ref().context("no route")?;
    let Value::Object(decision) = decision else { bail!("no decision") };
    let run = &decision["run"];
    let signed = &decision["route"];
    let budget = &decision["budget"];
    let parent = &decision["parent"];
    let deadline = budget["turnDeadlineUnix"].as_i64().context("no deadline")?;
    let now = context.now;
    ensure!(
        claims.api_version == "celln.sympozium.ai/authorisation-credential-v1"
            && claims.iss == "sympozium-control-plane"
    );
    ensure!(
        claims.aud == context.expected_audience
            && claims.operation == context.expected_operation
            && claims.jti.len() >= 16
    );
    ensure!(budget["budgetId"] == claims.budget_id && claims.budget_id == expected.budget_id);
    ensure!(
        run["uid"] == claims.subject.run_uid
            && parent["turnId"].as_str() == claims.subject.turn_id.as_deref()
    );
    ensure!(
        parent["incarnation"].as_str() == claims.subject.parent_incarnation.as_deref()
            && parent.is_null() == expected.parent.is_none()
    );
    ensure!(
        claims.nbf.max(claims.iat) <= now + 5
            && now < claims.exp + 5
            && now.max(claims.exp) <= deadline + 5
    );
    ensure!(
        decision["clusterId"] == context.cluster_id
            && run["uid"] == expected.run_uid
            && run["specSha256"] == expected.run_spec_sha256
    );
    ensure!(
        run["namespace"] == expected.namespace && run["namespaceUid"] == expected.namespace_uid
    );
    ensure!(
        signed["provider"] == route.provider
            && signed["model"] == route.model
            && signed["endpointOrigin"] == route.endpoint_origin
    );
    ensure!(
        signed["protocol"] == route.protocol
            && signed["modelConnectionSpecSha256"] == route.model_connection_spec_sha256
    );
    ensure!(
        signed["credentialSource"]["secretUid"].as_str()
            == route.credential_source.as_ref().map(|source| &*source.secret_uid)
    );
    Ok(())
}
