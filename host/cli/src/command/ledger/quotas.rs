//! `ledger quotas` shows what is spent and held in each pool.

use anyhow::Result;
use celln_authz::{Escaped, Measure, Quotas};
use celln_authz_gateway::ledger::{Ledger, QuotaLine, RunUid};
use serde_json::{Value, json};

use crate::output::{Output, note, strong};
use crate::quotas::{amounts_json, describe_scope, quota_json};
use crate::time;

pub async fn print(ledger: &Ledger, quotas: &Quotas, output: &mut Output) -> Result<()> {
    let lines = ledger.quota_lines(quotas, time::now()).await?;
    if lines.is_empty() {
        note("the gateway's settings name no quota");
    }
    Ok(lines.iter().try_for_each(|line| output.result(&to_json(line), || to_text(line)))?)
}

#[expect(clippy::indexing_slicing, reason = "Setting a member of a JSON object cannot panic.")]
fn to_json(QuotaLine { quota, namespace, run_uid, state }: &QuotaLine) -> Value {
    let mut line = quota_json(quota);
    let run_uid = run_uid.as_ref().map(RunUid::as_str);
    for (key, name) in [("namespace", namespace.as_deref()), ("runUid", run_uid)] {
        name.iter().for_each(|name| line[key] = json!(name));
    }
    line["spent"] = amounts_json(|measure| Some(measure.of(state.tally.spent)));
    line["held"] = amounts_json(|measure| Some(measure.of(state.tally.held)));
    line["resetsAt"] = json!(state.resets_at.map(time::show));
    line
}

fn to_text(QuotaLine { quota, namespace, run_uid, state }: &QuotaLine) -> String {
    let mut text = strong(&quota.name);
    text.extend(namespace.iter().map(|name| format!(" in {}", Escaped(name))));
    text.extend(run_uid.iter().map(|uid| format!(", run {}", Escaped(uid.as_str()))));
    text += &format!(" ({})", describe_scope(quota));
    text.extend(state.resets_at.map(|time| format!(" resets at {}", time::show(time))));
    for (measure, limit) in
        Measure::ALL.into_iter().filter_map(|measure| Some((measure, measure.limit(quota.limits)?)))
    {
        let [limit, spent, held] =
            [limit, measure.of(state.tally.spent), measure.of(state.tally.held)]
                .map(|amount| measure.show(amount));
        text +=
            &format!("\n  {:<13} limit {limit:<12} spent {spent:<12} held {held}", measure.name());
    }
    text + "\n"
}
