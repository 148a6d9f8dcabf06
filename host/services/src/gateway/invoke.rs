//! A model call, from its credential to its recorded outcome.

use std::sync::Arc;

use axum::body::Bytes;
use axum::http::StatusCode;
use axum::response::Response;
use celln_authz::{BodyRules, Decision, Operation, Reason, sha256};
use celln_authz_ledger::{Call, ReservationRow, Reserved, Ticket, TurnKey, TurnRow};
use serde::Deserialize;
use serde_json::json;
use serde_json::value::RawValue;

use super::Gateway;
use super::answers::Answer;
use super::provider::{Outgoing, Target};
use super::response::Expected;
use crate::shell::{Exchange, Intake, Refusal, Sender, bearer, json_reply, now};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Envelope<'a> {
    #[serde(borrow)]
    decision: &'a RawValue,
    request_id: String,
    #[serde(borrow)]
    request: &'a RawValue,
}

impl Gateway {
    pub async fn invoke(&self, exchange: &mut Exchange) -> Result<Response, Refusal> {
        let credential = bearer(exchange.request.headers())
            .ok_or_else(|| Gateway::unauthorized("exactly one bearer credential is required"))?
            .to_owned();
        let body = Self::body(&self.buffers, exchange, Sender::Anyone).await?;
        let Envelope { decision, request_id, request } =
            Gateway::parse(&body, "decision, requestId and request")?;
        if !(1..=256).contains(&request_id.len()) || request_id.contains(char::is_control) {
            return Err(Gateway::malformed(
                "requestId must be 1 to 256 bytes, with no control character",
            ));
        }
        let decision =
            self.verify(&credential, decision.get(), Operation::ModelInvoke, &mut exchange.audit)?;
        let _slot = self.slots.take(&decision.run.namespace_uid, &self.meters.in_flight)?;

        let registered = self.registered(&decision).await?;
        let live = self.live_route(&decision, &registered.connection_name).await?;
        if live.connection.endpoint != registered.endpoint {
            return Err(Refusal::new(
                StatusCode::FORBIDDEN,
                Reason::ModelRouteChanged.name(),
                "the endpoint is not the registered one",
            ));
        }
        let route = &decision.route;
        let rules = BodyRules {
            protocol: route.protocol.clone(),
            model: route.model.clone(),
            turn_tokens: decision.budget.turn_cap.output_tokens,
            connection: live.connection,
            rename_max_tokens: self
                .providers
                .origins
                .obeys_completion_bound(&route.endpoint_origin),
            allowed_parameters: self.providers.origins.allowed_parameters(&route.endpoint_origin),
        };
        let checked = self.component.check_model_request(request.get(), &rules)?;
        drop(body);
        let request_digest = sha256(checked.canonical);
        let body =
            Bytes::from_owner(self.buffers.hold(checked.body).await.ok_or_else(Self::no_room)?);
        // Before reserving, so that an address that is refused costs no allowance.
        let target = self
            .providers
            .target(&route.endpoint_origin, &registered.endpoint, &self.component)
            .await?;

        let turn = TurnKey::of(&decision);
        let call = Call {
            turn: turn.clone(),
            decision_digest: decision.digest.clone(),
            request_id: request_id.clone(),
            request_digest,
            output_tokens: checked.output_tokens,
        };
        let outgoing = Outgoing { protocol: checked.protocol, key: live.key.as_deref(), body };
        if exchange.caller_left.is_cancelled() {
            return Err(Self::malformed("the caller left before anything was reserved"));
        }
        let answer = match self.ledger.reserve(call, now).await? {
            Reserved::New(ticket) => {
                let answer =
                    self.attempt(&ticket, &turn, target, outgoing, &credential, exchange).await?;
                self.answers.keep(turn, request_id, ticket.deadline, &answer);
                answer
            }
            Reserved::Duplicate { row, is_open } => {
                exchange.audit.outcome = Some("duplicate");
                self.answers
                    .recall(turn, request_id, is_open)
                    .unwrap_or_else(|| Err(no_answer_held(&row)))
            }
        };
        answer.map(|body| json_reply(StatusCode::OK, body))
    }

    async fn registered(&self, decision: &Decision) -> Result<Arc<TurnRow>, Refusal> {
        // Not one read for all who wait: in an outage they would take their turns to time out.
        if let Some(known) = self.registered.get(&decision.digest) {
            return Ok(known);
        }
        let row = Arc::new(self.ledger.registered(decision).await?);
        self.registered.insert(decision.digest.clone(), Arc::clone(&row));
        Ok(row)
    }

    /// Calls the provider. The outcome is recorded even if the caller has gone, and an answer whose
    /// outcome could not be recorded is withheld.
    async fn attempt(
        &self,
        ticket: &Ticket,
        turn: &TurnKey,
        target: Target,
        outgoing: Outgoing<'_>,
        credential: &str,
        exchange: &mut Exchange,
    ) -> Result<Answer, Refusal> {
        let expected = Expected {
            protocol: outgoing.protocol,
            credential,
            key: outgoing.key,
            reserved_tokens: ticket.output_tokens,
        };
        let flight = self.flights.board(turn.clone());
        let aborted = async {
            exchange
                .caller_left
                .run_until_cancelled(flight.aborted())
                .await
                .unwrap_or("caller-left")
        };
        let ending =
            match self.providers.send(ticket, target, outgoing, &self.buffers, aborted).await {
                Ok(body) => expected.judge(body, &self.component),
                Err(ending) => *ending,
            };
        drop(flight);

        let (audit, outcome) = (&mut exchange.audit, ending.outcome);
        (audit.outcome, audit.provider_status) = (Some(outcome.name), ending.provider_status);
        (audit.reserved_tokens, audit.observed_tokens) =
            (Some(ticket.output_tokens), outcome.observed_tokens);
        self.meters.count_call(ticket.output_tokens, outcome);
        self.ledger
            .settle(ticket, outcome)
            .await
            .map_err(|error| Refusal { may_retry: false, ..error.into() })?;
        Ok(ending.answer)
    }
}

fn no_answer_held(row: &ReservationRow) -> Refusal {
    let error = format!(
        "this request was made before: its state is {} and its outcome {}",
        json!(row.state),
        json!(row.outcome)
    );
    Refusal::new(StatusCode::CONFLICT, "MODEL_REQUEST_CONFLICT", error.replace('"', ""))
}
