//! Decides whether a class of namespaces has a capability, for many classes at once.

use std::collections::{BTreeSet, HashMap};

use anyhow::{Result, ensure};
use celln_authz::{
    Denial, Detail, Escaped, FindingCode, Kind, Label, Permissions, Resolution, Scope, Selection,
};

use super::Capability;
use crate::diff::witness::{Witness, resolve_all};
use crate::threads::map_on_threads;
use crate::{Folder, policy_key};

/// This many questions go to the component in one call.
const QUESTIONS_PER_CALL: usize = 512;

/// Asks whether a namespace with these labels, which exactly these policies select, has a capability.
pub struct Question<'q> {
    pub capability: &'q Capability,
    pub labels: &'q [Label],
    /// The policies, as positions in [`Prover::selections`].
    pub policies: &'q [u32],
}

/// A run that uses a capability, which the resolver has accepted.
pub struct Evidence {
    pub witness: Witness,
    pub accepted: Resolution,
    pub permissions: Permissions,
}

pub struct Prover<'a> {
    folder: &'a Folder<'a>,
    pub selections: Vec<Selection>,
    /// Each policy's position in `alone`. Policies that differ only in name and selector share one position.
    rules: Vec<usize>,
    /// The permissions of each distinct set of rules when no other policy applies.
    alone: Vec<Permissions>,
}

impl<'a> Prover<'a> {
    pub fn new(folder: &'a Folder<'a>) -> Result<Self> {
        let manifests = folder.manifests;
        ensure!(
            manifests.keys(Kind::CellnExecutionPolicy).next().is_some(),
            "the files hold no policy"
        );
        folder.check_catalogue_is_there(folder)?;
        let survey = folder.survey()?;
        if let Some(finding) =
            survey.faults.iter().find(|finding| finding.code == FindingCode::SelectorInvalid)
        {
            anyhow::bail!(
                "cannot decide: {} has an invalid selector, which refuses every run; `lint` shows it",
                finding.at.object
            );
        }
        let mut distinct = HashMap::new();
        let mut examples = Vec::new();
        let rules = Vec::from_iter(survey.selections.iter().map(|Selection { policy, .. }| {
            let mut spec = manifests.value(&policy_key(policy), "/spec");
            if let Some(members) = spec.as_object_mut() {
                members.remove("namespaceSelector");
            }
            *distinct.entry(spec.to_string()).or_insert_with(|| {
                examples.push(policy);
                examples.len() - 1
            })
        }));
        let alone = map_on_threads(examples.chunks(QUESTIONS_PER_CALL), |policies| {
            let scopes =
                Vec::from_iter(policies.iter().map(|name| Scope::Policies(vec![name.to_string()])));
            let objects = folder.catalogue_and(policies.iter().copied());
            folder.effective_among(&objects, &scopes, Detail { sources: false, removals: true })
        })?;
        Ok(Self { folder, selections: survey.selections, rules, alone })
    }

    /// Returns, for each policy, whether it withholds the capability from every namespace that it selects.
    #[expect(clippy::indexing_slicing, reason = "`rules` holds positions in `alone`.")]
    pub fn withholding(&self, capability: &Capability) -> Vec<bool> {
        let of_rules =
            Vec::from_iter(self.alone.iter().map(|alone| capability.is_withheld_by(alone)));
        self.rules.iter().map(|rules| of_rules[*rules]).collect()
    }

    /// Returns a key for a set of policies. Two sets with the same key allow the same runs.
    #[expect(
        clippy::indexing_slicing,
        reason = "Callers pass positions in `selections`, and `rules` has the same length."
    )]
    pub fn key(&self, policies: &[u32]) -> Vec<usize> {
        let mut key = Vec::from_iter(policies.iter().map(|policy| self.rules[*policy as usize]));
        key.sort_unstable();
        key
    }

    #[expect(clippy::indexing_slicing, reason = "Callers pass positions in `selections`.")]
    pub fn name(&self, policy: u32) -> &String {
        &self.selections[policy as usize].policy
    }

    /// Answers each question in order. `keep` takes what its caller needs of the evidence, to bound memory.
    pub fn answer<T: Send>(
        &self,
        questions: &[Question<'_>],
        keep: impl Fn(Evidence) -> T + Sync,
    ) -> Result<Vec<Option<T>>> {
        map_on_threads(questions.chunks(QUESTIONS_PER_CALL), |batch| {
            Ok(self.answer_batch(batch)?.into_iter().map(|found| found.map(&keep)).collect())
        })
    }

    fn answer_batch(&self, questions: &[Question<'_>]) -> Result<Vec<Option<Evidence>>> {
        let folder = self.folder;
        // No other policy selects these namespaces, so the component need not parse any other.
        let policies = BTreeSet::from_iter(questions.iter().flat_map(|question| question.policies));
        let objects = folder.catalogue_and(policies.into_iter().map(|policy| self.name(*policy)));
        let scopes =
            Vec::from_iter(questions.iter().map(|question| Scope::Labels(question.labels.into())));
        let allowed = folder.effective_among(
            &objects,
            &scopes,
            Detail { sources: false, removals: false },
        )?;
        let witnesses =
            Vec::from_iter(questions.iter().zip(&allowed).map(|(question, permissions)| {
                Some(Witness::in_namespace(
                    question.labels,
                    question.capability.probe(permissions)?,
                ))
            }));
        let mut results =
            resolve_all(folder.component, objects, witnesses.iter().flatten(), 0).into_iter();

        let judge = |((question, permissions), witness): (
            (&Question<'_>, Permissions),
            Option<Witness>,
        )| {
            let Some((witness, result)) =
                witness.and_then(|witness| Some((witness, results.next()?)))
            else {
                return Ok(None);
            };
            match folder.verdict(result)? {
                Ok(accepted) if question.capability.is_shown_by(&accepted) => {
                    Ok(Some(Evidence { witness, accepted, permissions }))
                }
                Err(denial)
                    if matches!(question.capability, Capability::Origin(_))
                        && bars_origin(&denial) =>
                {
                    Ok(None)
                }
                _ => anyhow::bail!(
                    "cannot decide: the resolver does not confirm that the policies {} let a run {}",
                    Escaped(&permissions.policies.join(", ")),
                    Escaped(&question.capability.to_string())
                ),
            }
        };
        questions.iter().zip(allowed).zip(witnesses).map(judge).collect()
    }
}

/// Returns whether a denial is because of the route's origin. That is an expected answer where policies allow any
/// model, because only the resolver knows whether their lists admit a given origin.
fn bars_origin(denial: &Denial) -> bool {
    use FindingCode::{EndpointInsecure, OriginDenied, OriginNotAllowed};
    denial
        .findings
        .iter()
        .any(|finding| matches!(finding.code, OriginDenied | OriginNotAllowed | EndpointInsecure))
}
