//! The resolver's two HTTP endpoints, resolve and access.

use axum::http::StatusCode;
use axum::response::Response;
use celln_authz::{
    Decision, Error, Escaped, Issue, Kind, Operation, Reason, Request, Saved, Windows,
};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::decisions::{DecisionRow, RunUid, TurnId};
use crate::service::Resolver;
use celln_authz_server::{Audit, ErrorReply, Exchange, ServiceExt, json_reply, now};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Resolve {
    namespace: String,
    run: String,
    turn: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Access {
    run_uid: String,
    turn_id: Option<String>,
    operation: String,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Signed<'a> {
    decision: &'a RawValue,
    execution_credential: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    model_credential: Option<String>,
    operation: &'a RawValue,
}

impl Resolver {
    pub async fn resolve(&self, exchange: &mut Exchange) -> Result<Response, ErrorReply> {
        let body = Self::controllers_body(&self.token, &self.buffers, exchange).await?;
        let Resolve { namespace, run, turn } =
            Self::parse(&body, "namespace, run and perhaps turn")?;
        Self::check_names(&namespace, &Vec::from_iter([&*run].into_iter().chain(turn.as_deref())))?;
        exchange.audit.claimed_names(&namespace, &run);

        let start = Request {
            admission_window: self.admission_window,
            ..Request::start(namespace, run, &self.cluster_id, now())
        };
        let stored =
            self.decide(turn.into_iter().fold(start, |start, name| start.turn(name, None))).await?;
        self.sign(&stored.decision, &stored, &mut exchange.audit)
    }

    /// Signs a read or a cleanup. It reads no object, so it still works when the policy, the Secret and the Namespace
    /// are gone.
    pub async fn access(&self, exchange: &mut Exchange) -> Result<Response, ErrorReply> {
        let body = Self::controllers_body(&self.token, &self.buffers, exchange).await?;
        let Access { run_uid, turn_id, operation } =
            Self::parse(&body, "runUid, operation and perhaps turnId")?;
        let operation = [Operation::Read, Operation::Cleanup]
            .into_iter()
            .find(|known| known.name() == operation);
        let operation = operation.ok_or_else(|| {
            Self::malformed("the operation must be `execution.read` or `execution.cleanup`")
        })?;
        let run_uid = RunUid::new(run_uid);
        let turn_id = turn_id.map(TurnId::new);
        let stored = self.find(&run_uid, turn_id.as_ref()).await?;
        let stored = stored.ok_or_else(|| {
            ErrorReply::new(
                StatusCode::NOT_FOUND,
                "",
                "this run or turn has no decision, so nothing was signed for it",
            )
        })?;
        let decision =
            self.component.access_decision(&stored.decision, operation, now()).map_err(corrupt)?;
        let is_cleanup_unrecorded =
            stored.cleanup_at.is_none() || stored.cleanup_at != stored.retained_from;
        if operation == Operation::Cleanup
            && turn_id.is_none()
            && is_cleanup_unrecorded
            && !stored.is_erased()
        {
            // Cleanup must work on a full disk too. The retention then counts from the run's last deadline.
            if let Err(error) = self.decisions.note_cleanup(&run_uid, now()).await {
                tracing::error!(event = "cannot-note-cleanup", cause = %Escaped(&format!("{error:#}")));
            }
        }
        self.sign(&decision, &stored, &mut exchange.audit)
    }

    async fn decide(&self, mut request: Request) -> Result<DecisionRow, ErrorReply> {
        let run_uid =
            RunUid::new(self.uid(Kind::AgentRun, &request.namespace, &request.run).await?);
        let mut known = self.find(&run_uid, None).await?;
        if let Some(turn) = &mut request.turn {
            turn.original = known.map(|start| start.saved()).transpose().map_err(corrupt)?;
            let turn_id =
                TurnId::new(self.uid(Kind::AgentRunTurn, &request.namespace, &turn.name).await?);
            known = self.find(&run_uid, Some(&turn_id)).await?;
        }
        if let Some(stored) = known {
            return self.revalidate(stored, request).await;
        }

        let with_operation = Request { with_operation: true, ..request.clone() };
        let resolution = self.resolve_confirmed(&with_operation).await?;
        let stored = self.decisions.keep_first(&resolution).await.map_err(no_store)?;
        if stored.decision == resolution.canonical {
            Ok(stored)
        } else {
            self.revalidate(stored, request).await
        }
    }

    /// Returns the stored decision, but only while the live objects would still give the same one.
    async fn revalidate(
        &self,
        stored: DecisionRow,
        request: Request,
    ) -> Result<DecisionRow, ErrorReply> {
        let Decision { operation, windows, .. } =
            self.component.check_decision(&stored.decision).map_err(corrupt)?;
        self.component
            .check_issue(&stored.decision, Issue::new("unused", operation, now()))
            .map_err(refusal)?;
        if stored.is_erased() {
            let reason = Reason::AdmissionWindowExpired.name();
            return Err(ErrorReply::new(
                StatusCode::FORBIDDEN,
                reason,
                "the run's task has been erased, so it cannot start",
            ));
        }
        let Windows { issued_at, admission_deadline, .. } = windows;
        let admission_window = admission_deadline - issued_at;
        let as_issued = Request { now: issued_at, admission_window, ..request };
        let fresh = self.resolve_once(&as_issued).await?;
        self.component
            .revalidate(&stored.saved().map_err(corrupt)?, &Saved::from(&fresh))
            .map_err(refusal)?;
        Ok(stored)
    }

    async fn find(
        &self,
        run_uid: &RunUid,
        turn_id: Option<&TurnId>,
    ) -> Result<Option<DecisionRow>, ErrorReply> {
        match self.decisions.find(run_uid, turn_id).await {
            Err(celln_authz_store::Error::Unstorable) => Ok(None),
            found => found.map_err(no_store),
        }
    }

    fn sign(
        &self,
        text: &str,
        stored: &DecisionRow,
        audit: &mut Audit,
    ) -> Result<Response, ErrorReply> {
        let decision = self.component.check_decision(text).map_err(corrupt)?;
        let now = now();
        audit.verified(&decision);
        let calls_model =
            matches!(decision.operation, Operation::Start | Operation::Turn) && decision.has_model;
        let signed = Signed {
            decision: serde_json::from_str(text).map_err(corrupt)?,
            execution_credential: self
                .signer
                .sign(text, decision.operation, now)
                .map_err(refusal)?,
            model_credential: calls_model
                .then(|| self.signer.sign(text, Operation::ModelInvoke, now))
                .transpose()
                .map_err(refusal)?,
            operation: serde_json::from_str(&stored.operation).map_err(corrupt)?,
        };
        Ok(json_reply(StatusCode::OK, serde_json::to_string(&signed).map_err(corrupt)?))
    }
}

fn refusal(error: Error) -> ErrorReply {
    match error {
        Error::Refused(refusal) => {
            ErrorReply::new(StatusCode::FORBIDDEN, refusal.reason.name(), refusal.message())
        }
        other => Resolver::unavailable("the component gave no verdict", other),
    }
}

fn no_store(error: impl std::fmt::Display) -> ErrorReply {
    Resolver::unavailable("the store is unavailable", error)
}

fn corrupt(error: impl std::fmt::Display) -> ErrorReply {
    Resolver::unavailable("a stored decision cannot be used", error)
}
