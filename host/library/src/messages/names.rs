//! The stable names that users script against.

use std::fmt;
use std::str::FromStr;

use crate::{
    Dialect, EntryKind, Escaped, FindingCode, Kind, Lifecycle, Limit, ObjectKey, Operation, Reason,
    Reference, RunClass,
};

impl Reason {
    /// Returns the contract's code, such as `AUTH_TIME_EXPIRED`.
    pub fn name(self) -> &'static str {
        match self {
            Self::CredSizeExceeded => "AUTH_CRED_SIZE_EXCEEDED",
            Self::CredMalformed => "AUTH_CRED_MALFORMED",
            Self::CredDuplicateJsonKey => "AUTH_CRED_DUPLICATE_JSON_KEY",
            Self::CredHeaderSize => "AUTH_CRED_HEADER_SIZE",
            Self::CredUnknownField => "AUTH_CRED_UNKNOWN_FIELD",
            Self::CredAlgUnsupported => "AUTH_CRED_ALG_UNSUPPORTED",
            Self::CredTypUnsupported => "AUTH_CRED_TYP_UNSUPPORTED",
            Self::CredKidUnknown => "AUTH_CRED_KID_UNKNOWN",
            Self::CredSigInvalid => "AUTH_CRED_SIG_INVALID",
            Self::CredKeyUnavailable => "AUTH_CRED_KEY_UNAVAILABLE",
            Self::VersionUnsupported => "AUTH_VERSION_UNSUPPORTED",
            Self::DecisionDigestMismatch => "AUTH_DECISION_DIGEST_MISMATCH",
            Self::IssMismatch => "AUTH_ISS_MISMATCH",
            Self::AudMismatch => "AUTH_AUD_MISMATCH",
            Self::OperationMismatch => "AUTH_OPERATION_MISMATCH",
            Self::SubjectMismatch => "AUTH_SUBJECT_MISMATCH",
            Self::TimeNotYetValid => "AUTH_TIME_NOT_YET_VALID",
            Self::TimeExpired => "AUTH_TIME_EXPIRED",
            Self::WindowInvalid => "AUTH_WINDOW_INVALID",
            Self::AdmissionWindowExpired => "AUTH_ADMISSION_WINDOW_EXPIRED",
            Self::WorkDeadlineExpired => "AUTH_WORK_DEADLINE_EXPIRED",
            Self::NamespaceUidMismatch => "AUTH_NAMESPACE_UID_MISMATCH",
            Self::RunUidMismatch => "AUTH_RUN_UID_MISMATCH",
            Self::ParentTurnMismatch => "AUTH_PARENT_TURN_MISMATCH",
            Self::RequestBindingMismatch => "AUTH_REQUEST_BINDING_MISMATCH",
            Self::RouteMismatch => "AUTH_ROUTE_MISMATCH",
            Self::StreamingUnsupported => "AUTH_STREAMING_UNSUPPORTED",
            Self::ProtocolUnsupported => "AUTH_PROTOCOL_UNSUPPORTED",
            Self::LifecycleInvalid => "AUTH_LIFECYCLE_INVALID",
            Self::LimitOutOfRange => "AUTH_LIMIT_OUT_OF_RANGE",
            Self::BudgetMismatch => "AUTH_BUDGET_MISMATCH",
            Self::BudgetExhausted => "AUTH_BUDGET_EXHAUSTED",
            Self::RequestIdConflict => "AUTH_REQUEST_ID_CONFLICT",
            Self::PolicyWithdrawn => "AUTH_POLICY_WITHDRAWN",
            Self::PolicyContracted => "AUTH_POLICY_CONTRACTED",
            Self::ToolOrderMismatch => "AUTH_TOOL_ORDER_MISMATCH",
            Self::ToolUnknown => "AUTH_TOOL_UNKNOWN",
            Self::ArtifactUntrusted => "AUTH_ARTIFACT_UNTRUSTED",
            Self::ModelRequestMalformed => "MODEL_REQUEST_MALFORMED",
            Self::ModelStreamingUnsupported => "MODEL_STREAMING_UNSUPPORTED",
            Self::ModelProtocolUnsupported => "MODEL_PROTOCOL_UNSUPPORTED",
            Self::ModelAuthForbidden => "MODEL_AUTH_FORBIDDEN",
            Self::ModelRouteChanged => "MODEL_ROUTE_CHANGED",
            Self::ModelCredentialSourceChanged => "MODEL_CREDENTIAL_SOURCE_CHANGED",
            Self::ModelDestinationForbidden => "MODEL_DESTINATION_FORBIDDEN",
        }
    }
}

impl FindingCode {
    /// Returns the stable name of the code, such as `tool-not-in-policy`.
    pub fn name(self) -> &'static str {
        match self {
            Self::ClusterIdBlank => "cluster-id-blank",
            Self::AdmissionWindowInvalid => "admission-window-invalid",
            Self::NamespaceMissing => "namespace-missing",
            Self::NamespaceNotLive => "namespace-not-live",
            Self::RunMissing => "run-missing",
            Self::RunNotLive => "run-not-live",
            Self::AgentNotNamed => "agent-not-named",
            Self::AgentMissing => "agent-missing",
            Self::AgentNotLive => "agent-not-live",
            Self::NotACellnRun => "not-a-celln-run",
            Self::RuntimeMissing => "runtime-missing",
            Self::RuntimeNotNamed => "runtime-not-named",
            Self::RuntimeNotLive => "runtime-not-live",
            Self::RuntimeWithoutProfile => "runtime-without-profile",
            Self::ProfileMissing => "profile-missing",
            Self::ProfileNotLive => "profile-not-live",
            Self::ProfileRevisionMismatch => "profile-revision-mismatch",
            Self::LegacyToolRefs => "legacy-tool-refs",
            Self::TooManyTools => "too-many-tools",
            Self::ToolRefIncomplete => "tool-ref-incomplete",
            Self::ToolRepeated => "tool-repeated",
            Self::ToolMissing => "tool-missing",
            Self::ToolNotLive => "tool-not-live",
            Self::ToolRevisionMismatch => "tool-revision-mismatch",
            Self::SelectorInvalid => "selector-invalid",
            Self::NoPolicySelects => "no-policy-selects",
            Self::PolicyKeyUnknown => "policy-key-unknown",
            Self::PolicyEntryRepeated => "policy-entry-repeated",
            Self::OriginPatternInvalid => "origin-pattern-invalid",
            Self::ConnectionMissing => "connection-missing",
            Self::ConnectionNotLive => "connection-not-live",
            Self::TurnMissing => "turn-missing",
            Self::TurnNotLive => "turn-not-live",
            Self::TurnOfAnotherRun => "turn-of-another-run",
            Self::LifecycleInvalid => "lifecycle-invalid",
            Self::FeatureUnsupported => "feature-unsupported",
            Self::TaskMissing => "task-missing",
            Self::ProfileInvalid => "profile-invalid",
            Self::LifecycleNotInProfile => "lifecycle-not-in-profile",
            Self::LifecycleNotInPolicy => "lifecycle-not-in-policy",
            Self::RuntimeLimitsInvalid => "runtime-limits-invalid",
            Self::RuntimeLimitAboveProfile => "runtime-limit-above-profile",
            Self::ProfileNotInPolicy => "profile-not-in-policy",
            Self::TextTooLong => "text-too-long",
            Self::TextHoldsNul => "text-holds-nul",
            Self::ToolboxUnreadable => "toolbox-unreadable",
            Self::ToolboxMismatch => "toolbox-mismatch",
            Self::ToolInvalid => "tool-invalid",
            Self::ToolNotInPolicy => "tool-not-in-policy",
            Self::ToolLimitsInvalid => "tool-limits-invalid",
            Self::ToolBrokerMismatch => "tool-broker-mismatch",
            Self::ToolEffectsForbidden => "tool-effects-forbidden",
            Self::NoCommonHost => "no-common-host",
            Self::RouteIncomplete => "route-incomplete",
            Self::ConnectionInvalid => "connection-invalid",
            Self::ConnectionDisabled => "connection-disabled",
            Self::ModelNotInConnection => "model-not-in-connection",
            Self::RouteOverridden => "route-overridden",
            Self::SecretNotGranted => "secret-not-granted",
            Self::EndpointInsecure => "endpoint-insecure",
            Self::SecretNeedsHttps => "secret-needs-https",
            Self::RouteNotInPolicy => "route-not-in-policy",
            Self::OriginDenied => "origin-denied",
            Self::OriginNotAllowed => "origin-not-allowed",
            Self::ConnectionRevisionStale => "connection-revision-stale",
            Self::BrokerNeedsModel => "broker-needs-model",
            Self::SpecNotDigestible => "spec-not-digestible",
            Self::EnduringStartInvalid => "enduring-start-invalid",
            Self::OperationInvalid => "operation-invalid",
            Self::CeilingTooLow => "ceiling-too-low",
            Self::TimeoutInvalid => "timeout-invalid",
            Self::AboveCeiling => "above-ceiling",
            Self::EnduringBudgetEmpty => "enduring-budget-empty",
            Self::TurnCapAboveRunCap => "turn-cap-above-run-cap",
            Self::OriginalInvalid => "original-invalid",
            Self::ParentExpired => "parent-expired",
            Self::ChangedSinceStart => "changed-since-start",
            Self::ChangedBetweenReads => "changed-between-reads",
            Self::SecretMissing => "secret-missing",
            Self::SecretNotLive => "secret-not-live",
            Self::DecisionInvalid => "decision-invalid",
            Self::EntryUnusable => "entry-unusable",
            Self::PolicyBeingDeleted => "policy-being-deleted",
            Self::HostNeedsOneTool => "host-needs-one-tool",
            Self::HostNeedsLargerTurnCap => "host-needs-larger-turn-cap",
            Self::HostRefusesTool => "host-refuses-tool",
            Self::HostNeedsCommonHost => "host-needs-common-host",
            Self::HostRefusesIncarnation => "host-refuses-incarnation",
            Self::HostRefusesSpec => "host-refuses-spec",
            Self::HostRefusesSize => "host-refuses-size",
            Self::ParameterNotAllowed => "parameter-not-allowed",
        }
    }
}

impl Operation {
    /// Every operation that a credential can allow.
    pub const ALL: [Self; 5] =
        [Self::Start, Self::Turn, Self::Read, Self::Cleanup, Self::ModelInvoke];

    /// Returns the operation's name on the wire, such as `execution.start`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Start => "execution.start",
            Self::Turn => "execution.turn",
            Self::Read => "execution.read",
            Self::Cleanup => "execution.cleanup",
            Self::ModelInvoke => "model.invoke",
        }
    }

    /// Returns the audience of a credential for this operation, which names the service that receives it.
    pub fn audience(self) -> &'static str {
        match self {
            Self::ModelInvoke => "sympozium-model-gateway",
            Self::Start | Self::Turn | Self::Read | Self::Cleanup => "celln-execution",
        }
    }
}

impl FromStr for Operation {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let known = || format!("an operation is one of {}", Self::ALL.map(Self::name).join(", "));
        Self::ALL.into_iter().find(|operation| operation.name() == name).ok_or_else(known)
    }
}

impl Dialect {
    /// Every dialect that the component knows.
    pub const ALL: [Self; 2] = [Self::ContractV1, Self::Sympozium012];

    /// Returns the dialect's name, as `--dialect` and the setting `dialect` take it.
    pub fn name(self) -> &'static str {
        match self {
            Self::ContractV1 => "contract-v1",
            Self::Sympozium012 => "sympozium-0.12",
        }
    }
}

impl FromStr for Dialect {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let known = || format!("a dialect is {}", Self::ALL.map(Self::name).join(" or "));
        Self::ALL.into_iter().find(|dialect| dialect.name() == name).ok_or_else(known)
    }
}

impl Lifecycle {
    /// Returns the lifecycle's name in a decision, such as `one-shot`.
    pub fn name(self) -> &'static str {
        match self {
            Self::OneShot => "one-shot",
            Self::EnduringInitial => "enduring-initial",
            Self::EnduringTurn => "enduring-turn",
        }
    }
}

impl Kind {
    /// Every kind of Kubernetes object that the resolver reads.
    pub const ALL: [Self; 10] = [
        Self::Namespace,
        Self::AgentRun,
        Self::Agent,
        Self::AgentRuntime,
        Self::CellnRuntimeProfile,
        Self::ClusterCellnTool,
        Self::CellnExecutionPolicy,
        Self::ModelConnection,
        Self::AgentRunTurn,
        Self::Secret,
    ];

    /// Returns the name that a manifest has in `kind`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Namespace => "Namespace",
            Self::AgentRun => "AgentRun",
            Self::Agent => "Agent",
            Self::AgentRuntime => "AgentRuntime",
            Self::CellnRuntimeProfile => "CellnRuntimeProfile",
            Self::ClusterCellnTool => "ClusterCellnTool",
            Self::CellnExecutionPolicy => "CellnExecutionPolicy",
            Self::ModelConnection => "ModelConnection",
            Self::AgentRunTurn => "AgentRunTurn",
            Self::Secret => "Secret",
        }
    }

    /// Returns the kind with exactly this name, if the resolver reads such a kind.
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| kind.name() == name)
    }

    /// Returns the lower-case plural that the API server's paths use, such as `agentruns`.
    pub fn plural(self) -> String {
        format!("{}s", self.name().to_lowercase().replace("policy", "policie"))
    }

    /// Returns the word that messages use for this kind, such as `policy`.
    pub fn noun(self) -> &'static str {
        match self {
            Self::CellnExecutionPolicy => "policy",
            Self::CellnRuntimeProfile => "profile",
            Self::ClusterCellnTool => "tool",
            other => other.name(),
        }
    }

    /// Returns the `apiVersion` that objects of this kind have.
    pub fn api_version(self) -> &'static str {
        if matches!(self, Self::Namespace | Self::Secret) { "v1" } else { "sympozium.ai/v1alpha1" }
    }

    /// Returns whether objects of this kind live in a namespace.
    pub fn is_namespaced(self) -> bool {
        matches!(
            self,
            Self::AgentRun
                | Self::Agent
                | Self::AgentRuntime
                | Self::ModelConnection
                | Self::AgentRunTurn
                | Self::Secret
        )
    }
}

impl RunClass {
    /// Returns the name that a policy uses for this class in `lifecycles`.
    pub fn name(self) -> &'static str {
        match self {
            Self::DirectOneShot => "direct-one-shot",
            Self::HarnessOneShot => "harness-one-shot",
            Self::Enduring => "enduring",
        }
    }
}

impl EntryKind {
    /// Returns the word that messages use for this kind of policy entry, such as `tool`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Lifecycle => "lifecycle",
            Self::Profile => "profile",
            Self::Tool => "tool",
            Self::Route => "route",
        }
    }
}

impl Limit {
    /// Returns the name of this limit's field in the `limits` of a tool or a runtime, or in a policy's `ceilings`.
    pub fn name(self) -> &'static str {
        match self {
            Self::RuntimeTimeout | Self::ToolTimeout => "timeoutMillis",
            Self::RuntimeMemory | Self::ToolMemory => "memoryBytes",
            Self::RuntimeTaskBytes => "taskBytes",
            Self::RuntimeOutputBytes | Self::ToolOutputBytes => "outputBytes",
            Self::ToolArgumentBytes => "argumentBytes",
            Self::ArtifactOperations => "artifacts.maxOperations",
            Self::ArtifactFiles => "artifacts.maxFiles",
            Self::ArtifactFileBytes => "artifacts.maxFileBytes",
            Self::ArtifactTotalBytes => "artifacts.maxTotalBytes",
            Self::HttpsHosts => "https.allowHosts",
            Self::HttpsRequests => "https.maxRequests",
            Self::HttpsResponseBytes => "https.maxResponseBytes",
            Self::HttpsTimeout => "https.timeoutMillis",
            Self::RunRequests => "maxModelRequests",
            Self::RunOutputTokens => "maxOutputTokens",
            Self::TurnRequests => "turnModelRequests",
            Self::TurnOutputTokens => "turnOutputTokens",
            Self::MaxTurns => "maxTurns",
            Self::ParentDeadline => "maxParentLeaseSeconds",
            Self::TurnDeadline => "maxTurnSeconds",
        }
    }
}

/// Writes `name@revision`. The text is not escaped.
impl fmt::Display for Reference {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}@{}", self.name, self.revision)
    }
}

macro_rules! display_name {
    ($($type:ty),*) => {
        $(impl fmt::Display for $type {
            fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
                out.pad(self.name())
            }
        })*
    };
}

display_name!(Dialect, Reason, FindingCode, Operation, Lifecycle, Kind, RunClass, EntryKind, Limit);

/// Writes the object as a message names it, such as ``policy `baseline` ``. The names are escaped.
impl fmt::Display for ObjectKey {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let noun = self.kind.noun();
        let slash = if self.namespace.is_empty() { "" } else { "/" };
        write!(out, "{noun} `{}{slash}{}`", Escaped(&self.namespace), Escaped(&self.name))
    }
}
