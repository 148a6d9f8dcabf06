//! Applies the host's own rules to a start or a turn whose permits have been verified.

use bumpalo::Bump;

use super::brokers::{artifact_allowances, check_brokers, check_contracts};
use super::ceilings::{Ceilings, in_range, supported};
use super::closure::{SignedDescriptors, Trust};
use super::https;
use super::material::{Body, EXECUTION, Material};
use crate::api::{
    self, Ceiling, Check, Dialect, EffectiveLimits, Failure, Form, Host, Limit, Reason,
};
use crate::decision::{Decision, incarnation};
use crate::field_error::{
    Checked, FieldError, Verdict, at_least, at_most, between, bytes, equal, items, lists, one_of,
};
use crate::limits::{Block, RUNTIME_BOUNDS, check_workspace};
use crate::objects::connection::DEFAULT_REQUEST_TOKENS;
use crate::objects::run::Class;

pub fn check_work(
    text: &[u8],
    now: i64,
    ceilings: &[Ceiling],
    dialect: Dialect,
) -> Result<EffectiveLimits, Failure> {
    items("", ceilings.len(), 0..=64).or_mistake("ceilings")?;
    let arena = Bump::new();
    judge(&Body::checked(text, &arena)?, now, Ceilings(ceilings), dialect, &arena)
}

pub fn check_start(
    text: &[u8],
    host: &Host,
    dialect: Dialect,
    signed: &SignedDescriptors,
) -> Result<EffectiveLimits, Failure> {
    items("/ceilings", host.ceilings.len(), 0..=64)
        .and_then(|()| items("/contracts", host.contracts.len(), 0..=64))
        .or_mistake("host")?;
    let arena = Bump::new();
    let trust = Trust::parse(&host.closure_policy, signed, &arena)?;
    let body = Body::checked(text, &arena)?;
    let limits = judge(&body, host.now, Ceilings(&host.ceilings), dialect, &arena)?;
    supported(check_contracts(body.decision.members(), &host.contracts))?;
    trust
        .check(&body.material, host.descriptor.as_deref(), &arena)
        .or_refuse(Check::Closure, Reason::ArtifactUntrusted)?;
    Ok(limits)
}

fn judge<'a>(
    body: &Body<'a>,
    now: i64,
    ceilings: Ceilings<'_>,
    dialect: Dialect,
    arena: &'a Bump,
) -> Result<EffectiveLimits, Failure> {
    let decision = body.decision.members();
    let material = &body.material;
    check_incarnation(decision).or_refuse(Check::Incarnation, Reason::ParentTurnMismatch)?;
    at_most("/now", now, decision.budget.turn_deadline - 1)
        .or_refuse(Check::StartDeadline, Reason::WorkDeadlineExpired)?;
    check_brokers(body, ceilings, dialect)?;
    check_runtime(decision, material, ceilings)?;
    check_tools(decision, material, ceilings)?;
    if !decision.route.has_model() {
        supported(equal(
            "/decision/lifecycle",
            decision.lifecycle,
            api::Lifecycle::OneShot.name(),
        ))?;
        supported(items("/decision/tools", decision.tools.len(), 1..=1))?;
    } else {
        in_range(check_turn_cap(decision, material))?;
    }

    let (https, https_post) = https::allowances(body, arena)
        .or_refuse(Check::HostCeiling, Reason::RequestBindingMismatch)?;
    let [timeout_millis, memory_bytes, task_bytes, output_bytes] = material.limits.numbers;
    let memory_bytes = decision
        .tools
        .iter()
        .map(|tool| tool.limits.get(Limit::ToolMemory))
        .fold(memory_bytes, i64::min);
    Ok(EffectiveLimits {
        runtime: api::RuntimeLimits {
            timeout_millis,
            memory_bytes,
            task_bytes,
            output_bytes,
            workspace: "none".into(),
        },
        deadline: decision
            .budget
            .turn_deadline
            .min(now.saturating_add((timeout_millis + 999) / 1000)),
        artifacts: artifact_allowances(decision),
        https,
        https_post,
    })
}

/// Checks that the turn cap pays for one model request or, in an enduring run, for the whole tool loop.
fn check_turn_cap(decision: &Decision<'_>, material: &Material<'_>) -> Checked {
    let each = material.request_tokens.unwrap_or(DEFAULT_REQUEST_TOKENS);
    let cap = decision.budget.turn_cap;
    let tool_loop = decision.parent.and(material.profile.json);
    let calls = tool_loop.map_or(1, |json| json.max_turns.min(cap.requests)).max(1);
    // The run cap needs no check of its own, because `decision-caps` keeps the turn cap within it.
    at_least("/decision/budget/turnCap/outputTokens", cap.output_tokens, calls.saturating_mul(each))
}

fn check_incarnation(Decision { cluster_id, run, parent, .. }: &Decision<'_>) -> Checked {
    let Some(parent) = parent else { return Ok(()) };
    equal(
        "/decision/parent/incarnation",
        parent.incarnation,
        &incarnation(cluster_id, run.namespace_uid, run.uid)?,
    )
}

fn check_runtime(
    decision: &Decision<'_>,
    material: &Material<'_>,
    ceilings: Ceilings<'_>,
) -> Result<(), Failure> {
    let profile = &material.profile;
    let asked = &material.limits;
    let under =
        |base| move |field_error: FieldError| field_error.under(format_args!("{EXECUTION}/{base}"));
    for ((bound, declared), asked) in
        RUNTIME_BOUNDS.iter().zip(profile.limits.numbers).zip(asked.numbers)
    {
        in_range(ceilings.check_declared(bound, declared).map_err(under("profileSpec/limits")))?;
        in_range(between(bound.path, asked, 1..=declared).map_err(under("runtimeLimits")))?;
    }
    let class = if decision.parent.is_some() { Class::Enduring } else { Class::Harness };
    supported(
        profile
            .errors()
            .first()
            .and_then(|()| lists("/lifecycles", profile.lifecycles, class.in_profile()))
            .map_err(under("profileSpec")),
    )?;
    supported(check_workspace(asked.workspace).map_err(under("runtimeLimits")))?;
    let [_, _, task_bytes, _] = asked.numbers;
    in_range(bytes("", material.payload.len(), 1..=task_bytes).map_err(under("payload")))?;
    in_range(if material.payload.contains('\0') {
        Err(under("payload")(FieldError::unshown("", Form::NoNul)))
    } else {
        Ok(())
    })
}

fn check_tools(
    decision: &Decision<'_>,
    material: &Material<'_>,
    ceilings: Ceilings<'_>,
) -> Result<(), Failure> {
    for (index, (signed, (_, spec))) in decision.tools.iter().zip(&material.tools).enumerate() {
        let signed = &signed.limits;
        let declared = &spec.declared.limits;
        let in_decision = |field_error: FieldError| {
            field_error.under(format_args!("/decision/tools/{index}/limits"))
        };
        let in_spec = |field_error: FieldError| {
            field_error.under(format_args!("{EXECUTION}/tools/{index}/spec"))
        };
        for (bound, number) in declared.bounded().filter(|(bound, _)| bound.block == Block::Own) {
            in_range(
                ceilings
                    .check_declared(bound, number)
                    .map_err(|field_error| in_spec(field_error.under("/limits"))),
            )?;
            in_range(at_most(bound.path, signed.get(bound.limit), number).map_err(in_decision))?;
        }
        supported(spec.errors().first().map_err(in_spec))?;
        in_range(
            one_of("/effects", signed.effects, &[declared.effects, "none"]).map_err(in_decision),
        )?;
    }
    Ok(())
}
