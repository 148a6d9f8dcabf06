//! The read and cleanup calls. They consult no policy and no work deadline, and neither can start anything.

use celln_authz::{CLOCK_SKEW_SECONDS, Context, Escaped, ExpectedRun, Operation, Reason};
use celln_authz_executor::Executor;

use crate::rows::{JournalEntry, OperationId, OperationRow, Rows};
use crate::{Admission, Backend, Call, Error, Phase, Status};

/// The arguments of a read or a cleanup.
pub struct Access<'a> {
    /// The operation ID that prepare returned.
    pub id: &'a str,
    /// The decision of the start or turn, with this call's operation and a new admission window.
    pub decision: &'a str,
    /// The execution permit for that decision.
    pub permit: &'a str,
}

impl<E: Executor> Admission<E> {
    /// Returns an operation's status. An operation that was not started within its admission window becomes
    /// `Refused`.
    ///
    /// # Errors
    /// No operation has this ID, the permit is not verified, the decision does not match the stored one, Celln
    /// refuses the call, or the journal, the component or the back end is unavailable.
    pub async fn read(&self, access: Access<'_>, call: &mut Call<'_>) -> Result<Status, Error> {
        let now = call.now;
        let expire = move |entry: Option<JournalEntry>, operation: &OperationRow| {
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

    /// Fences an operation and asks the back end to stop it. The fence is durable before the back end is asked.
    /// Repeat the call until the status confirms the cleanup.
    ///
    /// # Errors
    /// No operation has this ID, the permit is not verified, the decision does not match the stored one, Celln
    /// refuses the call, or the journal, the component or the back end is unavailable.
    pub async fn cleanup(&self, access: Access<'_>, call: &mut Call<'_>) -> Result<Status, Error> {
        let now = call.now;
        let fence = move |entry: Option<JournalEntry>, operation: &OperationRow| match entry {
            Some(entry) => Some(JournalEntry { fenced_at: entry.fenced_at.or(Some(now)), ..entry }),
            None => Some(operation.admitted(now).never_run(Phase::Cancelled, None, now)),
        };
        self.access(access, Operation::Cleanup, call, fence).await
    }

    /// Verifies and carries out a read or a cleanup. Unless the operation's status is final, `change` receives its
    /// entry and returns the entry to write.
    async fn access(
        &self,
        access: Access<'_>,
        endpoint: Operation,
        call: &mut Call<'_>,
        change: impl FnOnce(Option<JournalEntry>, &OperationRow) -> Option<JournalEntry>
        + Send
        + 'static,
    ) -> Result<Status, Error> {
        let (operation, material) = self.prepared(&OperationId::new(access.id)).await?;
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
        let (unconfirmed, recorded) = self.store.transact(operation.row_request(), commit).await?;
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
            // These recorded phases hold whatever the executor would have said, so the caller still gets them.
            Err(error)
                if matches!(
                    recorded.phase,
                    Phase::Cancelling | Phase::Succeeded | Phase::Failed
                ) =>
            {
                let cause = error.to_string();
                tracing::error!(event = "cannot-refresh", id = operation.id.as_str(), cause = %Escaped(&cause));
                Ok(recorded)
            }
            refreshed => refreshed,
        }
    }
}
