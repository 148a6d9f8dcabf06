//! The checks of a call that need only the ledger. A closed or spent run is refused here, so that its callers cost the
//! API server nothing.

use std::ops::ControlFlow;
use std::sync::Arc;

use celln_authz::{BodyRules, Connection, Decision, sha256};
use celln_authz_server::{ErrorReply, now};

use crate::ledger::{Call, Duplicate, MAX_REQUEST_TOKENS, RequestId, TurnKey, TurnRow};
use crate::live::CheckedRoute;
use crate::refusals::refused;
use crate::service::Gateway;

/// A verified call, with the text of its `request`.
pub struct VerifiedCall<'a> {
    pub decision: &'a Decision,
    pub request_id: &'a RequestId,
    pub request: &'a str,
}

impl VerifiedCall<'_> {
    pub fn call(&self, canonical_request: &str, output_tokens: i64) -> Call {
        Call {
            turn: TurnKey::of(self.decision),
            decision_digest: self.decision.digest.clone(),
            request_id: self.request_id.clone(),
            request_digest: sha256(canonical_request),
            output_tokens,
        }
    }
}

impl Gateway {
    /// Returns the registered turn and its live route. If the call is a duplicate in a turn that has no room left for
    /// it, breaks with that duplicate instead and reads no object.
    pub async fn open_route(
        &self,
        asked: &VerifiedCall<'_>,
    ) -> Result<ControlFlow<Duplicate, (Arc<TurnRow>, CheckedRoute)>, ErrorReply> {
        // A folder is quicker to read than the ledger, so it goes first. The verdict is the same,
        // because reserving checks the ledger again.
        if let Some(turn) = self.registered.get(&asked.decision.digest)
            && let Ok(live) = self.live_route(asked.decision, &turn.connection_name).await
        {
            return Ok(ControlFlow::Continue((turn, live)));
        }
        let VerifiedCall { decision, request_id, .. } = *asked;
        let call_rows = self
            .ledger
            .call_rows(TurnKey::of(decision), decision.digest.clone(), request_id.clone())
            .await?;
        if !call_rows.has_room_for(MAX_REQUEST_TOKENS, now())
            && let Some(duplicate) =
                call_rows.precheck(&self.call_without_objects(asked)?, &self.component, now())?
            && !call_rows.has_room_for(duplicate.row.reserved_tokens, now())
        {
            return Ok(ControlFlow::Break(duplicate));
        }
        let turn = Arc::new(call_rows.turn);
        if !self.objects.is_remote() {
            self.registered.insert(decision.digest.clone(), Arc::clone(&turn));
        }
        let live = self.live_route(decision, &turn.connection_name).await?;
        Ok(ControlFlow::Continue((turn, live)))
    }

    /// Returns the call's digest and size, as the most lenient connection would take it. The result serves only the
    /// precheck, and nothing is sent because of it.
    fn call_without_objects(&self, asked: &VerifiedCall<'_>) -> Result<Call, ErrorReply> {
        let connection = Connection {
            endpoint: String::new(),
            request_tokens: MAX_REQUEST_TOKENS.cast_signed(),
            parameters: "{}".into(),
        };
        let checked = self
            .component
            .check_model_request(asked.request, &self.body_rules(asked.decision, connection))
            .map_err(refused)?;
        Ok(asked.call(&checked.canonical, checked.output_tokens))
    }

    pub fn body_rules(
        &self,
        Decision { route, budget, .. }: &Decision,
        connection: Connection,
    ) -> BodyRules {
        let origins = &self.providers.origins;
        BodyRules {
            protocol: route.protocol.clone(),
            model: route.model.clone(),
            turn_tokens: budget.turn_cap.output_tokens,
            connection,
            rename_max_tokens: origins.obeys_completion_bound(&route.endpoint_origin),
            allowed_parameters: origins.allowed_parameters(&route.endpoint_origin),
        }
    }
}
