//! `eval --turn` evaluates a follow-up turn against the decision that started its run.

use anyhow::{Context, Result};
use celln_authz::{Cluster, Component, MAX_DOCUMENT_BYTES, Operation, Request, Saved};
use celln_authz_authoring::AssumedSecrets;

use super::Arguments;
use crate::input;

impl Arguments {
    /// Reads the decision that `--original` names, and takes the run, the cluster ID and the incarnation from it.
    pub fn read_original(&mut self, component: &Component) -> Result<Option<Vec<u8>>> {
        let Some(file) = &self.original else { return Ok(None) };
        let text = input::whole(file, MAX_DOCUMENT_BYTES)?;
        let decision = component
            .check_decision(&text)
            .with_context(|| format!("`{}` is no decision", file.display()))?;
        self.run = Some(format!("{}/{}", decision.run.namespace, decision.run.name));
        self.cluster_id.get_or_insert(decision.cluster_id);
        self.incarnation =
            self.incarnation.take().or(decision.parent.map(|parent| parent.incarnation));
        Ok(Some(text))
    }
}

/// Attaches the original decision to a turn's request. Only the resolver keeps the start's read set, so this
/// substitutes the read set that a start would have against `cluster`.
pub fn give_original(
    request: &mut Request,
    original: &[u8],
    component: &Component,
    cluster: &Cluster,
) {
    let start =
        Request { operation: Operation::Start.name().into(), turn: None, ..request.clone() };
    let read_set = AssumedSecrets::resolve_all(component, cluster, &[start])
        .into_iter()
        .flatten()
        .flat_map(|start| start.read_set)
        .collect();
    if let Some(turn) = &mut request.turn {
        turn.original = Some(Saved { decision: original.into(), read_set });
    }
}
