//! Checks the limits of the brokers. A broker is the part of the host that acts for a tool, on artifacts or over HTTPS.

use super::ceilings::{Ceilings, in_range, supported};
use super::https::Method;
use super::material::{Body, EXECUTION};
use crate::api::{ArtifactLimits, Check, Dialect, Failure, Reason};
use crate::decision::Decision;
use crate::field_error::{
    Checked, FieldError, Verdict, absent, any_of, at_most, equal_or_null, flag, lists,
};
use crate::limits::{Block, ToolLimits};

const ARTIFACTS_V1: &str = "celln.scoped-artifacts/v1";
const ARTIFACTS_V2: &str = "celln.scoped-artifacts/v2";
const HTTPS_V1: &str = "celln.scoped-https/v1";

pub fn check_brokers(
    body: &Body<'_>,
    ceilings: Ceilings<'_>,
    dialect: Dialect,
) -> Result<(), Failure> {
    let decision = body.decision.members();
    for (index, (signed, (_, spec))) in decision.tools.iter().zip(&body.material.tools).enumerate()
    {
        let signed = &signed.limits;
        let declared = &spec.declared.limits;
        if signed.broker().or(declared.broker()).is_none() {
            continue;
        }
        let in_decision = |field_error: FieldError| {
            field_error.under(format_args!("/decision/tools/{index}/limits"))
        };
        let in_spec = |field_error: FieldError| {
            field_error.under(format_args!("{EXECUTION}/tools/{index}/spec"))
        };
        absent("", !decision.route.has_model())
            .map_err(in_decision)
            .or_refuse(Check::HostCeiling, Reason::RouteMismatch)?;
        supported(signed.check_broker_shape().map_err(in_decision))?;
        supported(
            declared
                .check_broker_shape()
                .map_err(|field_error| in_spec(field_error.under("/limits"))),
        )?;
        if declared.hosts.is_some() {
            Method::of(spec.artifact.entry_point)
                .map_err(in_spec)
                .or_refuse(Check::HostCeiling, Reason::ProtocolUnsupported)?
                .check_allowed(dialect)
                .map_err(in_spec)
                .or_refuse(Check::Dialect, Reason::ProtocolUnsupported)?;
        }
        in_range(signed.broker_errors().first().map_err(in_decision))?;
        let mut numbers = declared.bounded().filter(|(bound, _)| bound.block != Block::Own);
        let is_allowed = numbers
            .try_for_each(|(bound, number)| ceilings.check_declared(bound, number))
            .and_then(|()| declared.broker_errors().first());
        in_range(is_allowed.map_err(|field_error| in_spec(field_error.under("/limits"))))?;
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

/// Checks that the executor enforces each broker that the decision uses. A limit that is not enforced would be no
/// limit.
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
        Err(FieldError::new(
            format_args!("/decision/tools/{index}/limits"),
            enforced,
            any.last().copied(),
        ))
    })
}

/// Returns an allowance for each tool that has the artifact broker. All the allowances have the same numbers.
pub fn artifact_allowances(decision: &Decision<'_>) -> Vec<ArtifactLimits> {
    let all = decision.tools.iter().map(|tool| tool.limits);
    let all = all.filter(|limits| limits.has(Block::Artifacts));
    all.clone().filter_map(|own| all.clone().fold(own, least).to_api().artifacts).collect()
}

/// Returns `own` with each number lowered to at most `other`'s. Several tools combine by minimum, never by sum.
pub fn least<'a>(mut own: ToolLimits<'a>, other: ToolLimits<'a>) -> ToolLimits<'a> {
    let pairs = own.numbers.iter_mut().zip(other.numbers);
    pairs.for_each(|(number, other)| *number = other.min(*number));
    own
}
