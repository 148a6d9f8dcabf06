//! The limits under which the host acts for a tool: on artifacts, or over HTTPS.

use bumpalo::Bump;

use super::ceilings::{Ceilings, in_range, supported};
use super::material::{Body, EXECUTION};
use crate::api::{ArtifactLimits, Check, Failure, HttpsLimits, Reason};
use crate::decision::Decision;
use crate::flaw::{
    Checked, Flaw, Verdict, absent, any_of, at_most, equal, equal_or_null, flag, items, lists,
};
use crate::limits::{Block, ToolLimits, common_hosts};

/// It means GET, which is all that the contract allows.
pub const HTTPS_ENTRY_POINT: &str = "/https-fetch";
const ARTIFACTS_V1: &str = "celln.scoped-artifacts/v1";
const ARTIFACTS_V2: &str = "celln.scoped-artifacts/v2";
const HTTPS_V1: &str = "celln.scoped-https/v1";

pub fn check_brokers(body: &Body<'_>, ceilings: Ceilings<'_>) -> Result<(), Failure> {
    let decision = &body.decision.members;
    for (index, (signed, (_, spec))) in decision.tools.iter().zip(&body.material.tools).enumerate()
    {
        let (signed, declared) = (&signed.limits, &spec.declared.limits);
        if signed.broker().or(declared.broker()).is_none() {
            continue;
        }
        let in_decision = |flaw: Flaw| flaw.under(format_args!("/decision/tools/{index}/limits"));
        let in_spec = |flaw: Flaw| flaw.under(format_args!("{EXECUTION}/tools/{index}/spec"));
        absent("", decision.route.provider == "none")
            .map_err(in_decision)
            .or_refuse(Check::HostCeiling, Reason::RouteMismatch)?;
        supported(signed.check_broker_shape().map_err(in_decision))?;
        supported(declared.check_broker_shape().map_err(|flaw| in_spec(flaw.under("/limits"))))?;
        if declared.hosts.is_some() {
            supported(
                equal("/entryPoint", spec.artifact.entry_point, HTTPS_ENTRY_POINT).map_err(in_spec),
            )?;
        }
        in_range(signed.broker_flaws().first().map_err(in_decision))?;
        let mut numbers = declared.bounded().filter(|(bound, _)| bound.block != Block::Own);
        let is_allowed = numbers
            .try_for_each(|(bound, number)| ceilings.check_declared(bound, number))
            .and_then(|()| declared.broker_flaws().first());
        in_range(is_allowed.map_err(|flaw| in_spec(flaw.under("/limits"))))?;
        check_within(signed, declared)
            .map_err(in_decision)
            .or_refuse(Check::PreparedBinding, Reason::RequestBindingMismatch)?;
    }
    Ok(())
}

fn check_within(signed: &ToolLimits<'_>, declared: &ToolLimits<'_>) -> Checked {
    equal_or_null("/artifacts/operation", signed.artifact_operation, declared.artifact_operation)?;
    flag("/https", signed.hosts.is_some(), declared.hosts.is_some())?;
    if let Some((hosts, allowed)) =
        signed.hosts.zip(declared.hosts).filter(|(_, allowed)| !allowed.is_wildcard())
    {
        hosts.iter().try_for_each(|host| lists("/https/allowHosts", allowed, host))?;
    }
    let mut numbers = signed.bounded().filter(|(bound, _)| bound.block != Block::Own);
    numbers.try_for_each(|(bound, number)| at_most(bound.path, number, declared.get(bound.limit)))
}

/// A limit that the executor does not enforce would be no limit.
pub fn check_contracts(decision: &Decision<'_>, contracts: &[String]) -> Checked {
    decision.tools.iter().enumerate().try_for_each(|(index, tool)| {
        let any: &[&str] = match (tool.limits.artifact_operation, tool.limits.hosts) {
            (Some("read" | "write"), _) if decision.parent.is_some() => {
                &[ARTIFACTS_V1, ARTIFACTS_V2]
            }
            (Some(_), _) => &[ARTIFACTS_V2],
            (None, Some(_)) => &[HTTPS_V1],
            (None, None) => return Ok(()),
        };
        if contracts.iter().any(|contract| any.contains(&contract.as_str())) {
            return Ok(());
        }
        let enforced = any_of(contracts.iter().map(String::as_str));
        Err(Flaw::new(
            format_args!("/decision/tools/{index}/limits"),
            enforced,
            any.last().copied(),
        ))
    })
}

/// Several tools combine by minimum, never by sum.
pub fn combine<'a>(
    decision: &Decision<'a>,
    arena: &'a Bump,
) -> Result<(Vec<ArtifactLimits>, Option<HttpsLimits>), Flaw> {
    let with = |block| {
        decision.tools.iter().map(|tool| tool.limits).filter(move |limits| limits.has(block))
    };
    let least = |block, mut limits: ToolLimits<'a>| {
        for other in with(block) {
            limits
                .numbers
                .iter_mut()
                .zip(other.numbers)
                .for_each(|(number, other)| *number = other.min(*number));
        }
        limits
    };
    let artifacts = with(Block::Artifacts)
        .filter_map(|limits| least(Block::Artifacts, limits).to_api().artifacts)
        .collect();
    let hosts = with(Block::Https)
        .filter_map(|limits| limits.hosts)
        .reduce(|left, right| common_hosts(left, right, arena));
    hosts.map_or(Ok(()), |hosts| items("/decision/tools", hosts.len(), 1..=16))?;
    Ok((
        artifacts,
        with(Block::Https)
            .next()
            .and_then(|first| ToolLimits { hosts, ..least(Block::Https, first) }.to_api().https),
    ))
}
