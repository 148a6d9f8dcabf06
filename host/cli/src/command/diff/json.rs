//! A diff as one line of JSON.

use celln_authz_workbench::diff::{Amount, Change, Diff};
use serde_json::{Value, json};

use crate::resolved::Resolved;

pub fn line(diff: &Diff) -> serde_json::Result<Value> {
    let changes: Vec<_> = diff.changes.iter().map(change).collect::<Result<_, _>>()?;
    let ended = diff.ends_turns_of.iter().map(|(run, _)| format!("{}/{}", run.namespace, run.name));
    Ok(
        json!({"change": diff.verdict(), "changes": changes, "endsTurnsOf": Vec::from_iter(ended), "caveats": diff.caveats}),
    )
}

fn change(
    Change { difference, namespaces, witness, before, after }: &Change,
) -> serde_json::Result<Value> {
    let [labels, labels_after] =
        [0, 1].map(|side| witness.namespace(side)["metadata"]["labels"].take());
    let mut change = json!({
        "change": difference.direction.name(),
        "subject": difference.subject,
        "namespaces": namespaces,
        "witness": {"labels": labels, "request": witness.summary(), "objects": witness.objects(), "before": Resolved::of(before)?, "after": Resolved::of(after)?},
    });
    if labels_after != labels {
        change["witness"]["labelsAfter"] = labels_after;
    }
    if let Amount::Limit { limit, before, after } = difference.amount {
        change["limit"] = json!({"name": limit.name(), "before": before, "after": after});
    }
    Ok(change)
}
