//! What tools for policy authors build on. Confirm what they claim with [`Component::resolve`].

use crate::resolve::{MAX_REQUESTS_PER_CALL, clip_objects, no_answer, total_bytes};
use crate::{Component, Detail, Error, OpenRoute, OriginVerdicts, Permissions, Scope, Survey};

/// What the most steps of one scope count for, when fuel is measured out.
const SCOPE_BYTES: usize = 16 << 20;

impl Component {
    /// Each policy's selection, and what is wrong with any object taken alone.
    pub fn survey(&self, objects: &[Vec<u8>]) -> Result<Survey, Error> {
        let objects = clip_objects(objects);
        self.pool()
            .call(total_bytes(&objects), |rules, store| {
                rules.call_survey_objects(store, &objects, self.dialect())
            })?
            .map_err(Error::Mistake)
    }

    /// What each scope's policies leave, in order. The objects are parsed once for thousands of them.
    pub fn effective(
        &self,
        objects: &[Vec<u8>],
        scopes: &[Scope],
        detail: Detail,
    ) -> Result<Vec<Permissions>, Error> {
        let (objects, mut answers) = (clip_objects(objects), Vec::with_capacity(scopes.len()));
        while let Some(rest @ [_, ..]) = scopes.get(answers.len()..) {
            let some = &rest[..rest.len().min(MAX_REQUESTS_PER_CALL)];
            let work = (total_bytes(&objects) + SCOPE_BYTES).saturating_mul(some.len());
            let more = self
                .pool()
                .call(work, |rules, store| {
                    rules.call_effective(store, &objects, some, detail, self.dialect())
                })?
                .map_err(Error::Mistake)?;
            if !(1..=some.len()).contains(&more.len()) {
                return Err(no_answer().into());
            }
            answers.extend(more);
        }
        Ok(answers)
    }

    /// Compares open routes exactly: on these origins, and on classes that stand for every origin.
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
