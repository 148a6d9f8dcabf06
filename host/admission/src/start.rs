//! Start: the one way for work to reach the executor.

use std::sync::Arc;
use std::time::{Duration, Instant};

use celln_authz::{Context, Decision, EffectiveLimits, Host, Operation, Reason};
use celln_authz_executor::{
    ArtifactLimits, Declined, Description, Executor, HttpsLimits, Limits, PostLimits, Work,
};
use serde_json::value::RawValue;

use crate::claim::{Claim, Judged, claim};
use crate::rows::{Entry, MaterialRow, OperationRow, Rows};
use crate::{Admission, Backend, Call, Error, ErrorKind, Phase, Status, ask};

/// For all the questions that come before the claim, so that nothing is handed off long after the
/// controller has given up.
const JUDGING_PATIENCE: Duration = Duration::from_secs(5);

pub struct Start<'a> {
    pub id: &'a str,
    pub owner: &'a str,
    pub execution_permit: &'a str,
    pub model_permit: Option<&'a str>,
    /// The host's publishers and revocations, as they are now. Celln has its own, and ignores this.
    pub closure_policy: &'a [u8],
}

pub struct Started {
    pub status: Status,
    /// It was recorded before, and nothing was launched.
    pub is_replay: bool,
}

impl<E: Executor> Admission<E> {
    /// Of any number of calls for one start or turn, in any number of processes, at most one hands off.
    pub async fn start(&self, start: Start<'_>, call: &mut Call<'_>) -> Result<Started, Error> {
        let arrived = Instant::now();
        let describe = async {
            match self.backend {
                Backend::Executor(_) => self.describe().await.map(Some),
                Backend::Celln(_) => Ok(None),
            }
        };
        let (prepared, executor) = tokio::join!(self.prepared(start.id), describe);
        let (operation, material) = prepared?;
        let decision = self.verify_permits(&start, &operation, &material, call)?;
        let executor = executor?;
        let is_forwarded = executor.is_none();
        if start.owner != operation.owner
            || executor.as_ref().is_some_and(|executor| start.owner != executor.owner)
        {
            return Err(Error::context_lost(
                "the executor that it was prepared for is no longer there",
            ));
        }

        let judged = tokio::time::timeout(
            JUDGING_PATIENCE,
            self.judge(&operation, &material, executor, start.closure_policy, call.now),
        )
        .await
        .map_err(|_| Error::no_executor("the start could not be judged in time"))??;
        let (own, now) = (operation.clone(), call.now);
        let component = self.component.clone();
        let commit = move |rows: &mut Rows| {
            // Work counts as lost some seconds after this time, so the waits so far must not be in it.
            let now = now + arrived.elapsed().as_secs().cast_signed();
            Ok::<_, Error>((
                claim(rows, &own, judged, is_forwarded, &component, now)?,
                rows.status(&own)?,
            ))
        };
        let (claim, status) = self.store.transact(operation.wanted(), commit).await?;
        let Some(Claim { entry, limits }) = claim else {
            return Ok(Started { status, is_replay: true });
        };
        let executor = match &self.backend {
            Backend::Executor(executor) => executor,
            Backend::Celln(celln) => {
                let status = self.forward_start(celln, &start, operation, status, now).await?;
                return Ok(Started { status, is_replay: false });
            }
        };
        let work = Work {
            name: entry.name(&operation),
            prepared: material
                .body
                .and_then(|body| RawValue::from_string(body).ok())
                .ok_or_else(|| Error::corrupt(start.id))?,
            decision_digest: decision.digest,
            deadline: limits.deadline,
            limits: for_executor(limits),
            parent_deadline: decision.parent.map(|_| operation.parent_deadline),
            model_permit: start.model_permit.map(Into::into),
        };
        let status = match ask(executor.start(work)).await {
            Ok(None) => status,
            Ok(Some(declined)) => self.record_decline(operation, declined, now).await?,
            Err(error) => self.record_doubt(operation, &error).await?,
        };
        Ok(Started { status, is_replay: false })
    }

    /// Prepare has bound the stored decision to its source and payload, so it is the context too.
    fn verify_permits(
        &self,
        start: &Start<'_>,
        operation: &OperationRow,
        material: &MaterialRow,
        call: &mut Call<'_>,
    ) -> Result<Decision, Error> {
        let verify = |permit, operation| {
            let context = Context::as_signed(operation, &self.options.cluster_id, call.now);
            call.verifier.verify(permit, &material.decision, &context).map_err(Error::unverified)
        };
        let decision = verify(
            start.execution_permit,
            if operation.identity.is_turn() { Operation::Turn } else { Operation::Start },
        )?
        .decision;
        let model = match (decision.has_model, start.model_permit) {
            (true, Some(permit)) => verify(permit, Operation::ModelInvoke).map(drop),
            (true, None) => Err(Error::new(
                ErrorKind::Unverified(Reason::CredMalformed),
                "a route with a model needs a model permit",
            )),
            (false, Some(_)) => Err(Error::new(
                ErrorKind::Unverified(Reason::RouteMismatch),
                "a route without a model takes no model permit",
            )),
            (false, None) => Ok(()),
        };
        call.verified = Some(decision.clone());
        model.map(|()| decision)
    }

    /// An outage is returned at once: it is no verdict, and must not be recorded as one.
    async fn judge(
        &self,
        operation: &OperationRow,
        material: &MaterialRow,
        executor: Option<Description>,
        policy: &[u8],
        now: i64,
    ) -> Result<Judged, Error> {
        let Some(body) = &material.body else {
            let erased = Error::new(
                ErrorKind::Unverified(Reason::AdmissionWindowExpired),
                "the operation's material has been erased",
            );
            return Ok(Judged { same_run: Err(erased.clone()), fitness: Err(erased) });
        };
        let same_run = if operation.identity.is_turn() {
            self.compare_with_parent(operation, body, now).await
        } else {
            Ok(())
        };
        let fitness = match executor {
            Some(executor) => self.check_for_executor(operation, body, executor, policy, now).await,
            None => {
                self.component.check_work(body, now, &self.options.ceilings).map_err(Error::from)
            }
        };
        let outage = [same_run.as_ref().err(), fitness.as_ref().err()]
            .into_iter()
            .flatten()
            .find(|error| error.is_outage())
            .cloned();
        outage.map_or(Ok(Judged { same_run, fitness }), Err)
    }

    async fn check_for_executor(
        &self,
        operation: &OperationRow,
        body: &str,
        executor: Description,
        policy: &[u8],
        now: i64,
    ) -> Result<EffectiveLimits, Error> {
        let descriptor = match self.descriptors.get(&operation.closure_hash) {
            Some(known) => Some(known),
            None => ask(self.executor()?.closure(&operation.closure_hash)).await?.map(Arc::from),
        };
        let host = Host {
            now,
            ceilings: self.options.ceilings.clone(),
            contracts: executor.contracts,
            closure_policy: policy.into(),
            descriptor: descriptor.as_ref().map(|text| text.as_bytes().into()),
        };
        let limits = self.component.check_start(body, &host)?;
        if let Some(descriptor) = descriptor {
            self.descriptors.insert(operation.closure_hash.clone(), descriptor);
        }
        Ok(limits)
    }

    /// Also brings the parent's entry up to date, so that work which nobody has read is not busy.
    async fn compare_with_parent(
        &self,
        turn: &OperationRow,
        body: &str,
        now: i64,
    ) -> Result<(), Error> {
        let lost = || Error::context_lost("the turn's parent was never started, or is over");
        let entry = self.entry(turn.identity.start_key()).await?.ok_or_else(lost)?;
        let (parent, material) = self.recorded(&entry.operation_id).await?;
        if !parent.is_parent() || parent.owner != turn.owner {
            return Err(lost());
        }
        if matches!(self.backend, Backend::Executor(_)) {
            if let Some(active) = &entry.active_turn {
                self.refresh_by_id(active, now).await?;
            }
            if (entry.outcome, entry.progress) != (Some(Phase::Succeeded), Phase::Running) {
                self.refresh(&parent, &entry, now).await?;
            }
        }
        Ok(self.component.check_turn(material.body.ok_or_else(lost)?, body)?)
    }

    async fn record_decline(
        &self,
        operation: OperationRow,
        declined: Declined,
        now: i64,
    ) -> Result<Status, Error> {
        let refusal = match declined {
            Declined::Full => Some(Error::full("the executor is full")),
            Declined::Unsupported => Some(Error::new(
                ErrorKind::Unfit(Reason::ProtocolUnsupported),
                "the executor does not run such work",
            )),
            Declined::ContextLost => {
                Some(Error::context_lost("the executor no longer has the run's context"))
            }
            Declined::Stopped => None,
        };
        let (outcome, reason) = refusal
            .as_ref()
            .map_or((Phase::Cancelled, None), |refusal| (Phase::Refused, refusal.kind.reason()));
        let status =
            self.change(operation, move |entry, _| entry.never_run(outcome, reason, now)).await?;
        refusal.map_or(Ok(status), Err)
    }

    /// The executor may have the work, so it is never handed off again.
    async fn record_doubt(&self, operation: OperationRow, error: &Error) -> Result<Status, Error> {
        tracing::error!(event = "hand-off-unknown", id = operation.id, cause = %celln_authz::Escaped(&error.to_string()));
        let doubt = |entry: Entry, _: &mut Rows| Entry {
            progress: if entry.progress == Phase::Admitted {
                Phase::Uncertain
            } else {
                entry.progress
            },
            ..entry
        };
        self.change(operation, doubt).await
    }
}

fn for_executor(
    EffectiveLimits { runtime, artifacts, https, https_post, .. }: EffectiveLimits,
) -> Limits {
    let artifacts = artifacts.into_iter().map(
        |celln_authz::ArtifactLimits {
             operation,
             max_operations,
             max_files,
             max_file_bytes,
             max_total_bytes,
         }| {
            ArtifactLimits { operation, max_operations, max_files, max_file_bytes, max_total_bytes }
        },
    );
    let convert = |celln_authz::HttpsLimits {
                       allow_hosts,
                       max_requests,
                       max_response_bytes,
                       timeout_millis,
                   }| {
        HttpsLimits { allow_hosts, max_requests, max_response_bytes, timeout_millis }
    };
    Limits {
        timeout_millis: runtime.timeout_millis,
        memory_bytes: runtime.memory_bytes,
        task_bytes: runtime.task_bytes,
        output_bytes: runtime.output_bytes,
        artifacts: artifacts.collect(),
        https: https.map(convert),
        https_post: https_post.map(|post| PostLimits {
            https: convert(post.https),
            max_body_bytes: post.max_body_bytes,
        }),
    }
}
