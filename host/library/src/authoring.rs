//! Calls for tools that help policy authors. Their answers grant nothing, so confirm them with
//! [`Component::resolve`].

use crate::resolve::{MAX_REQUESTS_PER_CALL, clip_objects, no_answer, total_bytes};
use crate::{Component, Detail, Error, OpenRoute, OriginVerdicts, Permissions, Scope, Survey};

/// The work of one scope at its limit, counted as bytes of input so that the call gets enough fuel.
const SCOPE_BYTES: usize = 16 << 20;

impl Component {
    /// Returns what each policy's selector demands, and the findings that any object has by itself, with no run in
    /// mind. Each of `objects` is the JSON of one Kubernetes object.
    ///
    /// # Errors
    /// - [`Error::Mistake`]: an object is malformed, or the objects are over the limits of one cluster.
    /// - [`Error::Fault`]: the host could not finish the call.
    pub fn survey(&self, objects: &[Vec<u8>]) -> Result<Survey, Error> {
        let objects = clip_objects(objects);
        self.pool()
            .call(total_bytes(&objects), |rules, store| {
                rules.call_survey_objects(store, &objects, self.dialect())
            })?
            .map_err(Error::Mistake)
    }

    /// Intersects the policies of each scope, and returns what they allow, in the order of `scopes`. The objects are
    /// parsed once for thousands of scopes, so ask about many in one call.
    ///
    /// # Errors
    /// - [`Error::Mistake`]: an object is malformed, or the objects or the policies of a scope are over the limits.
    /// - [`Error::Fault`]: the host could not finish the call.
    pub fn effective(
        &self,
        objects: &[Vec<u8>],
        scopes: &[Scope],
        detail: Detail,
    ) -> Result<Vec<Permissions>, Error> {
        let objects = clip_objects(objects);
        let mut answers = Vec::with_capacity(scopes.len());
        while let Some(batch) =
            scopes.get(answers.len()..).and_then(|rest| rest.chunks(MAX_REQUESTS_PER_CALL).next())
        {
            let work = (total_bytes(&objects) + SCOPE_BYTES).saturating_mul(batch.len());
            let more = self
                .pool()
                .call(work, |rules, store| {
                    rules.call_effective(store, &objects, batch, detail, self.dialect())
                })?
                .map_err(Error::Mistake)?;
            if !(1..=batch.len()).contains(&more.len()) {
                return Err(no_answer().into());
            }
            answers.extend(more);
        }
        Ok(answers)
    }

    /// Works out which open routes admit each of `origins`. An open route allows any model at any origin that its
    /// lists leave. The answer also sorts every possible origin into classes that the routes do not tell apart, so
    /// two routes can be compared exactly.
    ///
    /// # Errors
    /// - [`Error::Mistake`]: there are more than 8 routes, or too many patterns and origins to compare.
    /// - [`Error::Fault`]: the host could not finish the call.
    pub fn classify_origins(
        &self,
        routes: &[OpenRoute],
        origins: &[String],
    ) -> Result<OriginVerdicts, Error> {
        self.pool()
            .call(SCOPE_BYTES, |rules, store| rules.call_classify_origins(store, routes, origins))?
            .map_err(Error::Mistake)
    }
}
