//! Spells operations and lifecycles as they appear on the wire.

use crate::api::{self, Lifecycle, Operation};
use crate::field_error::{FieldError, named};

impl Operation {
    const OF_DECISIONS: [Self; 4] = [Self::Start, Self::Turn, Self::Read, Self::Cleanup];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Start => "execution.start",
            Self::Turn => "execution.turn",
            Self::Read => "execution.read",
            Self::Cleanup => "execution.cleanup",
            Self::ModelInvoke => "model.invoke",
        }
    }

    pub(crate) fn audience(self) -> &'static str {
        match self {
            Self::ModelInvoke => "sympozium-model-gateway",
            Self::Start | Self::Turn | Self::Read | Self::Cleanup => "celln-execution",
        }
    }

    /// Returns whether this operation admits new work.
    pub(crate) fn admits(self) -> bool {
        matches!(self, Self::Start | Self::Turn)
    }

    pub(crate) fn of_decision(name: &str) -> Result<Self, FieldError> {
        named("/operation", name, &Self::OF_DECISIONS, Self::name)
    }

    pub(crate) fn of_endpoint(name: &str) -> Result<Self, FieldError> {
        let all = [Self::Start, Self::Turn, Self::Read, Self::Cleanup, Self::ModelInvoke];
        named("/operation", name, &all, Self::name)
    }
}

impl Lifecycle {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::OneShot => "one-shot",
            Self::EnduringInitial => "enduring-initial",
            Self::EnduringTurn => "enduring-turn",
        }
    }

    pub(crate) fn of_decision(name: &str) -> Result<Self, FieldError> {
        let all = [Self::OneShot, Self::EnduringInitial, Self::EnduringTurn];
        named("/lifecycle", name, &all, Self::name)
    }
}

impl api::Decision {
    /// Returns the operation with this name, if the decision allows a credential to have it.
    pub(crate) fn allowed_operation(&self, name: &str) -> Result<Operation, FieldError> {
        if self.operation.admits() && self.has_model {
            named("/operation", name, &[self.operation, Operation::ModelInvoke], Operation::name)
        } else {
            named("/operation", name, &[self.operation], Operation::name)
        }
    }
}
