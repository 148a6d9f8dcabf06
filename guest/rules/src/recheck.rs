//! Checks, just before a decision is signed, that it still fits the live policies and tools.

use bumpalo::Bump;

use crate::api::{Check, Failure, Form, LivePolicy, Reason};
use crate::decision::Decision;
use crate::field_error::{
    Checked, FieldError, Verdict, at_most, equal, equal_or_null, items, lists, signed,
};
use crate::limits::{TOOL_BOUNDS, ToolLimits};

pub fn recheck(decision: &[u8], live: &LivePolicy) -> Result<(), Failure> {
    items("/tools", live.tools.len(), 0..=1024).or_mistake("live")?;
    items("/policyLimits", live.policy_limits.len(), 0..=1024).or_mistake("live")?;
    let arena = Bump::new();
    let decision = Decision::parse(decision, &arena)?.0.into_members();

    equal_or_null("/policy/digest", Some(decision.policy.digest), live.policy_digest.as_deref())
        .or_refuse(Check::LivePolicy, Reason::PolicyWithdrawn)?;
    let count = signed(live.tools.len());
    items("/tools", decision.tools.len(), count..=count)
        .or_refuse(Check::LiveToolOrder, Reason::ToolOrderMismatch)?;

    for (index, (tool, live_tool)) in decision.tools.iter().zip(&live.tools).enumerate() {
        equal(format_args!("/tools/{index}/name"), tool.name, &live_tool.name)
            .or_refuse(Check::LiveToolOrder, Reason::ToolOrderMismatch)?;
        equal(format_args!("/tools/{index}/revision"), tool.revision, &live_tool.revision)
            .and_then(|()| equal(format_args!("/tools/{index}/hash"), tool.hash, &live_tool.hash))
            .or_refuse(Check::LiveTool, Reason::ToolUnknown)?;
        (live.policy_limits.get(index).ok_or_else(|| FieldError::unshown("", Form::Absent)))
            .and_then(|policy| fits(&tool.limits, &ToolLimits::from_api(policy, &arena)))
            .and_then(|()| fits(&tool.limits, &ToolLimits::from_api(&live_tool.limits, &arena)))
            .map_err(|field_error| field_error.under(format_args!("/tools/{index}/limits")))
            .or_refuse(Check::LiveLimits, Reason::PolicyContracted)?;
    }
    Ok(())
}

fn fits(signed: &ToolLimits<'_>, live: &ToolLimits<'_>) -> Checked {
    equal("/workspace", signed.workspace, live.workspace)?;
    equal("/effects", signed.effects, live.effects)?;
    if signed.artifact_operation.is_some() {
        equal_or_null("/artifacts/operation", signed.artifact_operation, live.artifact_operation)?;
    }
    if let Some(hosts) = signed.hosts {
        let allowed = live.hosts.unwrap_or_default();
        hosts.iter().try_for_each(|host| lists("/https/allowHosts", allowed, host))?;
    }
    // Every signed block has been shown to have a live counterpart, so only the blocks that were signed as null are
    // skipped.
    (TOOL_BOUNDS.iter().zip(signed.numbers).zip(live.numbers))
        .filter(|((bound, _), _)| signed.has(bound.block))
        .try_for_each(|((bound, number), max)| at_most(bound.path, number, max))
}
