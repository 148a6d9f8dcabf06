//! Finds which namespaces have a capability, which labels would give it, and through which policy entries.

use std::collections::HashMap;

use anyhow::{Result, ensure};
use celln_authz::{Escaped, Kind, Label, Place};

use super::Capability;
use super::prover::{Evidence, Prover, Question};
use crate::diff::classes::classes;
use crate::selections::SelectionIndex;
use crate::{Entries, Folder};

/// A namespace in the files, or a class of those that could exist, that has the capability.
pub struct Access {
    /// The namespace's name, or `None` for a class.
    pub namespace: Option<String>,
    /// The labels of the namespace, or of one example of the class.
    pub labels: Vec<Label>,
    /// The names of the policies that select the namespace.
    pub policies: Vec<String>,
    /// The entry that allows the capability in each of those policies.
    pub entries: Vec<Place>,
}

/// Lists who has a capability: first the namespaces in the files, and then the classes of those that could exist.
///
/// # Errors
/// Fails if the capability names a tool that the catalogue lacks, or if the question cannot be decided, for the same
/// reasons as [`prove`](super::prove).
pub fn who_can(folder: &Folder<'_>, capability: &Capability) -> Result<Vec<Access>> {
    let prover = Prover::new(folder)?;
    if let Capability::Tool(name) = capability {
        ensure!(
            folder.publishes_tool(name),
            "the catalogue has no tool `{}`; check the spelling, and leave out any revision",
            Escaped(name)
        );
    }
    let index = SelectionIndex::new(&prover.selections);
    let existing = folder.manifests.keys(Kind::Namespace).map(|key| {
        let labels = folder.labels(key);
        (Some(key.name.clone()), index.selecting(&labels), labels)
    });
    let possible = classes(&Vec::from_iter(&prover.selections), &[])?;
    let possible = possible.into_iter().map(|class| (None, class.policies, class.labels));
    let withholds = prover.withholding(capability);
    #[expect(
        clippy::indexing_slicing,
        reason = "Policies are positions in the prover's selections, and `withholds` has an item for each."
    )]
    let candidates = Vec::from_iter(existing.chain(possible).filter(|(_, policies, _)| {
        !policies.is_empty() && !policies.iter().any(|policy| withholds[*policy as usize])
    }));

    let mut asked = HashMap::new();
    let mut questions = Vec::new();
    let positions = Vec::from_iter(candidates.iter().map(|(_, policies, labels)| {
        *asked.entry(prover.key(policies)).or_insert_with(|| {
            questions.push(Question { capability, labels, policies });
            questions.len() - 1
        })
    }));
    let answers = prover.answer(&questions, |Evidence { witness, permissions, .. }| {
        let mut tools = permissions.tools.into_iter();
        let tool = tools
            .find(|tool| capability.is_met_by(tool) && witness.probe.tools.contains(&tool.tool));
        (tool.map(|tool| tool.tool), witness.probe.route)
    })?;

    let mut entries = Entries::new(folder.manifests);
    #[expect(
        clippy::indexing_slicing,
        reason = "`positions` holds positions in `questions`, and each question has an answer."
    )]
    let found = candidates.into_iter().zip(positions).filter_map(
        |((namespace, policies, labels), position)| {
            let used = answers[position].as_ref()?;
            let entries = policies.iter().filter_map(|policy| match used {
                (Some(tool), _) => Some(entries.tool(prover.name(*policy), tool)),
                (None, route) => Some(entries.route(prover.name(*policy), route.as_ref()?)),
            });
            let entries = entries.collect();
            let policies = policies.iter().map(|policy| prover.name(*policy).clone()).collect();
            Some(Access { namespace, labels, policies, entries })
        },
    );
    Ok(found.collect())
}
