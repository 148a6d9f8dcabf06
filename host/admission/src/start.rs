//! The start call, which is the only way for work to reach the executor.

use std::sync::Arc;
use std::time::{Duration, Instant};

use celln_authz::{Context, Decision, EffectiveLimits, Escaped, Host, Operation, Reason};
use celln_authz_executor::{
    ArtifactLimits, Declined, Description, Executor, HttpsLimits, Limits, PostLimits, Work,
};
use serde_json::value::RawValue;

use crate::claim::{Claim, StartVerdicts, claim};
use crate::rows::{JournalEntry, MaterialRow, OperationId, OperationRow, Rows};
use crate::{Admission, Backend, Call, Error, ErrorKind, Phase, Status, ask};

/// How long all the checks before the claim may take together. The limit keeps work from being handed off long after
/// the controller has given up.
const JUDGING_TIMEOUT: Duration = Duration::from_secs(5);

/// The arguments of a start.
pub struct Start<'a> {
    /// The operation ID that prepare returned.
    pub id: &'a str,
    /// The owner that prepare returned.
    pub owner: &'a str,
    /// The credential for the start or turn.
    pub execution_permit: &'a str,
    /// The credential for model calls. It must be given if, and only if, the route has a model.
    pub model_permit: Option<&'a str>,
    /// The host's publishers and revocations, as they are now. Celln has its own, and ignores this.
    pub closure_policy: &'a [u8],
}

/// The answer to a start.
pub struct Started {
    /// The operation's status.
    pub status: Status,
    /// Whether the start was recorded before, in which case this call launched nothing.
    pub is_replay: bool,
}

impl<E: Executor> Admission<E> {
    /// Verifies a start or a turn, records it, and hands it to the back end. However many calls for it are made, in
    /// however many processes, at most one hands it off.
    ///
    /// # Errors
    /// No operation has this ID; a permit is not verified; the run was started with another decision; the owner or
    /// the turn's parent is lost; the parent is busy or has had all its turns; the work breaks a rule; the back end
    /// declines it; or the journal, the component or the back end is unavailable.
    pub async fn start(&self, start: Start<'_>, call: &mut Call<'_>) -> Result<Started, Error> {
        let arrived = Instant::now();
        let describe = async {
            match self.backend {
                Backend::Executor(_) => self.describe().await.map(Some),
                Backend::Celln(_) => Ok(None),
            }
        };
        let id = OperationId::new(start.id);
        let (prepared, executor) = tokio::join!(self.prepared(&id), describe);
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

        let verdicts = tokio::time::timeout(
            JUDGING_TIMEOUT,
            self.judge(&operation, &material, executor, start.closure_policy, call.now),
        )
        .await
        .map_err(|_| Error::no_executor("the start could not be judged in time"))??;
        let own = operation.clone();
        let now = call.now;
        let component = self.component.clone();
        let commit = move |rows: &mut Rows| {
            // Work counts as lost some seconds after its recorded time, so the time that this call has already waited
            // is added to it.
            let now = now + arrived.elapsed().as_secs().cast_signed();
            Ok::<_, Error>((
                claim(rows, &own, verdicts, is_forwarded, &component, now)?,
                rows.status(&own)?,
            ))
        };
        let (claim, status) = self.store.transact(operation.row_request(), commit).await?;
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
                .ok_or_else(|| Error::corrupt(&id))?,
            decision_digest: decision.digest,
            deadline: limits.deadline,
            limits: for_executor(limits),
            parent_deadline: decision.parent.map(|_| operation.parent_deadline),
            model_permit: start.model_permit.map(Into::into),
        };
        let status = match ask(executor.start(work)).await {
            Ok(None) => status,
            Ok(Some(declined)) => self.record_decline(operation, declined, now).await?,
            Err(error) => self.record_unknown_hand_off(operation, &error).await?,
        };
        Ok(Started { status, is_replay: false })
    }

    /// Verifies both permits against the stored decision. Prepare has bound that decision to its source and payload,
    /// so it also serves as the expected run.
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

    /// Makes the checks that need no lock. An outage is returned at once, because it is no verdict and must not be
    /// recorded as one.
    async fn judge(
        &self,
        operation: &OperationRow,
        material: &MaterialRow,
        executor: Option<Description>,
        policy: &[u8],
        now: i64,
    ) -> Result<StartVerdicts, Error> {
        let Some(body) = &material.body else {
            let erased = Error::new(
                ErrorKind::Unverified(Reason::AdmissionWindowExpired),
                "the operation's material has been erased",
            );
            return Ok(StartVerdicts { same_run: Err(erased.clone()), limits: Err(erased) });
        };
        let same_run = if operation.identity.is_turn() {
            self.compare_with_parent(operation, body, now).await
        } else {
            Ok(())
        };
        let limits = match executor {
            Some(executor) => self.check_for_executor(operation, body, executor, policy, now).await,
            None => {
                self.component.check_work(body, now, &self.options.ceilings).map_err(Error::from)
            }
        };
        let outage = [same_run.as_ref().err(), limits.as_ref().err()]
            .into_iter()
            .flatten()
            .find(|error| error.is_outage())
            .cloned();
        outage.map_or(Ok(StartVerdicts { same_run, limits }), Err)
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

    /// Checks that a turn belongs to its parent's run. It also refreshes the parent's entry, so that finished work
    /// which nobody has read does not make the parent look busy.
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

    /// Records that the result of a hand-off is unknown. The executor may have the work, so it is never handed off
    /// again.
    async fn record_unknown_hand_off(
        &self,
        operation: OperationRow,
        error: &Error,
    ) -> Result<Status, Error> {
        let cause = error.to_string();
        tracing::error!(event = "hand-off-unknown", id = operation.id.as_str(), cause = %Escaped(&cause));
        let mark_uncertain = |entry: JournalEntry, _: &mut Rows| JournalEntry {
            progress: if entry.progress == Phase::Admitted {
                Phase::Uncertain
            } else {
                entry.progress
            },
            ..entry
        };
        self.change(operation, mark_uncertain).await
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
