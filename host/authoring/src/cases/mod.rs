//! Runs the test cases that are kept beside the policies.

mod breakage;
mod coverage;
mod expect;
mod format;
mod invariant;
mod load;

use std::collections::BTreeMap;

use anyhow::Result;
use celln_authz::{Cluster, Denial, ObjectKey, Place, Request, Resolution, ResolveError};
use celln_authz_manifests::{InputError, OwnDocument, Position};
use serde_json::Value;

use crate::{AssumedSecrets, Folder};
pub use coverage::Coverage;
pub use expect::Mismatch;
pub use invariant::Invariant;
pub use load::{Suite, load};

/// The time at which every case runs. It is a round number, so that a duration is easy to read off a deadline.
const NOW: i64 = 1_000_000_000;

/// One test case: a run, the edits to make before resolving it, and the verdict that it must get.
pub struct Case<'m> {
    /// The case's name, which is unique in its file.
    pub name: String,
    /// The AgentRun to resolve.
    pub run: ObjectKey,
    file: OwnDocument<'m>,
    /// The JSON Pointer of the case in its file. The paths in `objects` and `patches` point into that file too.
    path: String,
    /// The objects that the file gives, each with its path and JSON.
    objects: BTreeMap<ObjectKey, (String, Vec<u8>)>,
    patches: BTreeMap<ObjectKey, (String, Value)>,
    removals: Vec<ObjectKey>,
    expect: format::Expect,
}

impl Case<'_> {
    /// Returns the position of the value at a JSON Pointer in the case.
    pub fn position(&self, path: &str) -> Position {
        self.file.position(&format!("{}{path}", self.path))
    }

    /// Returns the position of an object's field, if the case's own file wrote or patched it.
    pub fn locate(&self, Place { object, path }: &Place) -> Option<Position> {
        let patched = self
            .patches
            .get(object)
            .map(|(base, _)| format!("{base}{path}"))
            .filter(|full| !path.is_empty() && self.file.has(full));
        patched
            .or_else(|| self.objects.get(object).map(|(base, _)| format!("{base}{path}")))
            .map(|path| self.file.position(&path))
    }

    /// Builds the case's request. Each of `edits` replaces one of the manifests, and the case's own objects and
    /// patches are applied on top.
    fn request<'k>(
        &'k self,
        folder: &Folder<'_>,
        edits: BTreeMap<&'k ObjectKey, Vec<u8>>,
    ) -> Request {
        let mut objects = edits;
        objects.extend(self.objects.iter().map(|(key, (_, json))| (key, json.clone())));
        for (key, (_, patch)) in &self.patches {
            let json = objects.remove(key).or_else(|| folder.manifests.json(key));
            let mut object: Value =
                json.and_then(|json| serde_json::from_slice(&json).ok()).unwrap_or_default();
            json_patch::merge(&mut object, patch);
            if key.kind == celln_authz::Kind::Namespace {
                json_patch::merge(
                    &mut object,
                    &serde_json::json!({"metadata": {"labels": {crate::selections::NAME_LABEL: key.name}}}),
                );
            }
            objects.insert(key, object.to_string().into());
        }
        Request {
            replacements: objects.into_values().collect(),
            removals: self.removals.clone(),
            ..Request::start(&self.run.namespace, &self.run.name, "local", NOW)
        }
    }
}

/// Resolves cases, a batch at a time.
pub struct Runner<'a> {
    folder: &'a Folder<'a>,
    /// The Secrets that have been assumed to exist so far.
    pub assumed: AssumedSecrets,
    cluster: Cluster,
}

impl<'a> Runner<'a> {
    /// Prepares to run cases against these manifests.
    pub fn new(folder: &'a Folder<'a>) -> Self {
        let assumed = AssumedSecrets::default();
        let mut cluster = folder.cluster.clone();
        assumed.allow(&mut cluster);
        Self { folder, assumed, cluster }
    }

    /// Resolves the run of each case, and returns the verdicts in order.
    ///
    /// # Errors
    /// Fails if an object of a case or of the manifests is malformed, or the host cannot finish a call.
    pub fn run(&mut self, cases: &[Case<'_>]) -> Result<Vec<Result<Resolution, Denial>>> {
        let requests: Vec<_> =
            cases.iter().map(|case| case.request(self.folder, BTreeMap::new())).collect();
        let verdict = |(case, result): (&Case<'_>, _)| match result {
            Err(ResolveError::Mistake(mistake)) if mistake.argument != "objects" => {
                let message = celln_authz::Mistake { found: None, ..mistake }
                    .message_about("an object of this case");
                Err(InputError::new(message, "correct it in the case's `patch` or `objects`")
                    .at(case.position("/name"), "")
                    .into())
            }
            other => self.folder.verdict(other),
        };
        cases
            .iter()
            .zip(self.assumed.resolve(self.folder.component, &mut self.cluster, &requests))
            .map(verdict)
            .collect()
    }
}
