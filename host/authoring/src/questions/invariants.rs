//! Proves that no namespace that a selector matches has a capability, or finds one that does.

use std::collections::{HashMap, HashSet};

use anyhow::Result;
use celln_authz::{Resolution, Selection};

use super::Capability;
use super::prover::{Evidence, Prover, Question};
use crate::Folder;
use crate::diff::Witness;
use crate::diff::classes::{Class, classes};
use crate::selections::SelectionIndex;

/// The claim that no namespace that `namespaces` selects has any of the `forbidden` capabilities.
pub struct Claim {
    /// The selector of the namespaces that the claim covers.
    pub namespaces: Selection,
    /// The capabilities that none of those namespaces may have.
    pub forbidden: Vec<Capability>,
}

/// The result of checking a claim.
pub enum Proof {
    /// No namespace that the claim covers has a forbidden capability.
    Holds,
    /// The claim holds only because no policy selects any of its namespaces, so they may do nothing at all.
    HoldsWithNoPolicy,
    /// Some namespace that the claim covers has a forbidden capability.
    Violated(Box<Violation>),
}

/// A run that a claim forbids, and that the resolver accepts.
pub struct Violation {
    /// The forbidden capability that the run uses.
    pub capability: Capability,
    /// The run and its namespace.
    pub witness: Witness,
    /// The resolver's decision for the run.
    pub accepted: Resolution,
    /// The names of the policies that select the run's namespace.
    pub policies: Vec<String>,
    /// The namespaces in the files that the claim covers and that the same policies select.
    pub namespaces: Vec<String>,
}

/// The classes in which one forbidden capability has yet to be ruled out.
struct Search<'s> {
    claim: usize,
    capability: &'s Capability,
    candidates: std::vec::IntoIter<&'s Class>,
}

/// Returns one proof for each claim, in order.
///
/// # Errors
/// Fails if the claims cannot be decided: the files have no policy, no catalogue, a malformed object or an invalid
/// selector, there are too many classes of namespace, or the resolver does not confirm an answer.
#[expect(
    clippy::indexing_slicing,
    reason = "Every claim has its classes and its proof, and `withholds` has an item for every policy."
)]
pub fn prove(folder: &Folder<'_>, claims: &[&Claim]) -> Result<Vec<Proof>> {
    let prover = Prover::new(folder)?;
    let mut classes_of = HashMap::new();
    for Claim { namespaces, .. } in claims {
        if !classes_of.contains_key(&namespaces.requirements) {
            classes_of.insert(&namespaces.requirements, classes_within(namespaces, &prover)?);
        }
    }
    let mut proofs = Vec::new();
    let mut searches = Vec::new();
    for (position, claim) in claims.iter().enumerate() {
        let classes = &classes_of[&claim.namespaces.requirements];
        proofs.push(if classes.is_empty() { Proof::HoldsWithNoPolicy } else { Proof::Holds });
        for capability in &claim.forbidden {
            let withholds = prover.withholding(capability);
            let is_candidate =
                |class: &&Class| !class.policies.iter().any(|policy| withholds[*policy as usize]);
            let candidates = Vec::from_iter(classes.iter().filter(is_candidate)).into_iter();
            searches.push(Search { claim: position, capability, candidates });
        }
    }

    // A violation usually shows in the first candidate, so each round tries four times as many.
    let mut batch = 1;
    while !searches.is_empty() {
        let mut owners = Vec::new();
        let mut questions = Vec::new();
        for Search { claim, capability, candidates } in &mut searches {
            for Class { policies, labels } in candidates.take(batch) {
                owners.push(*claim);
                questions.push(Question { capability, labels, policies });
            }
        }
        let answers = prover.answer(&questions, |evidence| evidence)?;
        for ((claim, question), answer) in owners.into_iter().zip(&questions).zip(answers) {
            if let (Proof::Holds, Some(Evidence { witness, accepted, permissions })) =
                (&proofs[claim], answer)
            {
                proofs[claim] = Proof::Violated(Box::new(Violation {
                    capability: question.capability.clone(),
                    witness,
                    accepted,
                    policies: permissions.policies,
                    namespaces: Vec::new(),
                }));
            }
        }
        searches.retain(|search| {
            search.candidates.len() > 0 && matches!(proofs[search.claim], Proof::Holds)
        });
        batch = (4 * batch).min(Folder::BATCH);
    }
    name_namespaces(folder, &prover, claims, &mut proofs);
    Ok(proofs)
}

/// Returns one class for each distinct set of rules that can apply to the selected namespaces. The classes with the
/// fewest policies come first.
fn classes_within(namespaces: &Selection, prover: &Prover<'_>) -> Result<Vec<Class>> {
    let mut classes = classes(&[namespaces], &Vec::from_iter(&prover.selections))?;
    for class in &mut classes {
        // Position 0 is the claim's own selector.
        class.policies = class.policies.iter().filter_map(|policy| policy.checked_sub(1)).collect();
    }
    classes.sort_by_key(|class| class.policies.len());
    let mut seen = HashSet::new();
    classes.retain(|class| !class.policies.is_empty() && seen.insert(prover.key(&class.policies)));
    Ok(classes)
}

fn name_namespaces(
    folder: &Folder<'_>,
    prover: &Prover<'_>,
    claims: &[&Claim],
    proofs: &mut [Proof],
) {
    if !proofs.iter().any(|proof| matches!(proof, Proof::Violated(_))) {
        return;
    }
    let index = SelectionIndex::new(&prover.selections);
    let mut by_policies = HashMap::<Vec<String>, Vec<_>>::new();
    for namespace in folder.manifests.keys(celln_authz::Kind::Namespace) {
        let labels = folder.labels(namespace);
        let policies =
            index.selecting(&labels).into_iter().map(|policy| prover.name(policy).clone());
        by_policies.entry(policies.collect()).or_default().push((namespace, labels));
    }
    for (claim, proof) in claims.iter().zip(proofs) {
        if let Proof::Violated(violation) = proof {
            let alike = by_policies.get(&violation.policies).into_iter().flatten();
            violation.namespaces = alike
                .filter(|(_, labels)| {
                    crate::selections::selects(&claim.namespaces.requirements, labels)
                })
                .map(|(namespace, _)| namespace.name.clone())
                .collect();
        }
    }
}
