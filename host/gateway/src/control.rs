//! The controller's calls: pin, register and close.

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use celln_authz::{Kind, Operation, PinRequest, Reason};
use celln_authz_server::{Buffer, ErrorReply, Exchange, ServiceExt, json_reply, now, only_header};
use serde::Deserialize;
use serde_json::json;
use serde_json::value::RawValue;

use crate::ledger::Registration;
use crate::live::key_facts;
use crate::refusals::{refused, unreadable_objects};
use crate::service::Gateway;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Pin {
    namespace: String,
    connection_name: String,
    model_connection_spec_sha256: String,
    credential_secret_name: String,
    credential_secret_key: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Register<'a> {
    #[serde(borrow)]
    decision: &'a RawValue,
    connection_name: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Close<'a> {
    #[serde(borrow)]
    decision: &'a RawValue,
}

impl Gateway {
    pub async fn pin(&self, exchange: &mut Exchange) -> Result<Response, ErrorReply> {
        let keys = "namespace, connectionName, modelConnectionSpecSha256, credentialSecretName and credentialSecretKey";
        let asked: Pin = Gateway::parse(&self.control_body(exchange).await?, keys)?;
        Gateway::check_names(
            &asked.namespace,
            &[&asked.connection_name, &asked.credential_secret_name],
        )?;
        let reader = self.objects.reader().await.map_err(unreadable_objects)?;
        let (connection, secret) = tokio::try_join!(
            reader.get(Kind::ModelConnection, &asked.namespace, &asked.connection_name),
            reader.secret(&asked.namespace, &asked.credential_secret_name),
        )
        .map_err(unreadable_objects)?;

        let secret = secret.map(|secret| key_facts(&secret, &asked.credential_secret_key).0);
        let request = PinRequest {
            connection_spec_sha256: asked.model_connection_spec_sha256,
            secret_name: asked.credential_secret_name,
            secret_key: asked.credential_secret_key,
        };
        let pin = self
            .component
            .pin_route(&request, connection.as_deref(), secret.as_ref())
            .map_err(|error| match refused(error) {
                refusal if refusal.status == StatusCode::FORBIDDEN => {
                    ErrorReply { status: StatusCode::CONFLICT, ..refusal }
                }
                other => other,
            })?;
        Ok(json_reply(
            StatusCode::OK,
            json!({"modelConnectionUid": pin.connection_uid, "secretUid": pin.secret_uid})
                .to_string(),
        ))
    }

    pub async fn register(&self, exchange: &mut Exchange) -> Result<Response, ErrorReply> {
        let body = self.control_body(exchange).await?;
        let Register { decision: text, connection_name } =
            Gateway::parse(&body, "decision and connectionName")?;
        // This endpoint takes a start or a turn. The unverified decision only chooses which of the two the verifier
        // will demand.
        let is_turn = self
            .component
            .check_decision(text.get())
            .is_ok_and(|decision| decision.operation == Operation::Turn);
        let operation = if is_turn { Operation::Turn } else { Operation::Start };
        let decision =
            self.verify(&permit(exchange)?, text.get(), operation, &mut exchange.audit)?;
        Gateway::check_names(&decision.run.namespace, &[&connection_name])?;

        self.tenant_of(&decision);
        // The controller ends a turn on exactly this refusal, and would repeat any other for ever.
        let status = StatusCode::TOO_MANY_REQUESTS;
        let reason = Reason::BudgetExhausted.name();
        let refuse_if_stopped = || self.stops.check(&decision.run, &self.ledger, status, reason);
        refuse_if_stopped().await?;
        let live = self.live_route(&decision, &connection_name).await?;
        // Reading the route may have taken seconds, during which the operator may have stopped the run.
        refuse_if_stopped().await?;
        let smallest_call =
            self.quotas.get().smallest_bill(&live.namespace, &decision, &self.component)?;
        let endpoint = live.connection.endpoint;
        let canonical = self.component.canonicalize(text.get()).map_err(refused)?.text;
        let registration =
            Registration { decision, canonical, connection_name, endpoint, smallest_call };
        self.ledger.register(registration, now()).await?;
        Ok(StatusCode::NO_CONTENT.into_response())
    }

    /// Closes a run or a turn. This reads no object and checks no work deadline, so it works after the policy is gone.
    pub async fn close(&self, exchange: &mut Exchange) -> Result<Response, ErrorReply> {
        let body = self.control_body(exchange).await?;
        let Close { decision } = Gateway::parse(&body, "decision")?;
        let decision = self.verify(
            &permit(exchange)?,
            decision.get(),
            Operation::Cleanup,
            &mut exchange.audit,
        )?;
        self.ledger.close(decision.clone(), now()).await?;
        self.answers.forget_closed(&decision);
        Ok(StatusCode::NO_CONTENT.into_response())
    }

    async fn control_body(&self, exchange: &mut Exchange) -> Result<Buffer, ErrorReply> {
        Self::controllers_body(&self.token, &self.buffers, exchange).await
    }
}

fn permit(exchange: &Exchange) -> Result<String, ErrorReply> {
    let permit = only_header(exchange.request.headers(), "x-celln-execution-permit");
    permit.map(Into::into).ok_or_else(|| {
        Gateway::unauthorized("exactly one X-Celln-Execution-Permit header is required")
    })
}
