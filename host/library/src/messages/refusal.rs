//! Explains a refusal, a denial and a caller's mistake, each in one sentence.

use super::field_name;
use crate::{Check, Denial, Escaped, Mistake, Refusal};

impl Refusal {
    /// Says which check failed, with the value that was found and the one that was expected. The text holds no secret
    /// and is safe to log.
    pub fn message(&self) -> String {
        let (summary, document) = describe(self.check);
        if self.check == Check::KeyPins {
            return format!("{summary}: its Secret lacks {}", self.expected.listing());
        }
        let field = match self.path.as_str() {
            "" if self.check == Check::Framing => "its list of segments".into(),
            "" => format!("the {document}"),
            path if self.check == Check::Parameters => {
                format!("the {document} `{}`", field_name(path))
            }
            "/now" => "the time".into(),
            "/windows/notBefore" => "the decision's `windows.notBefore`".into(),
            path => format!("the {document}'s `{}`", field_name(path)),
        };
        format!("{summary}: {}", self.expected.unmet(&field, self.found.as_deref()))
    }
}

impl Denial {
    /// Describes the first finding, which decided the denial's reason, and says how many more there are.
    pub fn message(&self) -> String {
        let Some(finding) = self.findings.first() else { return String::new() };
        let allowed =
            finding.allowed_in.map(|dialect| format!("; the dialect `{dialect}` allows this"));
        let first = finding.explain().message + &allowed.unwrap_or_default();
        match self.findings.len() {
            1 => first,
            count => format!("{first} (and {} more)", count - 1),
        }
    }
}

impl Mistake {
    /// Says which argument or field is wrong, and what it must be.
    pub fn message(&self) -> String {
        let index = self.index.map(|index| format!("[{index}]")).unwrap_or_default();
        self.message_about(&format!("`{}{index}`", Escaped(&self.argument)))
    }

    /// Returns [`Self::message`], with `item` as the name of the argument or list item that is wrong. `item` is not
    /// escaped.
    pub fn message_about(&self, item: &str) -> String {
        let field = match self.path.as_str() {
            "" => item.into(),
            path => format!("`{}` of {item}", field_name(path)),
        };
        self.expected.unmet(&field, self.found.as_deref())
    }
}

/// Returns a summary of a failed check, and the name of the document that the check's paths point into.
fn describe(check: Check) -> (&'static str, &'static str) {
    use Check::*;
    match check {
        CredentialSize => ("wrong size", "credential"),
        DecisionSize => ("wrong size", "decision"),
        Framing => ("not a compact JWS", "credential"),
        HeaderJson | HeaderShape => ("malformed header", "header"),
        ClaimsJson | ClaimsShape => ("malformed claims", "claim set"),
        HeaderSize => ("wrong size", "header"),
        Algorithm => ("unsupported algorithm", "header"),
        TokenType => ("not a Celln credential", "header"),
        KeyId => ("signed by a key that is not trusted", "header"),
        Signature => ("bad signature", "credential"),
        DecisionJson | DecisionShape | DecisionSchema => ("malformed decision", "decision"),
        DecisionVersion => ("unsupported version", "decision"),
        DecisionCluster => ("no cluster", "decision"),
        DecisionWindow => ("invalid admission window", "decision"),
        DecisionCaps => ("the turn cap is above the run cap", "decision"),
        DecisionTurns => ("the budget does not suit the lifecycle", "decision"),
        DecisionDeadline => ("no time to work", "decision"),
        DecisionToolLimits => ("a tool limit is out of range", "decision"),
        DecisionModelFree => ("a route without a provider must be empty", "decision"),
        DecisionStreaming => ("streaming is not supported", "decision"),
        DecisionProtocol => ("unsupported protocol", "decision"),
        DecisionAuth => ("the route's `auth` and credential source disagree", "decision"),
        DecisionParent => ("the parent or operation does not suit the lifecycle", "decision"),
        DecisionConnection => ("incomplete model route", "decision"),
        ClaimsVersion => ("unsupported version", "credential"),
        DecisionDigest => ("signed for another decision", "credential"),
        Issuer => ("from another issuer", "credential"),
        Audience => ("for another audience", "credential"),
        Operation => ("for another operation", "credential"),
        Budget => ("for another budget", "credential"),
        Subject => ("the credential and the decision name different work", "credential"),
        NotBefore => ("not valid yet", "credential"),
        WorkDeadline => ("past the work deadline", "credential"),
        Expiry => ("expired", "credential"),
        IssueTime => ("issued before its decision", "credential"),
        Cluster => ("for another cluster", "decision"),
        Namespace => ("for another namespace", "decision"),
        Run => ("for another run", "decision"),
        Parent => ("for another parent or turn", "decision"),
        AdmissionWindow => ("past the admission window", "decision"),
        Lifetime => ("the expiry is outside what the operation allows", "credential"),
        Request => ("for another request", "decision"),
        Route => ("the live route is not the signed one", "decision"),
        KeySet => ("unusable keys", "key set"),
        Json => ("not strict JSON", "document"),
        LivePolicy => ("the policies were withdrawn or changed", "decision"),
        LiveToolOrder => ("the live tools are not the signed ones in order", "decision"),
        LiveTool => ("a tool was replaced", "decision"),
        LiveLimits => ("the live limits are narrower", "decision"),
        RequestId => ("the request ID was used for other content", "request"),
        LiveNamespace => ("the namespace is not the signed one", "Namespace"),
        LiveConnection => ("the connection has changed", "ModelConnection"),
        LiveSecret => ("the key's source has changed", "Secret"),
        KeyPins => ("the key is not pinned to its origin and its owner", "Secret"),
        KeyOwner => ("the key belongs to another agent", "Agent"),
        FollowUp => ("the turn departs from its run's start", "decision"),
        BodySize => ("too large", "request"),
        BodyShape => ("malformed", "request"),
        Parameters => (
            "the operator has not listed it under `allowedParameters`",
            "ModelConnection's parameter",
        ),
        QuotaBound => ("a quota caps what this call has no bound for", "call"),
        Quota => ("a quota has no room for the call", "call"),
        BodyAuthority => ("more than the route allows", "request"),
        Destination => ("the provider's address is not allowed", "destination"),
        Revalidation => ("the run no longer resolves to its saved decision", "decision"),
        PreparedSize => ("too large", "body"),
        PreparedShape => ("malformed", "body"),
        PreparedForm => ("not an operation that admission takes", "body"),
        PreparedBinding => ("the material is not what the decision signs", "body"),
        SameRun => ("it would alter the run", "request"),
        Incarnation => ("the parent is not this run's", "body"),
        StartDeadline => ("the work deadline has been reached", "body"),
        HostCeiling => ("this host does not run it", "body"),
        Dialect => ("only the dialect `sympozium-0.12` allows it", "body"),
        Closure => ("this host does not trust the closure", "operation"),
        Allowance => ("the budget is spent", "new total"),
    }
}
