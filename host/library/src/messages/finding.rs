//! Explains a finding: what was asked, what is allowed, and the edit that would fix it.

use super::{field_name, quoted};
use crate::{Escaped, Expectation, Finding, FindingCode, Form, Kind};

/// A finding, explained for a person. Any text that comes from the objects is escaped.
#[derive(Clone, Debug)]
pub struct Explanation {
    /// The sentence that says what is wrong.
    pub message: String,
    /// A few words to show beside the field at the finding's `at`.
    pub label: String,
    /// A few words to show beside the field at the finding's `related`.
    pub related_label: &'static str,
    /// The edit that would fix the finding.
    pub help: String,
}

impl Finding {
    /// Explains what is wrong and how to fix it. The wording may change between releases, but the code does not.
    pub fn explain(&self) -> Explanation {
        let explanation = self.explain_code();
        let Some(dialect) = self.allowed_in else { return explanation };
        let advice =
            format!("choose the dialect `{dialect}`, with `--dialect` or the setting `dialect`");
        let help = match self.code {
            FindingCode::RouteNotInPolicy => format!(
                "under the contract, a policy with no `routes` allows no model. If your Sympozium has dropped that field, {advice}"
            ),
            FindingCode::HostRefusesTool => {
                format!("the contract allows only GET. To allow POST, {advice}")
            }
            _ => format!("{}; or {advice}, where an HTTPS port is allowed", explanation.help),
        };
        explanation.help(help)
    }

    fn explain_code(&self) -> Explanation {
        use FindingCode::*;
        let Self { expected, .. } = self;
        let object = &self.at.object;
        let field = format!("`{}`", field_name(&self.at.path));
        let other_field = self
            .related
            .as_ref()
            .map(|place| format!("`{}`", field_name(&place.path)))
            .unwrap_or_default();
        let subject = quoted(&self.subject);
        let raw = Escaped(self.found.as_deref().unwrap_or_default()).to_string();
        let found = quoted(self.found.as_deref().unwrap_or_default());
        let broken = || self.broken_field();
        let say = |message: String, label: &str, help: &str| Explanation {
            message,
            label: label.into(),
            related_label: "asked for here",
            help: help.into(),
        };
        let missing = |kind: &str, scope: &str| {
            say(
                format!("{kind} {subject} is missing"),
                "named here",
                &format!("add {kind} {subject}{scope}, or correct this name"),
            )
        };
        let local = format!(" in namespace {}", quoted(&object.namespace));
        let allows = format!("allows {}", expected.listing());

        match self.code {
            ClusterIdBlank => say("the cluster ID is blank".into(), "", "give the cluster's ID"),
            AdmissionWindowInvalid => say(expected.unmet("the admission window", Some(&raw)), "", "use 60 seconds or fewer"),
            NamespaceMissing => missing("Namespace", "")
                .help(format!("add Namespace {subject} with its labels: they decide which policies apply, so none are assumed")),
            RunMissing => missing("AgentRun", &local),
            AgentMissing => missing("Agent", &local),
            RuntimeMissing => missing("AgentRuntime", &local),
            ProfileMissing => missing("CellnRuntimeProfile", ""),
            ToolMissing => missing("ClusterCellnTool", ""),
            ConnectionMissing => missing("ModelConnection", &local),
            TurnMissing => missing("AgentRunTurn", &local),
            TurnOfAnotherRun => broken().help("a turn names its run by both name and `uid`; a run that was created again has another `uid`"),
            OriginalInvalid => say(expected.unmet(&format!("the original decision's `{}`", field_name(&self.subject)), self.found.as_deref()), "", "give the decision that started this enduring run"),
            ParentExpired => say(format!("the lease of {object} has run out"), "counted from the run's start", "start a new run: a lease is never extended"),
            ChangedSinceStart => say(
                format!("the turn's {subject} is not what the run started with"),
                if object.kind == Kind::AgentRun { "" } else { "new or changed since the start" },
                "undo the change, or start a new run: any change ends a conversation, even one that allows more",
            ),
            ChangedBetweenReads => say(format!("{subject} changed while the run was being resolved"), "", "resolve it again"),
            SecretMissing => missing("Secret", &local),
            NamespaceNotLive | RunNotLive | AgentNotLive | RuntimeNotLive | ProfileNotLive | ToolNotLive | ConnectionNotLive | TurnNotLive => {
                if self.at.path.ends_with("deletionTimestamp") {
                    say(format!("{object} is being deleted"), "marked for deletion", "create it again once it has gone")
                } else {
                    broken().help("a live object has a `uid` and a `generation`, which the API server sets")
                }
            }
            SecretNotLive => say(format!("Secret {subject} is being deleted or has no `uid`"), "named here", "create the Secret again"),
            AgentNotNamed => broken().help("set `agentRef` to an Agent in the run's namespace"),
            NotACellnRun => broken().help("a Celln run has `backend: celln` and a `cellnSelection`, and no `celln` block; an Agent's defaults count only once they are copied into the run"),
            RuntimeNotNamed => say(format!("neither {object} nor its Agent names an AgentRuntime"), "no `runtimeRef`", "set `cellnSelection.runtimeRef` here, or `runtimeRef` in the Agent"),
            RuntimeWithoutProfile => broken().help("point `cellnProfileRef` at a CellnRuntimeProfile, and remove the legacy `celln` block"),
            ProfileRevisionMismatch | ToolRevisionMismatch => say(
                format!("{object} asks for revision {found} of {subject}, but the published revision is {expected}"),
                "asked for here",
                &format!("change this `revision` to {expected}"),
            )
            .related("published here"),
            LegacyToolRefs => say(format!("{object} selects legacy namespaced tools"), "must be empty", "write `toolRefs: []`, and list ClusterCellnTools under `clusterToolRefs`"),
            TooManyTools => broken().help("select fewer tools"),
            ToolRefIncomplete => broken().help("give each tool a `name` and a `revision`"),
            ToolRepeated => say(format!("{object} lists tool {subject} twice"), "listed again here", "remove this item"),
            SelectorInvalid => broken().help("correct this selector: until then every run in the cluster is refused. `{}` selects every namespace; `In` and `NotIn` need `values`, and the other operators take none"),
            NoPolicySelects => say(
                format!("no policy selects namespace {subject}, whose labels are {raw}"),
                "no `namespaceSelector` matches these",
                "give the namespace the labels that a policy selects, or add a policy for it",
            ),
            PolicyKeyUnknown => say(format!("{object} has the unknown key {field}"), "unknown key", "correct its spelling or indentation, or remove it: it could be a restriction that would be lost"),
            PolicyEntryRepeated => say(format!("{object} has two entries for {subject}"), "listed again here", "keep one entry for each name"),
            OriginPatternInvalid | ProfileInvalid | RuntimeLimitsInvalid | ToolInvalid | ToolLimitsInvalid | ConnectionInvalid | TimeoutInvalid | ToolboxUnreadable | CeilingTooLow => broken(),
            LifecycleInvalid if self.at.path.ends_with("requireToolCall") => broken().help("remove `requireToolCall`: no decision can carry it"),
            LifecycleInvalid if self.at.path == "/spec/enduring" => broken().help("write `executionLifecycle: enduring` and the `enduring` block together, or neither"),
            LifecycleInvalid => broken(),
            FeatureUnsupported => broken().help(format!("remove {field}: only a pod can honour it, and a Celln run has none")),
            TaskMissing => broken().help("write it as text"),
            LifecycleNotInPolicy | ProfileNotInPolicy if self.found.is_none() => {
                say(format!("{object} lists nothing in {field}, so it refuses every run that it selects"), "nothing is allowed", &format!("list at least one under {field}"))
            }
            EntryUnusable => {
                let explanation = broken();
                Explanation { message: format!("no run can use {subject}: {}", explanation.message), ..explanation }
            }
            LifecycleNotInProfile | LifecycleNotInPolicy => {
                say(format!("{object} does not allow the lifecycle {found}"), &allows, &format!("add {found} to {field} of {object}"))
                    .related("this decides the run's lifecycle")
            }
            RuntimeLimitAboveProfile => say(
                format!("{object} sets {field} to {raw}, but the profile allows {expected}"),
                "above the profile's",
                &format!("lower it to {expected}"),
            )
            .related("the profile's limit"),
            ProfileNotInPolicy | ToolNotInPolicy => {
                let noun = if self.code == ToolNotInPolicy { "tool" } else { "profile" };
                let (name, revision) = self.subject.split_once('@').unwrap_or_default();
                let name = Escaped(name);
                let revision = Escaped(revision);
                let prefix = format!("{name}@");
                let has_other_revision = matches!(expected, Expectation::OneOf(listed) if listed.iter().any(|entry| entry.starts_with(&prefix)));
                let help = if has_other_revision {
                    format!("change the `revision` of `{name}` in {field} of {object} to `{revision}`")
                } else {
                    format!("add `- ref: {{name: {name}, revision: \"{revision}\"}}` to {field} of {object}")
                };
                say(format!("{object} does not allow {noun} {subject}"), &allows, &help)
            }
            TextTooLong if self.related.is_none() => broken().help("shorten it"),
            TextTooLong => say(
                format!("the {} has {raw} bytes, but {object} allows {expected}", self.subject),
                "the limit",
                &format!("shorten the {}, or raise {field} to {raw}", self.subject),
            )
            .related("the text"),
            TextHoldsNul => broken().help("remove the NUL character"),
            ToolboxMismatch => broken()
                .help(format!("list exactly the tools of toolbox {subject}, in its order"))
                .related("the toolbox's tools"),
            ToolBrokerMismatch => broken()
                .help(format!("give the entry the same `artifacts` or `https` block, with the same `operation`, as tool {subject}; or drop its `limits`"))
                .related("the tool's own limits"),
            ToolEffectsForbidden => say(
                format!("tool {subject} has external side effects, which {object} does not allow it"),
                &allows,
                &format!("set {field} to {found}, or drop the tool from the run"),
            )
            .related("the tool's own limits"),
            NoCommonHost => say(
                format!("no host is left for tool {subject}: {object} allows {raw}, and the lists before it leave {}", expected.listing()),
                "shares no host",
                &format!("add {expected} to {field} of {object}"),
            )
            .related("narrowed here"),
            RouteIncomplete => broken().help("a run with a model needs `model.connectionRef` and one named `model.model`; a provider's name alone is no route"),
            ConnectionDisabled => say(format!("{object} is disabled"), "disabled here", "remove `disabled`, or use another connection"),
            ModelNotInConnection => say(format!("{object} does not offer model {found}"), &format!("offers {}", expected.listing()), &format!("add {found} to {field} of {object}, or ask for one of its models")),
            RouteOverridden => broken().help(format!("remove {field}: ModelConnection {subject} alone decides the route")),
            SecretNotGranted => say(
                format!("{object} is not granted Secret {found}"),
                &format!("grants {} for this provider", expected.listing()),
                &format!("add `- secret: {raw}` to {field} of {object}, or set its `spec.execution.modelConnectionRef` to {subject}"),
            ),
            EndpointInsecure if self.subject.starts_with("https") => say(
                format!("{object} has the origin {subject}, and an explicit port needs `allowInsecure`"),
                "`allowInsecure` is not set",
                "leave the port out, or set `allowInsecure: true` in the connection",
            ),
            EndpointInsecure => say(
                format!("{object} has the origin {subject}, and plain HTTP needs `allowInsecure`"),
                "`allowInsecure` is not set",
                "use HTTPS, or set `allowInsecure: true` in the connection",
            ),
            SecretNeedsHttps => say(format!("{object} would send a key over plain HTTP to {subject}"), "the key", "use an HTTPS endpoint, or remove `secretRef`"),
            RouteNotInPolicy => {
                let (what, help) = match self.at.path.rsplit('/').next().unwrap_or_default() {
                    "routes" => ("provider", format!("add a route for provider {found} and model {subject} to {object}")),
                    "models" => ("model", format!("add {found} to {field} of {object}")),
                    "endpointOrigins" => ("origin", format!("add {found} to {field} of {object}")),
                    member => (member, format!("set {field} of {object} to {found}, or add a route that has it")),
                };
                say(format!("{object} has no route with {what} {found}"), &allows, &help)
            }
            OriginDenied => say(format!("{object} denies the origin {subject}"), "denied here", "use another endpoint, or remove this pattern"),
            OriginNotAllowed => say(format!("{object} does not allow the origin {subject}"), &allows, &format!("add the origin's host to {field} of {object}")),
            ConnectionRevisionStale => broken().help(format!("ModelConnection {subject} has changed: create the run again, or update or remove `connectionRevision`")),
            BrokerNeedsModel => say(format!("tool {subject} uses the host's broker, which a run without a model cannot reach"), "asked for here", "give the run a model, or drop this tool")
                .related("needs the broker"),
            SpecNotDigestible => broken().help("write it as a whole number or in quotes: the spec is digested as canonical JSON, which has no fractions"),
            EnduringStartInvalid | OperationInvalid => say(expected.unmet(&format!("the {}", self.subject), self.found.as_deref()), "", "correct the request"),
            AboveCeiling => say(
                format!("the run asks for {raw} in {other_field}, but {object} allows {expected}"),
                "the ceiling",
                &format!("ask for {expected}, or raise {field} of {object} to {raw}; a request is never trimmed to fit"),
            ),
            EnduringBudgetEmpty => broken().help("ask for at least 1: an enduring run must be able to call its model"),
            TurnCapAboveRunCap => say(
                format!("one turn is sized at {raw}, but {field} of {object} allows the whole run {expected}"),
                "the run's cap",
                &format!("raise {field} to {raw}, or lower the connection's `maxOutputTokens`"),
            )
            .related("this sizes a turn"),
            DecisionInvalid => say(
                expected.unmet(&format!("the decision's `{}`", field_name(&self.subject)), self.found.as_deref()),
                "",
                "bring the value that it comes from into range: no verifier would accept this decision",
            ),
            PolicyBeingDeleted => say(format!("{object} is being deleted, so it restricts nothing"), "marked for deletion", "if its limits should hold, create it again"),
            HostNeedsOneTool => say(format!("Celln will refuse this run: without a model it needs exactly one tool, and it has {raw}"), "must have one item", "select one tool, or give the run a model"),
            HostNeedsLargerTurnCap => say(
                format!("Celln will refuse this run: a turn may use {raw} output tokens, and it needs {expected} ({} tokens a request)", self.subject),
                "this sizes a turn",
                &format!("raise {field} of {object}, or have fewer turns or a lower `maxOutputTokens` in the connection"),
            ),
            HostNeedsCommonHost => say(
                format!("Celln will refuse this run: tool {subject} may reach {raw}, and the tools before it with the same HTTP method leave {}", expected.listing()),
                "shares no host",
                "give these tools a host in common, or drop one of them: they share one allowance",
            ),
            HostRefusesIncarnation => say(
                format!("Celln will refuse this run: {}", expected.unmet("its incarnation", self.found.as_deref())),
                "",
                "leave the incarnation out, so that it is derived from the run",
            ),
            HostRefusesSpec => say(
                format!("Celln will refuse any run that uses {object}: {}", expected.unmet(&field, None)),
                "cannot be stored",
                "a spec is stored with the run, so it may not nest deeply or have a key named `token`, `bearer`, `password`, `apiKey`, `secretValue` or `credentialFile`",
            ),
            HostRefusesSize => say(
                format!("Celln will refuse this run: {}", expected.unmet("its prepared operation", self.found.as_deref())),
                "the largest spec in it",
                "shorten the specs of the run's profile, AgentRuntime and tools",
            ),
            ParameterNotAllowed => say(
                format!("the gateway will refuse every call on {object}: {}", expected.unmet(&field, None)),
                "not known to be harmless",
                "remove it, or have the gateway's operator list its top-level name for this origin under `allowedParameters`",
            ),
            HostRefusesTool => {
                let explanation = broken();
                Explanation { message: format!("Celln will refuse tool {subject}: {}", explanation.message), ..explanation }
            }
        }
    }

    /// Explains a finding in general terms, from only the field, its value and what was expected.
    fn broken_field(&self) -> Explanation {
        let field = format!("`{}`", field_name(&self.at.path));
        let expected = &self.expected;
        let help = match expected {
            Expectation::Form(Form::Present) => format!("set {field}"),
            Expectation::Form(Form::Absent | Form::Distinct) => format!("remove {field}"),
            Expectation::Between(_) => format!("set {field} to a number from {expected}"),
            _ => format!("set {field} to {expected}"),
        };
        let label = match expected {
            Expectation::Form(Form::Present) => format!("{field} is missing"),
            _ => format!("must be {expected}"),
        };
        let message =
            expected.unmet(&format!("{field} of {}", self.at.object), self.found.as_deref());
        Explanation { message, label, related_label: "asked for here", help }
    }
}

impl Explanation {
    fn help(self, help: impl Into<String>) -> Self {
        Self { help: help.into(), ..self }
    }

    fn related(self, related_label: &'static str) -> Self {
        Self { related_label, ..self }
    }
}
