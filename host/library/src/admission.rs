//! The rules of admission. The caller keeps the journal, and runs the work.

use crate::component::clip;
use crate::{Ceiling, Component, EffectiveLimits, Error, Host, MAX_DOCUMENT_BYTES, Prepared};

impl Component {
    /// Judges the body of a prepare call. That grants nothing.
    pub fn check_prepared(
        &self,
        body: impl AsRef<[u8]>,
        cluster_id: &str,
    ) -> Result<Prepared, Error> {
        let body = clip(body.as_ref(), MAX_DOCUMENT_BYTES);
        self.call(body.len(), |rules, store| rules.call_check_prepared(store, body, cluster_id))
    }

    /// Confirms that a turn leaves its parent's run as it was. Both are prepare bodies.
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

    /// Confirms that a read or cleanup decision is the stored one but for its operation and window.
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

    pub fn check_closure_policy(&self, policy: impl AsRef<[u8]>) -> Result<(), Error> {
        let policy = clip(policy.as_ref(), MAX_DOCUMENT_BYTES);
        self.call(policy.len(), |rules, store| rules.call_check_closure_policy(store, policy))
    }

    /// The part of [`Self::check_start`] that needs nothing of the machine that runs the work.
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

    /// Judges a prepare body, whose permits have been verified, by the host's own rules.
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
