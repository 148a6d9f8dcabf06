//! Maps each finding code to the contract's refusal reason.

use crate::api::{FindingCode, Reason};

/// Returns the reason with which a finding refuses a request, or `None` if the finding is only a warning.
pub fn reason(code: FindingCode) -> Option<Reason> {
    use FindingCode::*;
    Some(match code {
        NamespaceMissing | NamespaceNotLive | RunMissing | AgentMissing | RuntimeMissing
        | ProfileMissing | NoPolicySelects => Reason::PolicyWithdrawn,

        RunNotLive
        | AgentNotNamed
        | AgentNotLive
        | RuntimeNotNamed
        | RuntimeNotLive
        | RuntimeWithoutProfile
        | ProfileNotLive
        | ProfileRevisionMismatch
        | LegacyToolRefs
        | TooManyTools
        | SelectorInvalid
        | PolicyKeyUnknown
        | PolicyEntryRepeated
        | OriginPatternInvalid
        | ProfileInvalid
        | LifecycleNotInProfile
        | LifecycleNotInPolicy
        | ProfileNotInPolicy
        | ToolboxUnreadable
        | ToolBrokerMismatch
        | ToolEffectsForbidden
        | NoCommonHost
        | SpecNotDigestible
        | ChangedSinceStart
        | ChangedBetweenReads => Reason::PolicyContracted,

        NotACellnRun | LifecycleInvalid | FeatureUnsupported | TaskMissing | OperationInvalid => {
            Reason::LifecycleInvalid
        }

        ToolRefIncomplete | ToolRepeated | ToolboxMismatch => Reason::ToolOrderMismatch,

        ToolMissing | ToolNotLive | ToolRevisionMismatch | ToolInvalid | ToolNotInPolicy => {
            Reason::ToolUnknown
        }

        ConnectionMissing
        | ConnectionNotLive
        | RouteIncomplete
        | ConnectionInvalid
        | ConnectionDisabled
        | ModelNotInConnection
        | RouteOverridden
        | SecretNotGranted
        | EndpointInsecure
        | SecretNeedsHttps
        | RouteNotInPolicy
        | OriginDenied
        | OriginNotAllowed
        | ConnectionRevisionStale
        | BrokerNeedsModel
        | EntryUnusable
        | SecretMissing
        | SecretNotLive => Reason::RouteMismatch,

        ClusterIdBlank
        | AdmissionWindowInvalid
        | RuntimeLimitsInvalid
        | RuntimeLimitAboveProfile
        | TextTooLong
        | TextHoldsNul
        | ToolLimitsInvalid
        | CeilingTooLow
        | TimeoutInvalid
        | AboveCeiling
        | EnduringBudgetEmpty
        | TurnCapAboveRunCap
        | DecisionInvalid => Reason::LimitOutOfRange,

        TurnMissing | TurnNotLive | TurnOfAnotherRun | EnduringStartInvalid | OriginalInvalid => {
            Reason::ParentTurnMismatch
        }

        ParentExpired => Reason::WorkDeadlineExpired,

        PolicyBeingDeleted
        | HostNeedsOneTool
        | HostNeedsLargerTurnCap
        | HostRefusesTool
        | HostNeedsCommonHost
        | HostRefusesIncarnation
        | HostRefusesSpec
        | HostRefusesSize
        | ParameterNotAllowed => {
            return None;
        }
    })
}
