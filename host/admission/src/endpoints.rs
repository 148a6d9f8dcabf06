//! Admission's five HTTP endpoints, which match Celln's.

use crate::{Access, Call, Error, Start, Status};
use axum::http::{HeaderValue, StatusCode};
use axum::response::Response;
use celln_authz::MAX_DOCUMENT_BYTES;
use serde::Deserialize;
use serde_json::json;
use serde_json::value::RawValue;

use crate::service::AdmissionService;
use celln_authz_server::{
    Audit, Buffer, ErrorReply, Exchange, ServiceExt, TransportToken, json_reply, now, read_up_to,
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct StartBody {
    id: String,
    owner: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct AccessBody<'a> {
    id: String,
    #[serde(borrow)]
    decision: &'a RawValue,
}

impl AdmissionService {
    pub async fn prepare(&self, exchange: &mut Exchange) -> Result<Response, ErrorReply> {
        let body = self.authorized_body(exchange).await?;
        exchange.audit.claimed_within(body.as_ref());
        let enrolled = self.admission.prepare(body.as_ref(), now()).await?;
        Ok(json_reply(StatusCode::OK, json!(enrolled).to_string()))
    }

    pub async fn start(&self, exchange: &mut Exchange) -> Result<Response, ErrorReply> {
        let StartBody { id, owner } =
            Self::parse(&self.authorized_body(exchange).await?, "id and owner")?;
        let model_permit = permit(exchange, "x-celln-model-permit")?;
        let execution_permit = execution_permit(exchange)?;
        let closure_policy = (self.closure_policy_file.as_ref())
            .map_or(Ok(Vec::new()), |file| read_up_to(file, MAX_DOCUMENT_BYTES))
            .map_err(|error| Self::unavailable("the closure policy cannot be read", error))?;
        let start = Start {
            id: &id,
            owner: &owner,
            execution_permit: &execution_permit,
            model_permit: model_permit.as_deref(),
            closure_policy: &closure_policy,
        };
        let mut call = self.call()?;
        let started = self.admission.start(start, &mut call).await;

        let is_replay = started.as_ref().is_ok_and(|started| started.is_replay);
        let mut reply = reply(started.map(|started| started.status), call, &mut exchange.audit)?;
        if is_replay {
            exchange.audit.outcome = Some("replay");
            reply.headers_mut().insert(
                "x-celln-disposition",
                HeaderValue::from_static(celln_authz::Error::ADMISSION_REPLAY),
            );
        }
        Ok(reply)
    }

    pub async fn read(&self, exchange: &mut Exchange) -> Result<Response, ErrorReply> {
        self.access(exchange, false).await
    }

    pub async fn cleanup(&self, exchange: &mut Exchange) -> Result<Response, ErrorReply> {
        self.access(exchange, true).await
    }

    pub async fn capabilities(&self, exchange: &mut Exchange) -> Result<Response, ErrorReply> {
        Self::check_token(self.token(), exchange)?;
        let capabilities = self.admission.capabilities().await?;
        Ok(json_reply(StatusCode::OK, capabilities.to_string()))
    }

    async fn access(
        &self,
        exchange: &mut Exchange,
        is_cleanup: bool,
    ) -> Result<Response, ErrorReply> {
        let body = self.authorized_body(exchange).await?;
        let AccessBody { id, decision } = Self::parse(&body, "id and decision")?;
        let access =
            Access { id: &id, decision: decision.get(), permit: &execution_permit(exchange)? };
        let mut call = self.call()?;
        let status = if is_cleanup {
            self.admission.cleanup(access, &mut call).await
        } else {
            self.admission.read(access, &mut call).await
        };
        reply(status, call, &mut exchange.audit)
    }

    fn token(&self) -> &TransportToken {
        self.token.refresh();
        &self.token
    }

    async fn authorized_body(&self, exchange: &mut Exchange) -> Result<Buffer, ErrorReply> {
        Self::controllers_body(self.token(), &self.buffers, exchange).await
    }

    fn call(&self) -> Result<Call<'_>, ErrorReply> {
        self.keys.refresh().map_err(|error| Self::unavailable("the keys cannot be read", error))?;
        Ok(Call { verifier: &self.keys.verifier, now: now(), verified: None })
    }
}

fn permit(exchange: &Exchange, header: &str) -> Result<Option<String>, ErrorReply> {
    let mut values = exchange.request.headers().get_all(header).iter();
    match (values.next(), values.next()) {
        (only, None) => Ok(only.map(|value| String::from_utf8_lossy(value.as_bytes()).into())),
        _ => Err(AdmissionService::malformed("a permit header is repeated")),
    }
}

fn execution_permit(exchange: &Exchange) -> Result<String, ErrorReply> {
    permit(exchange, "x-celln-execution-permit")?
        .ok_or_else(|| AdmissionService::unauthorized("there is no execution permit"))
}

fn reply(
    status: Result<Status, Error>,
    call: Call<'_>,
    audit: &mut Audit,
) -> Result<Response, ErrorReply> {
    call.verified.iter().for_each(|decision| audit.verified(decision));
    let status = status?;
    Ok(json_reply(
        if status.cleanup_confirmed { StatusCode::OK } else { StatusCode::ACCEPTED },
        json!(status).to_string(),
    ))
}

impl From<Error> for ErrorReply {
    fn from(Error { kind, message, cause }: Error) -> Self {
        let status = StatusCode::from_u16(kind.status()).unwrap_or(StatusCode::SERVICE_UNAVAILABLE);
        Self { cause, ..Self::new(status, kind.reason().unwrap_or_default(), message) }
    }
}
