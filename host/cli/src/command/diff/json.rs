//! Writes a diff as one line of JSON.

use celln_authz_authoring::diff::{Amount, Change, ChangedLimit, Diff, QuotaChange};
use celln_authz_authoring::history::Impact;
use serde_json::{Value, json};

use crate::resolved::Resolved;

#[expect(clippy::indexing_slicing, reason = "Setting a member of a JSON object cannot panic.")]
pub fn line(diff: &Diff, impact: Option<&Impact>) -> serde_json::Result<Value> {
    let mut changes: Vec<_> = diff.changes.iter().map(change).collect::<Result<_, _>>()?;
    changes.extend(diff.quota_changes.iter().map(quota_change));
    let ended = diff.ends_turns_of.iter().map(|(run, _)| format!("{}/{}", run.namespace, run.name));
    let mut line = json!({"change": diff.verdict(), "changes": changes, "endsTurnsOf": Vec::from_iter(ended), "caveats": diff.caveats});
    if let Some(impact) = impact {
        line["history"] = super::history::json(impact);
    }
    Ok(line)
}

#[expect(clippy::indexing_slicing, reason = "Setting a member of a JSON object cannot panic.")]
fn change(
    Change { difference, namespaces, witness, before, after }: &Change,
) -> serde_json::Result<Value> {
    let [labels, labels_after] =
        [0, 1].map(|side| witness.namespace(side).pointer("/metadata/labels").cloned());
    let mut change = json!({
        "change": difference.direction.name(),
        "subject": difference.subject,
        "namespaces": namespaces,
        "witness": {"labels": labels, "request": witness.summary(), "objects": witness.objects(), "before": Resolved::of(before)?, "after": Resolved::of(after)?},
    });
    if labels_after != labels {
        change["witness"]["labelsAfter"] = labels_after.into();
    }
    if let exists @ ([true, false] | [false, true]) = witness.exists {
        change["witness"]["namespaceOnlyIn"] = if exists[0] { "old" } else { "new" }.into();
    }
    if let Amount::Limit { limit, before, after } = difference.amount {
        change["limit"] = json!({"name": limit.name(), "before": before, "after": after});
    }
    Ok(change)
}

fn quota_change(QuotaChange { limit, namespaces, labels }: &QuotaChange) -> Value {
    let ChangedLimit { direction, subject, name, before, after } = limit;
    // A count becomes a JSON number, and money stays a decimal string.
    let [before, after] = [before, after].map(|amount| {
        amount.as_ref().map(|text| text.parse::<u64>().map_or(json!(text), Value::from))
    });
    let labels = Value::from_iter(labels.iter().flatten().map(|label| (&label.key, &*label.value)));
    json!({
        "change": direction.name(),
        "subject": subject,
        "namespaces": namespaces,
        "limit": {"name": name, "before": before, "after": after},
        "witness": {"labels": labels},
    })
}
