//! The host's own judgement of a start or turn whose permits hold.

use bumpalo::Bump;

use super::brokers::{check_brokers, check_contracts, combine};
use super::ceilings::{Ceilings, in_range, supported};
use super::closure::{SignedDescriptors, Trust};
use super::material::{Body, EXECUTION, Material};
use crate::api::{self, Check, EffectiveLimits, Failure, Form, Host, Limit, Reason};
use crate::decision::{Decision, incarnation};
use crate::flaw::{Checked, Flaw, Verdict, at_most, between, bytes, equal, items, lists, one_of};
use crate::limits::{Block, RUNTIME_BOUNDS, check_workspace};
use crate::objects::catalogue::JSON_STDIO;
use crate::objects::run::Class;

pub fn check_start(
    text: &[u8],
    host: &Host,
    signed: &SignedDescriptors,
) -> Result<EffectiveLimits, Failure> {
    items("/ceilings", host.ceilings.len(), 0..=64)
        .and_then(|()| items("/contracts", host.contracts.len(), 0..=64))
        .or_blame("host")?;
    let (arena, ceilings) = (Bump::new(), Ceilings(&host.ceilings));
    let trust = Trust::parse(&host.closure_policy, signed, &arena)?;
    let body = Body::checked(text, &arena)?;
    let (decision, material) = (&body.decision.members, &body.material);

    check_incarnation(decision).or_refuse(Check::Incarnation, Reason::ParentTurnMismatch)?;
    at_most("/now", host.now, decision.budget.turn_deadline - 1)
        .or_refuse(Check::StartDeadline, Reason::WorkDeadlineExpired)?;
    check_runtime(decision, material, ceilings)?;
    check_tools(decision, material, ceilings)?;
    check_brokers(&body, ceilings)?;
    supported(check_contracts(decision, &host.contracts))?;
    if decision.route.provider == "none" {
        supported(equal(
            "/decision/lifecycle",
            decision.lifecycle,
            api::Lifecycle::OneShot.name(),
        ))?;
        supported(items("/decision/tools", decision.tools.len(), 1..=1))?;
    }
    trust
        .check(material, host.descriptor.as_deref(), &arena)
        .or_refuse(Check::Closure, Reason::ArtifactUntrusted)?;

    let (artifacts, https) =
        combine(decision, &arena).or_refuse(Check::HostCeiling, Reason::LimitOutOfRange)?;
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
            .min(host.now.saturating_add((timeout_millis + 999) / 1000)),
        artifacts,
        https,
    })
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
    let (profile, asked) = (&material.profile, &material.limits);
    let under = |base| move |flaw: Flaw| flaw.under(format_args!("{EXECUTION}/{base}"));
    for ((bound, declared), asked) in
        RUNTIME_BOUNDS.iter().zip(profile.limits.numbers).zip(asked.numbers)
    {
        in_range(ceilings.check_declared(bound, declared).map_err(under("profileSpec/limits")))?;
        in_range(between(bound.path, asked, 1..=declared).map_err(under("runtimeLimits")))?;
    }
    let class = if decision.parent.is_some() { Class::Enduring } else { Class::Harness };
    supported(
        profile
            .flaws()
            .first()
            .and_then(|()| lists("/lifecycles", profile.lifecycles, class.in_profile()))
            .map_err(under("profileSpec")),
    )?;
    supported(check_workspace(asked.workspace).map_err(under("runtimeLimits")))?;
    let [_, _, task_bytes, _] = asked.numbers;
    in_range(bytes("", material.payload.len(), 1..=task_bytes).map_err(under("payload")))?;
    in_range(if material.payload.contains('\0') {
        Err(under("payload")(Flaw::unshown("", Form::NoNul)))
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
        let (signed, declared) = (&signed.limits, &spec.declared.limits);
        let in_decision = |flaw: Flaw| flaw.under(format_args!("/decision/tools/{index}/limits"));
        let in_spec = |flaw: Flaw| flaw.under(format_args!("{EXECUTION}/tools/{index}/spec"));
        for (bound, number) in declared.bounded().filter(|(bound, _)| bound.block == Block::Own) {
            in_range(
                ceilings
                    .check_declared(bound, number)
                    .map_err(|flaw| in_spec(flaw.under("/limits"))),
            )?;
            in_range(at_most(bound.path, signed.get(bound.limit), number).map_err(in_decision))?;
        }
        supported(
            equal("/invocationABI", spec.abi, JSON_STDIO)
                .and_then(|()| spec.flaws().first())
                .map_err(in_spec),
        )?;
        in_range(
            one_of("/effects", signed.effects, &[declared.effects, "none"]).map_err(in_decision),
        )?;
    }
    Ok(())
}
