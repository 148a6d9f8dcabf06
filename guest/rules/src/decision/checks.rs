//! Runs the decision checks from `decision-version` to `decision-connection`, in the contract's order.

use super::{API_VERSION, Decision, MAX_ADMISSION_WINDOW, Route, SKEW, Tool};
use crate::api::{Check, Failure, Lifecycle, Operation, Protocol, Reason};
use crate::field_error::{
    Checked, Verdict, absent, at_least, at_most, between, equal, equal_or_null, flag, matches,
    one_of, other_than, present,
};
use crate::limits::{Block, ToolLimits, check_workspace};
use crate::pattern::SHA256;

/// A decision that has passed every check. Its fields are private, so only [`Decision::check`] can make one, and
/// nothing can change one afterwards.
pub struct ValidDecision<'a> {
    members: Decision<'a>,
    operation: Operation,
    lifecycle: Lifecycle,
}

impl<'a> ValidDecision<'a> {
    pub fn members(&self) -> &Decision<'a> {
        &self.members
    }

    /// Returns the members without the proof that they were checked, for a caller that builds another decision from
    /// them.
    pub fn into_members(self) -> Decision<'a> {
        self.members
    }

    pub fn operation(&self) -> Operation {
        self.operation
    }

    pub fn lifecycle(&self) -> Lifecycle {
        self.lifecycle
    }
}

impl<'a> Decision<'a> {
    pub fn check(self) -> Result<ValidDecision<'a>, Failure> {
        use Reason::*;
        let route = &self.route;
        let has_model = route.has_model();

        equal("/apiVersion", self.api_version, API_VERSION)
            .or_refuse(Check::DecisionVersion, VersionUnsupported)?;
        present("/clusterId", !self.cluster_id.is_empty())
            .or_refuse(Check::DecisionCluster, LifecycleInvalid)?;
        self.check_windows().or_refuse(Check::DecisionWindow, WindowInvalid)?;
        self.check_caps().or_refuse(Check::DecisionCaps, BudgetMismatch)?;
        self.check_turns().or_refuse(Check::DecisionTurns, LifecycleInvalid)?;
        self.check_deadline().or_refuse(Check::DecisionDeadline, LifecycleInvalid)?;
        self.check_each_tool(|tool| check_tool_limits(&tool.limits))
            .or_refuse(Check::DecisionToolLimits, LimitOutOfRange)?;
        if has_model {
            flag("/route/streaming", route.streaming, false)
                .or_refuse(Check::DecisionStreaming, StreamingUnsupported)?;
            Protocol::named("/route/protocol", route.protocol)
                .map(drop)
                .or_refuse(Check::DecisionProtocol, ProtocolUnsupported)?;
            route.check_auth().or_refuse(Check::DecisionAuth, RouteMismatch)?;
        } else {
            route.check_model_free().or_refuse(Check::DecisionModelFree, RouteMismatch)?;
        }
        let (operation, lifecycle) =
            self.check_schema().or_refuse(Check::DecisionSchema, CredMalformed)?;
        self.check_parent(operation, lifecycle)
            .or_refuse(Check::DecisionParent, LifecycleInvalid)?;
        if has_model {
            route.check_connection().or_refuse(Check::DecisionConnection, RouteMismatch)?;
        }
        Ok(ValidDecision { members: self, operation, lifecycle })
    }

    pub(super) fn check_each_tool(&self, check: fn(&Tool<'_>) -> Checked) -> Checked {
        self.tools.iter().enumerate().try_for_each(|(index, tool)| {
            check(tool).map_err(|field_error| field_error.under(format_args!("/tools/{index}")))
        })
    }

    fn check_windows(&self) -> Checked {
        let issued = self.windows.issued_at;
        let deadline = self.windows.admission_deadline;
        let latest = issued.saturating_add(MAX_ADMISSION_WINDOW);
        between("/windows/admissionDeadline", deadline, issued..=latest)?;
        between(
            "/windows/notBefore",
            self.windows.not_before,
            issued.saturating_sub(SKEW)..=deadline,
        )
    }

    fn check_caps(&self) -> Checked {
        let turn = self.budget.turn_cap;
        let run = self.budget.run_cap;
        at_most("/budget/turnCap/requests", turn.requests, run.requests)?;
        at_most("/budget/turnCap/outputTokens", turn.output_tokens, run.output_tokens)
    }

    fn check_turns(&self) -> Checked {
        let budget = &self.budget;
        if self.lifecycle == Lifecycle::OneShot.name() {
            between("/budget/maxTurns", budget.max_turns, 1..=1)?;
            between("/budget/parentDeadlineUnix", budget.parent_deadline, 0..=0)
        } else {
            at_least("/budget/maxTurns", budget.max_turns, 1)?;
            at_least("/budget/parentDeadlineUnix", budget.parent_deadline, budget.turn_deadline)
        }
    }

    fn check_deadline(&self) -> Checked {
        if !Operation::of_decision(self.operation).is_ok_and(Operation::admits) {
            return Ok(());
        }
        let earliest = self.windows.issued_at.saturating_add(1);
        at_least("/budget/turnDeadlineUnix", self.budget.turn_deadline, earliest)
    }

    fn check_parent(&self, operation: Operation, lifecycle: Lifecycle) -> Checked {
        let turn_id = self.parent.and_then(|parent| parent.turn_id);
        let barred = match lifecycle {
            Lifecycle::OneShot => {
                absent("/parent", self.parent.is_some()).map(|()| Operation::Turn)
            }
            Lifecycle::EnduringInitial => present("/parent", self.parent.is_some())
                .and_then(|()| equal_or_null("/parent/turnId", turn_id, None))
                .map(|()| Operation::Turn),
            Lifecycle::EnduringTurn => {
                present("/parent/turnId", turn_id.is_some()).map(|()| Operation::Start)
            }
        }?;
        other_than("/operation", operation.name(), barred.name())
    }
}

/// Runs the `decision-tool-limits` check. The maxima of the broker blocks are left to `decision-schema`, which refuses
/// with another reason.
fn check_tool_limits(limits: &ToolLimits<'_>) -> Checked {
    (limits.bounded())
        .try_for_each(|(bound, number)| match bound.block {
            Block::Own => bound.check(number),
            Block::Artifacts | Block::Https => at_least(bound.path, number, 1),
        })
        .and_then(|()| check_workspace(limits.workspace))
        .and_then(|()| limits.check_effects())
        .and_then(|()| {
            present("/https/allowHosts", limits.hosts.is_none_or(|hosts| !hosts.is_empty()))
        })
        .map_err(|field_error| field_error.under("/limits"))
}

impl Route<'_> {
    fn check_model_free(&self) -> Checked {
        equal("/route/auth", self.auth, "none")?;
        absent("/route/credentialSource", self.credential_source.is_some())?;
        equal_or_null("/route/modelConnectionUid", self.connection_uid, None)
    }

    fn check_auth(&self) -> Checked {
        one_of("/route/auth", self.auth, &["secret", "none"])?;
        let check = if self.auth == "secret" { present } else { absent };
        check("/route/credentialSource", self.credential_source.is_some())
    }

    fn check_connection(&self) -> Checked {
        present("/route/modelConnectionUid", self.connection_uid.is_some())?;
        matches("/route/modelConnectionSpecSha256", self.connection_spec_sha256, SHA256)?;
        present("/route/model", !self.model.is_empty())?;
        present("/route/endpointOrigin", !self.endpoint_origin.is_empty())
    }
}
