//! The endpoint `/v1/validate`, which chooses the checks for an edit and answers the API server.

use anyhow::Result;
use axum::http::StatusCode;
use axum::response::Response;
use celln_authz::{Escaped, Kind};
use celln_authz_server::{ErrorReply, Exchange, RefusalDetails, Sender, ServiceExt, json_reply};

use crate::checks;
use crate::review::{Edit, Note, Review, Verdict};
use crate::service::Webhook;

impl Webhook {
    pub async fn validate(&self, exchange: &mut Exchange) -> Result<Response, ErrorReply> {
        let body = Self::body(&self.buffers, exchange, Sender::Controller).await?;
        let Review { request } = serde_json::from_slice(body.as_ref())
            .map_err(|_| Self::malformed("the body must be an AdmissionReview with a request"))?;
        let mut verdict = Verdict::default();
        if let Some(edit) = request.edit() {
            let audit = &mut exchange.audit;
            if let Err(cause) = self.judge(&edit, &mut verdict).await {
                // The cause could name another namespace's object, so only the log has it.
                let object = edit.key.to_string();
                let cause = format!("{cause:#}");
                tracing::warn!(event = "cannot-check", object = %Escaped(&object), cause = %Escaped(&cause));
                let text = "celln-authz could not compare this with the rest of the cluster; \
                            the webhook's log says why";
                verdict.warnings.push(Note::new("not-checked", text));
            }
            let notes = || verdict.errors.iter().chain(&verdict.warnings);
            audit.object = Some(
                [edit.key.kind.name(), &edit.key.namespace, &edit.key.name]
                    .join("/")
                    .replace("//", "/"),
            );
            audit.denied = verdict.denies(self.mode).then_some("DENIED");
            audit.message = notes().next().map(|note| note.text.clone());
            audit.details = Some(Box::new(RefusalDetails {
                codes: notes().map(|note| note.code).collect(),
                policies: notes().filter_map(|note| note.policy.clone()).collect(),
            }));
        }
        Ok(json_reply(StatusCode::OK, request.response(&verdict, self.mode).to_string()))
    }

    /// Runs the checks that suit the edit. After an error, the verdict still holds whatever could be found without
    /// the cluster.
    async fn judge(&self, edit: &Edit, verdict: &mut Verdict) -> Result<()> {
        use Kind::*;
        match (edit.key.kind, &edit.old, &edit.new) {
            (AgentRun, _, Some(run)) => self.judge_run(&edit.key, run, verdict).await,
            (Namespace, Some(_), Some(_)) | (CellnExecutionPolicy, Some(_), None) => {
                let context = self.context_of(edit).await?;
                self.compute(|| checks::compare(&self.component, edit, &context, verdict)).await
            }
            (
                CellnExecutionPolicy | CellnRuntimeProfile | ClusterCellnTool | ModelConnection,
                _,
                Some(object),
            ) => {
                *verdict =
                    self.compute(|| checks::lint_alone(&self.component, &edit.key, object)).await?;
                // `lint` cannot read a malformed object, and its error would put the field's value in the log.
                let is_malformed = verdict.errors.iter().any(|note| note.code == checks::MALFORMED);
                if is_malformed
                    || verdict.denies(self.mode)
                    || matches!(edit.key.kind, CellnRuntimeProfile | ClusterCellnTool)
                {
                    return Ok(());
                }
                let context = self.context_of(edit).await?;
                self.compute(|| checks::lint_and_compare(&self.component, edit, &context, verdict))
                    .await
            }
            _ => Ok(()),
        }
    }
}
