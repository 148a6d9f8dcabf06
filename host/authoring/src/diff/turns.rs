//! Finds the conversations that an edit would end.

use anyhow::Result;
use celln_authz::{Denial, Kind, ObjectKey, Request, Saved};
use serde_json::json;

use super::witness::{NOW, object};
use crate::{AssumedSecrets, Folder};

const TURN: &str = "next-turn";

/// Starts each enduring run on the old side, and asks the new side for its next turn.
pub fn ended(old: &Folder<'_>, new: &Folder<'_>) -> Result<Vec<(ObjectKey, Denial)>> {
    let runs: Vec<_> = old
        .manifests
        .keys(Kind::AgentRun)
        .filter(|run| old.manifests.value(run, "/spec/executionLifecycle") == "enduring")
        .collect();
    let starts: Vec<_> =
        runs.iter().map(|run| Request::start(&run.namespace, &run.name, "local", NOW)).collect();
    let mut live = Vec::new();
    let mut turns = Vec::new();
    for ((run, start), result) in runs.into_iter().zip(&starts).zip(AssumedSecrets::resolve_all(
        old.component,
        &old.cluster,
        &starts,
    )) {
        let Some(started) =
            old.verdict(result)?.ok().filter(|started| started.decision.budget.max_turns > 1)
        else {
            continue;
        };
        let turn = object(
            Kind::AgentRunTurn,
            &run.namespace,
            TURN,
            json!({"runName": run.name, "runUID": started.decision.run.uid, "message": "?"}),
        );
        turns.push(Request {
            replacements: vec![turn.to_string().into()],
            ..start.clone().turn(TURN, Some(Saved::from(&started)))
        });
        live.push(run);
    }
    let verdicts = new
        .component
        .resolve_each(&new.cluster, &turns)
        .into_iter()
        .map(|result| new.verdict(result));
    live.into_iter()
        .zip(verdicts)
        .filter_map(|(run, verdict)| {
            verdict.map(|verdict| Some((run.clone(), verdict.err()?))).transpose()
        })
        .collect()
}
