//! `ledger show` prints each run's own budget.

use anyhow::{Result, ensure};
use celln_authz::Escaped;
use celln_authz_gateway::ledger::{Allowance, Ledger, ReservationRow, RunReport, RunUid};
use serde_json::{Value, json};

use crate::output::{Output, note, strong};
use crate::time;

pub async fn show(ledger: &Ledger, run: Option<&str>, output: &mut Output) -> Result<()> {
    let mut is_empty = true;
    let show = |report| {
        is_empty = false;
        Ok(output.result(&to_json(&report), || to_text(&report))?)
    };
    ledger.report(run.map(RunUid::new).as_ref(), show).await?;
    if is_empty {
        ensure!(run.is_none(), "the ledger has no run with that UID");
        note("the ledger has no runs");
    }
    Ok(())
}

#[expect(clippy::indexing_slicing, reason = "Setting a member of a JSON object cannot panic.")]
fn to_json(RunReport { run, turns, calls }: &RunReport) -> Value {
    let with = |mut names: Value, allowance: &Allowance| {
        names["cap"] =
            json!({"requests": allowance.cap_requests, "outputTokens": allowance.cap_tokens});
        names["reserved"] = json!({"requests": allowance.reserved_requests, "outputTokens": allowance.reserved_tokens});
        names["observed"] = json!({"requests": allowance.observed_requests, "outputTokens": allowance.observed_tokens});
        names["deadline"] = allowance.deadline.into();
        names["closedAt"] = allowance.fenced_at.into();
        names
    };
    let call = |call: &ReservationRow| {
        json!({
            "turn": call.turn_key,
            "requestId": call.request_id,
            "state": call.state,
            "outcome": call.outcome,
            "reservedTokens": call.reserved_tokens,
            "observedTokens": call.observed_tokens,
            "inputTokens": call.input_tokens,
            "cachedInputTokens": call.input_tokens.map(|_| call.cached_input_tokens),
            "cost": call.currency.as_ref().map(|_| celln_authz::Measure::Cost.show(call.cost)),
            "heldAt": call.held_at,
        })
    };
    let mut names = json!({"run": format!("{}/{}", run.namespace, run.run_name), "runUid": run.run_uid, "budgetId": run.budget_id, "maxTurns": run.max_turns});
    names["turns"] =
        turns.iter().map(|turn| with(json!({"turn": turn.turn_key}), &turn.allowance)).collect();
    if let Some(calls) = calls {
        names["calls"] = calls.iter().map(call).collect();
    }
    with(names, &run.allowance)
}

fn to_text(RunReport { run, turns, calls }: &RunReport) -> String {
    let name = strong(format_args!("{}/{}", Escaped(&run.namespace), Escaped(&run.run_name)));
    let mut lines = vec![format!(
        "{name} ({}), {} of {} turns",
        Escaped(run.run_uid.as_str()),
        run.turns,
        run.max_turns
    )];
    lines.push(format!("  run: {}", amounts(&run.allowance)));
    lines.extend(turns.iter().map(|turn| {
        format!("  turn {}: {}", Escaped(turn.turn_key.as_str()), amounts(&turn.allowance))
    }));
    lines.extend(calls.iter().flatten().map(|call| {
        let observed = call.observed_tokens.map_or("unknown".into(), |tokens| tokens.to_string());
        let outcome = call.outcome.as_deref().unwrap_or("in flight");
        format!(
            "  call {}: {outcome}; {} tokens reserved, {observed} observed",
            Escaped(call.request_id.as_str()),
            call.reserved_tokens
        )
    }));
    lines.join("\n") + "\n"
}

fn amounts(allowance: &Allowance) -> String {
    let Allowance {
        cap_requests,
        cap_tokens,
        reserved_requests,
        reserved_tokens,
        observed_requests,
        observed_tokens,
        ..
    } = allowance;
    let end = allowance.fenced_at.map_or_else(
        || format!("deadline {}", time::show(allowance.deadline)),
        |at| format!("closed at {}", time::show(at)),
    );
    format!(
        "{end}\n    requests       cap {cap_requests:<9} reserved {reserved_requests:<9} observed {observed_requests}\n    \
         output tokens  cap {cap_tokens:<9} reserved {reserved_tokens:<9} observed {observed_tokens}"
    )
}
