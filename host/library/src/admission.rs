//! Calls for an admission service. The component judges the work; the caller keeps the journal and runs it.

use crate::component::clip;
use crate::{Ceiling, Component, EffectiveLimits, Error, Host, MAX_DOCUMENT_BYTES, Prepared};

impl Component {
    /// Checks the body of a prepare call, `{operation, decision}`, and returns what to store for it.
    ///
    /// This grants nothing, because no credential has been verified. It also does not ask whether the host supports
    /// the work, because a run must be prepared before it can be cleaned up.
    ///
    /// # Errors
    /// - [`Error::Refused`]: the body is too large or malformed, its operation is not the one that its decision
    ///   describes, or the decision is for another cluster.
    /// - [`Error::Fault`]: the host could not finish the call.
    pub fn check_prepared(
        &self,
        body: impl AsRef<[u8]>,
        cluster_id: &str,
    ) -> Result<Prepared, Error> {
        let body = clip(body.as_ref(), MAX_DOCUMENT_BYTES);
        self.call(body.len(), |rules, store| rules.call_check_prepared(store, body, cluster_id))
    }

    /// Checks that a follow-up turn has the same run, runtime, tools and persona as its parent, and no higher limits.
    /// Both arguments are the bodies of prepare calls.
    ///
    /// # Errors
    /// - [`Error::Refused`]: either body is malformed, `parent` is not the start of an enduring run, or the turn
    ///   would change the run.
    /// - [`Error::Fault`]: the host could not finish the call.
    pub fn check_turn(
        &self,
        parent: impl AsRef<[u8]>,
        turn: impl AsRef<[u8]>,
    ) -> Result<(), Error> {
        let [parent, turn] =
            [parent.as_ref(), turn.as_ref()].map(|body| clip(body, MAX_DOCUMENT_BYTES));
        self.call(parent.len() + turn.len(), |rules, store| {
            rules.call_check_turn(store, parent, turn)
        })
    }

    /// Checks that `access`, a decision to read or clean up a run, differs from the run's `stored` decision only in
    /// its operation and its time windows.
    ///
    /// # Errors
    /// - [`Error::Refused`]: either decision is invalid, or they differ in anything else.
    /// - [`Error::Fault`]: the host could not finish the call.
    pub fn check_access(
        &self,
        stored: impl AsRef<[u8]>,
        access: impl AsRef<[u8]>,
    ) -> Result<(), Error> {
        let [stored, access] =
            [stored.as_ref(), access.as_ref()].map(|decision| clip(decision, MAX_DOCUMENT_BYTES));
        self.call(stored.len() + access.len(), |rules, store| {
            rules.call_check_access(store, stored, access)
        })
    }

    /// Checks a closure policy before it is put in force. That policy lists the publishers whose code this host
    /// trusts, and the hashes that are revoked.
    ///
    /// # Errors
    /// - [`Error::Mistake`]: the policy is not strict JSON with exactly `apiVersion`, `publishers` and `revoked` in
    ///   their proper forms.
    /// - [`Error::Fault`]: the host could not finish the call.
    pub fn check_closure_policy(&self, policy: impl AsRef<[u8]>) -> Result<(), Error> {
        let policy = clip(policy.as_ref(), MAX_DOCUMENT_BYTES);
        self.call(policy.len(), |rules, store| rules.call_check_closure_policy(store, policy))
    }

    /// Runs the part of [`Self::check_start`] that needs no knowledge of the machine that runs the work, and returns
    /// the limits to enforce. `now` is in Unix seconds.
    ///
    /// # Errors
    /// - [`Error::Refused`]: the body is malformed, its parent is not this run's, its deadline has passed, or the
    ///   ceilings or the dialect do not allow the work.
    /// - [`Error::Mistake`]: there are more than 64 ceilings.
    /// - [`Error::Fault`]: the host could not finish the call.
    pub fn check_work(
        &self,
        body: impl AsRef<[u8]>,
        now: i64,
        ceilings: &[Ceiling],
    ) -> Result<EffectiveLimits, Error> {
        let body = clip(body.as_ref(), MAX_DOCUMENT_BYTES);
        self.call(body.len(), |rules, store| {
            rules.call_check_work(store, body, now, ceilings, self.dialect())
        })
    }

    /// Checks whether this host may run some prepared work, and returns the limits to enforce. `body` is the body of
    /// the prepare call. Verify its credentials first.
    ///
    /// # Errors
    /// - [`Error::Refused`]: [`Self::check_work`] refuses the body, the host lacks a contract that a tool needs, or
    ///   the closure
    ///   policy does not trust the code.
    /// - [`Error::Mistake`]: `host` has a malformed closure policy, or more than 64 ceilings or contracts.
    /// - [`Error::Fault`]: the host could not finish the call.
    pub fn check_start(
        &self,
        body: impl AsRef<[u8]>,
        host: &Host,
    ) -> Result<EffectiveLimits, Error> {
        let body = clip(body.as_ref(), MAX_DOCUMENT_BYTES);
        let bytes =
            body.len() + host.closure_policy.len() + host.descriptor.as_ref().map_or(0, Vec::len);
        self.call(bytes, |rules, store| rules.call_check_start(store, body, host, self.dialect()))
    }
}
