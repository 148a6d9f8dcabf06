//! Calls for a model gateway. The caller reads the live objects, and the provider's key never enters the component.

use crate::component::clip;
use crate::{
    BodyRules, Component, Connection, Decision, Destination, Error, KeySecret, LiveRoute,
    MAX_ANSWER_BYTES, MAX_DOCUMENT_BYTES, ModelAnswer, ModelRequest, Pin, PinRequest, Protocol,
};

impl Component {
    /// Counts one more turn of a run that has had `turns` of its `max_turns`, and returns the new count. Read the old
    /// count and store the new one in one transaction.
    ///
    /// # Errors
    /// - [`Error::Refused`]: the run has had all its turns. The reason is `AUTH_BUDGET_EXHAUSTED`.
    /// - [`Error::Mistake`]: `turns` is negative.
    /// - [`Error::Fault`]: the host could not finish the call.
    pub fn take_turn(&self, max_turns: i64, turns: i64) -> Result<i64, Error> {
        self.call(0, |rules, store| rules.call_take_turn(store, max_turns, turns))
    }

    /// Returns the UIDs of a ModelConnection and its Secret, for an issuer that may not read Secrets to sign.
    /// `connection` is the JSON of the live ModelConnection. Pass `None` for an object that does not exist.
    ///
    /// # Errors
    /// - [`Error::Refused`]: the connection or the Secret is missing, unusable, or not the one that `request`
    ///   describes.
    /// - [`Error::Mistake`]: `connection` is not the JSON of a ModelConnection.
    /// - [`Error::Fault`]: the host could not finish the call.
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

    /// Checks a verified decision's route against the live objects, and returns the endpoint and the parameters to
    /// use.
    ///
    /// # Errors
    /// - [`Error::Refused`]: the Namespace, the ModelConnection or the Secret is missing or has changed since the
    ///   decision, or the key may not be used at this origin or by this Agent.
    /// - [`Error::Mistake`]: one of the live objects is malformed.
    /// - [`Error::Fault`]: the host could not finish the call.
    pub fn check_route(&self, decision: &Decision, live: &LiveRoute) -> Result<Connection, Error> {
        let bytes = [&live.namespace, &live.connection, &live.agent]
            .into_iter()
            .flatten()
            .map(Vec::len)
            .sum();
        self.call(bytes, |rules, store| rules.call_check_route(store, decision, live))
    }

    /// Checks that a verified follow-up turn is granted nothing beyond the start of its run. Both arguments are the
    /// JSON text of a decision.
    ///
    /// # Errors
    /// - [`Error::Refused`]: either decision is invalid, or the turn changes or widens what the run started with.
    /// - [`Error::Fault`]: the host could not finish the call.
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

    /// Checks the body of a model call, and returns what to reserve and what to send to the provider.
    ///
    /// # Errors
    /// - [`Error::Refused`]: the body is too large or malformed, asks for streaming or for more than the route
    ///   allows, or the connection has a parameter that the operator has not allowed.
    /// - [`Error::Mistake`]: the connection's parameters in `body_rules` are not JSON.
    /// - [`Error::Fault`]: the host could not finish the call.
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

    /// Judges the body of a provider's 2xx response, and returns a verdict and the usage to charge.
    ///
    /// A bad answer is still `Ok`, because it must be charged, so look at its `verdict` before passing it on. The
    /// caller must also search the body for the provider's key, which the component never sees.
    ///
    /// # Errors
    /// - [`Error::Mistake`]: the body is over [`MAX_ANSWER_BYTES`].
    /// - [`Error::Fault`]: the host could not finish the call.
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

    /// Checks the addresses to which a model call would go. Connect only to an address that has passed this check.
    ///
    /// # Errors
    /// - [`Error::Refused`]: one of the addresses is not allowed for this origin.
    /// - [`Error::Mistake`]: there are no addresses or more than 256, or a private range is malformed.
    /// - [`Error::Fault`]: the host could not finish the call.
    pub fn check_destination(&self, destination: &Destination) -> Result<(), Error> {
        self.call(0, |rules, store| rules.call_check_destination(store, destination))
    }
}
