//! Read and cleanup. They consult no policy and no deadline, and neither can start anything.

use celln_authz::{CLOCK_SKEW_SECONDS, Context, Escaped, ExpectedRun, Operation, Reason};
use celln_authz_executor::Executor;

use crate::rows::{Entry, OperationRow, Rows};
use crate::{Admission, Backend, Call, Error, Phase, Status};

pub struct Access<'a> {
    pub id: &'a str,
    /// The start's or turn's, with this call's operation and a new window.
    pub decision: &'a str,
    pub permit: &'a str,
}

impl<E: Executor> Admission<E> {
    pub async fn read(&self, access: Access<'_>, call: &mut Call<'_>) -> Result<Status, Error> {
        let now = call.now;
        let expire = move |entry: Option<Entry>, operation: &OperationRow| {
            let never_started = || {
                operation.admitted(now).never_run(
                    Phase::Refused,
                    Some(Reason::AdmissionWindowExpired.name()),
                    now,
                )
            };
            entry.or_else(|| {
                (now > operation.admission_deadline + CLOCK_SKEW_SECONDS).then(never_started)
            })
        };
        self.access(access, Operation::Read, call, expire).await
    }

    /// The fence is durable before the executor is asked to stop. Repeat it until it is confirmed.
    pub async fn cleanup(&self, access: Access<'_>, call: &mut Call<'_>) -> Result<Status, Error> {
        let now = call.now;
        let fence = move |entry: Option<Entry>, operation: &OperationRow| match entry {
            Some(entry) => Some(Entry { fenced_at: entry.fenced_at.or(Some(now)), ..entry }),
            None => Some(operation.admitted(now).never_run(Phase::Cancelled, None, now)),
        };
        self.access(access, Operation::Cleanup, call, fence).await
    }

    /// `change` is given the operation's entry unless that is final, and returns the one to write.
    async fn access(
        &self,
        access: Access<'_>,
        endpoint: Operation,
        call: &mut Call<'_>,
        change: impl FnOnce(Option<Entry>, &OperationRow) -> Option<Entry> + Send + 'static,
    ) -> Result<Status, Error> {
        let (operation, material) = self.prepared(access.id).await?;
        let stored = ExpectedRun::from(&self.component.check_decision(&material.decision)?);
        let context = Context::new(endpoint, &self.options.cluster_id, call.now, stored);
        call.verified = Some(
            call.verifier
                .verify(access.permit, access.decision, &context)
                .map_err(Error::unverified)?
                .decision,
        );
        self.component.check_access(&material.decision, access.decision)?;

        let own = operation.clone();
        let commit = move |rows: &mut Rows| {
            let is_final = rows.status(&own)?.cleanup_confirmed;
            let known = rows.journal.get(&own.identity.key()).filter(|entry| !entry.is_released());
            let entry = (!is_final).then(|| change(known.cloned(), &own)).flatten();
            entry.iter().for_each(|entry| rows.record(&own, entry.clone()));
            Ok::<_, Error>((entry.filter(|entry| entry.confirmed_at.is_none()), rows.status(&own)?))
        };
        let (unconfirmed, recorded) = self.store.transact(operation.wanted(), commit).await?;
        let entry = match (&self.backend, unconfirmed) {
            (Backend::Celln(celln), _) if endpoint == Operation::Cleanup => {
                return self.forward_cleanup(celln, &access, operation, call.now).await;
            }
            (_, None) => return Ok(recorded),
            (Backend::Celln(celln), Some(entry)) => {
                return self
                    .forward_read(celln, &access, operation, &entry, recorded, call.now)
                    .await;
            }
            (Backend::Executor(_), Some(entry)) => entry,
        };
        match self.refresh(&operation, &entry, call.now).await {
            // These are true whatever the executor would have said.
            Err(error)
                if matches!(
                    recorded.phase,
                    Phase::Cancelling | Phase::Succeeded | Phase::Failed
                ) =>
            {
                tracing::error!(event = "cannot-refresh", id = operation.id, cause = %Escaped(&error.to_string()));
                Ok(recorded)
            }
            refreshed => refreshed,
        }
    }
}
