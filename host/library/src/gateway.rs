//! The rules of a model gateway. The caller fetches the facts, and keeps the provider's key.

use crate::component::clip;
use crate::{
    BodyRules, Component, Connection, Decision, Destination, Error, KeySecret, LiveRoute,
    MAX_ANSWER_BYTES, MAX_DOCUMENT_BYTES, ModelAnswer, ModelRequest, Pin, PinRequest, Protocol,
};

impl Component {
    /// Counts one more turn of a run that has had `turns` of its `max_turns`, and returns the new count.
    ///
    /// # Errors
    /// It is refused with `AUTH_BUDGET_EXHAUSTED` if the run has had all its turns.
    pub fn take_turn(&self, max_turns: i64, turns: i64) -> Result<i64, Error> {
        self.call(0, |rules, store| rules.call_take_turn(store, max_turns, turns))
    }

    /// The UIDs for an issuer to sign, from the live ModelConnection's JSON and its Secret.
    pub fn pin_route(
        &self,
        request: &PinRequest,
        connection: Option<&[u8]>,
        secret: Option<&KeySecret>,
    ) -> Result<Pin, Error> {
        self.call(connection.map_or(0, <[u8]>::len), |rules, store| {
            rules.call_pin_route(store, request, connection, secret)
        })
    }

    /// Compares a verified decision's route with the live objects.
    pub fn check_route(&self, decision: &Decision, live: &LiveRoute) -> Result<Connection, Error> {
        let bytes = [&live.namespace, &live.connection, &live.agent]
            .into_iter()
            .flatten()
            .map(Vec::len)
            .sum();
        self.call(bytes, |rules, store| rules.call_check_route(store, decision, live))
    }

    /// Confirms that a verified follow-up turn widens nothing of its run's registered start.
    pub fn check_follow_up(
        &self,
        start: impl AsRef<[u8]>,
        turn: impl AsRef<[u8]>,
    ) -> Result<(), Error> {
        let [start, turn] =
            [start.as_ref(), turn.as_ref()].map(|decision| clip(decision, MAX_DOCUMENT_BYTES));
        self.call(start.len() + turn.len(), |rules, store| {
            rules.call_check_follow_up(store, start, turn)
        })
    }

    /// Judges a model call's body, and returns what to reserve and what to send.
    pub fn check_model_request(
        &self,
        json: impl AsRef<[u8]>,
        body_rules: &BodyRules,
    ) -> Result<ModelRequest, Error> {
        let json = clip(json.as_ref(), MAX_DOCUMENT_BYTES);
        self.call(json.len(), |rules, store| {
            rules.call_check_model_request(store, json, body_rules)
        })
    }

    /// Judges the body of a provider's 2xx response, and returns what to charge. The caller must still
    /// search it for the provider's key.
    pub fn check_model_answer(
        &self,
        json: impl AsRef<[u8]>,
        protocol: Protocol,
        reserved_tokens: u64,
    ) -> Result<ModelAnswer, Error> {
        let json = clip(json.as_ref(), MAX_ANSWER_BYTES);
        self.call(json.len(), |rules, store| {
            rules.call_check_model_answer(store, json, protocol, reserved_tokens)
        })
    }

    /// Judges where a call would go. Connect only to an address that was judged.
    pub fn check_destination(&self, destination: &Destination) -> Result<(), Error> {
        self.call(0, |rules, store| rules.call_check_destination(store, destination))
    }
}
