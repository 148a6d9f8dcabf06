//! A model call, from its credential to its recorded outcome.

use std::ops::ControlFlow;

use axum::http::StatusCode;
use axum::response::Response;
use celln_authz::{Decision, Operation, Reason};
use celln_authz_server::{
    Buffer, ErrorReply, Exchange, Sender, ServiceExt, Tenant, bearer, json_reply, now,
};
use serde::Deserialize;
use serde_json::json;
use serde_json::value::RawValue;

use crate::answers::Answer;
use crate::ledger::{
    BudgetId, Duplicate, RequestId, Reservation, ReservationRow, Reserved, Ticket, TurnKey,
};
use crate::precheck::VerifiedCall;
use crate::provider::{Outgoing, Target};
use crate::refusals::{BUDGET_CLOSED, refused, unverified};
use crate::response::Expected;
use crate::service::Gateway;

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
    pub async fn invoke(&self, exchange: &mut Exchange) -> Result<Response, ErrorReply> {
        let credential = bearer(exchange.request.headers())
            .ok_or_else(|| Gateway::unauthorized("exactly one bearer credential is required"))?
            .to_owned();
        let body = self.signed_body(&credential, exchange).await?;
        let Envelope { decision, request_id, request } =
            Gateway::parse(&body, "decision, requestId and request")?;
        if !(1..=256).contains(&request_id.len()) || request_id.contains(char::is_control) {
            return Err(Gateway::malformed(
                "requestId must be 1 to 256 bytes, with no control character",
            ));
        }
        let request_id = RequestId::new(request_id);
        let decision =
            self.verify(&credential, decision.get(), Operation::ModelInvoke, &mut exchange.audit)?;
        let refuse_if_stopped =
            || self.stops.check(&decision.run, &self.ledger, StatusCode::FORBIDDEN, BUDGET_CLOSED);
        refuse_if_stopped().await?;
        let tenant = self.tenant_of(&decision);
        let turn = TurnKey::of(&decision);
        let _slot = self.slots.take(&tenant, &self.metrics.in_flight)?;

        let asked =
            VerifiedCall { decision: &decision, request_id: &request_id, request: request.get() };
        let (registered, live) = match self.open_route(&asked).await? {
            ControlFlow::Continue(route) => route,
            ControlFlow::Break(duplicate) => {
                return self.answer_duplicate(duplicate, turn, &tenant, exchange);
            }
        };
        if live.connection.endpoint != registered.endpoint {
            return Err(ErrorReply::new(
                StatusCode::FORBIDDEN,
                Reason::ModelRouteChanged.name(),
                "the endpoint is not the registered one",
            ));
        }
        let rules = self.body_rules(&decision, live.connection);
        let checked = self.component.check_model_request(asked.request, &rules).map_err(refused)?;
        let call = asked.call(&checked.canonical, checked.output_tokens);
        let bill = self.quotas.get().bill(&live.namespace, &decision, &checked, &self.component)?;
        drop((body, checked.canonical));
        let body = self.buffers.hold(checked.body.into(), &tenant).ok_or_else(Self::no_room)?;
        // This comes before reserving, so that an address that is refused costs no allowance.
        let origin = &decision.route.endpoint_origin;
        let target = self.providers.target(origin, &registered.endpoint, &self.component).await?;

        // The reads above may have taken seconds, during which the operator may have stopped the run.
        refuse_if_stopped().await?;
        if exchange.caller_left.is_cancelled() {
            return Err(Self::malformed("the caller left before anything was reserved"));
        }
        let (ticket, reservation) = match self.ledger.reserve(call, bill, now).await? {
            Reserved::New(ticket, reservation) => (ticket, reservation),
            Reserved::Duplicate(duplicate) => {
                return self.answer_duplicate(*duplicate, turn, &tenant, exchange);
            }
        };
        let outgoing = Outgoing {
            protocol: checked.protocol,
            key: live.key.as_deref(),
            body,
            tenant: &tenant,
        };
        let answer = self
            .attempt((ticket, &reservation), &decision, target, outgoing, &credential, exchange)
            .await?;
        self.answers.keep(turn, request_id, reservation.deadline, &answer);
        answer.map(|body| json_reply(StatusCode::OK, body))
    }

    /// Checks the credential's signature, and only then reads the body into its namespace's share of the buffers.
    async fn signed_body(
        &self,
        credential: &str,
        exchange: &mut Exchange,
    ) -> Result<Buffer, ErrorReply> {
        let budget_id = match self.keys.verifier.check_signature(credential) {
            Ok(budget_id) => BudgetId::new(budget_id),
            Err(error) => {
                Self::discard_body(exchange).await;
                return Err(unverified(error));
            }
        };
        let tenant = match self.tenants.get(&budget_id) {
            Some(known) => known,
            None => self.look_up_tenant(budget_id).await,
        };
        Self::body(&self.buffers, exchange, Sender::Tenant(&tenant)).await
    }

    /// Asks the ledger for a budget's namespace. Runs whose namespace it cannot give share one tenant, under a name
    /// that no namespace has.
    async fn look_up_tenant(&self, budget_id: BudgetId) -> Tenant {
        let Ok(Some(namespace)) = self.ledger.namespace_of(&budget_id).await else {
            return Tenant::from("");
        };
        let tenant = Tenant::from(namespace);
        self.tenants.insert(budget_id, Tenant::clone(&tenant));
        tenant
    }

    /// Returns the namespace under which a verified decision's calls are counted, and remembers it for the budget ID.
    pub fn tenant_of(&self, Decision { run, budget, .. }: &Decision) -> Tenant {
        let budget_id = BudgetId::new(&budget.budget_id);
        let known = self.tenants.get(&budget_id).filter(|known| **known == run.namespace);
        known.unwrap_or_else(|| {
            let tenant = Tenant::from(&*run.namespace);
            self.tenants.insert(budget_id, Tenant::clone(&tenant));
            tenant
        })
    }

    /// Gives a repeated request its first answer, if this process still has it.
    fn answer_duplicate(
        &self,
        Duplicate { row, is_open }: Duplicate,
        turn: TurnKey,
        tenant: &Tenant,
        exchange: &mut Exchange,
    ) -> Result<Response, ErrorReply> {
        exchange.audit.outcome = Some("duplicate");
        let answer = self.answers.recall(turn, row.request_id.clone(), is_open);
        let body = answer.unwrap_or_else(|| Err(answer_not_cached(&row)))?;
        // The body is counted, because a caller that never reads it would otherwise hold memory outside its share.
        Ok(json_reply(StatusCode::OK, self.buffers.hold(body, tenant).ok_or_else(Self::no_room)?))
    }

    /// Calls the provider. The outcome is recorded even if the caller has gone, and an answer whose
    /// outcome could not be recorded is withheld.
    async fn attempt(
        &self,
        (ticket, reservation): (Ticket, &Reservation),
        decision: &Decision,
        target: Target,
        outgoing: Outgoing<'_>,
        credential: &str,
        exchange: &mut Exchange,
    ) -> Result<Answer, ErrorReply> {
        let expected = Expected {
            protocol: outgoing.protocol,
            credential,
            key: outgoing.key,
            reserved_tokens: reservation.output_tokens,
        };
        let abort = self.in_flight.register(TurnKey::of(decision), &decision.run);
        let aborted = async {
            // Reserving may have waited for a lock, and the run may have been stopped meanwhile.
            if self.stops.is_known_to_be_stopped(&decision.run) {
                return "stopped";
            }
            exchange.caller_left.run_until_cancelled(abort.cause()).await.unwrap_or("caller-left")
        };
        let result =
            match self.providers.send(ticket, target, outgoing, &self.buffers, aborted).await {
                Ok(body) => expected.judge(body, &self.component),
                Err(result) => *result,
            };
        drop(abort);

        let audit = &mut exchange.audit;
        let outcome = result.outcome;
        audit.outcome = Some(outcome.name);
        audit.provider_status = result.provider_status;
        audit.reserved_tokens = Some(reservation.output_tokens);
        audit.observed_tokens = outcome.usage.output_tokens;
        self.metrics.count_call(reservation.output_tokens, outcome);
        let charged = self
            .ledger
            .settle(reservation, outcome)
            .await
            .map_err(|error| ErrorReply { may_retry: false, ..error.into() })?;
        self.spending.count(decision, charged);
        Ok(result.answer)
    }
}

fn answer_not_cached(row: &ReservationRow) -> ErrorReply {
    let error = format!(
        "this request was made before: its state is {} and its outcome {}",
        json!(row.state),
        json!(row.outcome)
    );
    ErrorReply::new(StatusCode::CONFLICT, "MODEL_REQUEST_CONFLICT", error.replace('"', ""))
}
