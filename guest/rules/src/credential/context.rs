//! Runs the second half of verification, from `audience` to the replay check. These checks decide whether an authentic
//! credential is valid for this receiver at this time.

use super::MAX_ACCESS_LIFETIME;
use super::authentic::Authentic;
use crate::api::{
    Binding, Check, Context, ExpectedRun, Failure, Form, Operation, Parent, Permit, Reason, Route,
};
use crate::decision::SKEW;
use crate::field_error::{
    Checked, FieldError, Verdict, absent, at_least, at_most, equal, equal_or_null, flag, present,
};

impl Authentic {
    pub fn permit(&self, context: &Context) -> Result<Permit, Failure> {
        use Reason::*;
        let claims = self.claims();
        let decision = self.decision();
        let now = context.now;
        let expected = match &context.binding {
            Binding::Expected(run) => Some(run),
            Binding::AsSigned => None,
        };
        let compare = |check: &dyn Fn(&ExpectedRun) -> Checked| expected.map_or(Ok(()), check);

        self.check_audience(context).or_refuse(Check::Audience, AudMismatch)?;
        let operation = equal("/operation", &claims.operation, &context.expected_operation)
            .and_then(|()| decision.allowed_operation(&claims.operation))
            .or_refuse(Check::Operation, OperationMismatch)?;
        let is_model_call = operation == Operation::ModelInvoke;
        equal("/budgetId", &claims.budget_id, &decision.budget.budget_id)
            .and_then(|()| compare(&|run| equal("/budgetId", &claims.budget_id, &run.budget_id)))
            .or_refuse(Check::Budget, BudgetMismatch)?;
        self.check_subject().or_refuse(Check::Subject, SubjectMismatch)?;

        self.check_started(now).or_refuse(Check::NotBefore, TimeNotYetValid)?;
        if is_model_call {
            at_most("/now", now, decision.budget.turn_deadline + SKEW)
                .or_refuse(Check::WorkDeadline, WorkDeadlineExpired)?;
        }
        at_most("/now", now, claims.expires_at + SKEW - 1).or_refuse(Check::Expiry, TimeExpired)?;
        at_least("/iat", claims.issued_at, decision.windows.issued_at - SKEW)
            .or_refuse(Check::IssueTime, WindowInvalid)?;

        equal("/clusterId", &decision.cluster_id, &context.cluster_id)
            .or_refuse(Check::Cluster, SubjectMismatch)?;
        compare(&|run| self.check_namespace(run))
            .or_refuse(Check::Namespace, NamespaceUidMismatch)?;
        compare(&|run| self.check_run(run)).or_refuse(Check::Run, RunUidMismatch)?;
        compare(&|run| same_parent(decision.parent.as_ref(), run.parent.as_ref()))
            .or_refuse(Check::Parent, ParentTurnMismatch)?;

        if operation.admits() {
            at_most("/now", now, decision.windows.admission_deadline + SKEW)
                .or_refuse(Check::AdmissionWindow, AdmissionWindowExpired)?;
        }
        at_most("/exp", claims.expires_at, self.latest_expiry(operation))
            .or_refuse(Check::Lifetime, WindowInvalid)?;
        if operation.admits() {
            compare(&|run| equal("/requestDigest", &decision.request_digest, &run.request_digest))
                .or_refuse(Check::Request, RequestBindingMismatch)?;
        }
        if is_model_call {
            compare(&|run| same_route(&decision.route, run.route.as_ref()))
                .or_refuse(Check::Route, RouteMismatch)?;
        }
        if operation.admits() && context.admitted_before {
            return Err(Failure::Recovered);
        }
        Ok(Permit {
            decision: decision.clone(),
            operation,
            kid: self.kid().into(),
            jti: claims.jti.clone(),
            expires_at: claims.expires_at,
        })
    }

    fn check_audience(&self, context: &Context) -> Checked {
        equal("/aud", &self.claims().audience, &context.expected_audience)?;
        let operation = Operation::of_endpoint(&context.expected_operation)?;
        equal("/aud", &self.claims().audience, operation.audience())
    }

    fn check_subject(&self) -> Checked {
        let subject = &self.claims().subject;
        let parent = self.decision().parent.as_ref();
        equal("/subject/runUid", &subject.run_uid, &self.decision().run.uid)?;
        let incarnation = parent.map(|parent| parent.incarnation.as_str());
        equal_or_null(
            "/subject/parentIncarnation",
            subject.parent_incarnation.as_deref(),
            incarnation,
        )?;
        let turn_id = parent.and_then(|parent| parent.turn_id.as_deref());
        equal_or_null("/subject/turnId", subject.turn_id.as_deref(), turn_id)
    }

    fn check_started(&self, now: i64) -> Checked {
        let latest = now.saturating_add(SKEW);
        at_most("/nbf", self.claims().not_before, latest)?;
        at_most("/iat", self.claims().issued_at, latest)?;
        at_most("/windows/notBefore", self.decision().windows.not_before, latest)
    }

    fn check_namespace(&self, expected: &ExpectedRun) -> Checked {
        let run = &self.decision().run;
        equal("/run/namespace", &run.namespace, &expected.namespace)?;
        equal("/run/namespaceUid", &run.namespace_uid, &expected.namespace_uid)
    }

    fn check_run(&self, expected: &ExpectedRun) -> Checked {
        let run = &self.decision().run;
        equal("/run/uid", &run.uid, &expected.run_uid)?;
        equal("/run/specSha256", &run.spec_sha256, &expected.run_spec_sha256)
    }

    fn latest_expiry(&self, operation: Operation) -> i64 {
        match operation {
            Operation::Start | Operation::Turn => self.decision().windows.admission_deadline + SKEW,
            Operation::ModelInvoke => self.decision().budget.turn_deadline + SKEW,
            Operation::Read | Operation::Cleanup => self.claims().issued_at + MAX_ACCESS_LIFETIME,
        }
    }
}

fn same_parent(signed: Option<&Parent>, expected: Option<&Parent>) -> Checked {
    let Some((signed, expected)) = both("/parent", signed, expected)? else { return Ok(()) };
    equal("/parent/incarnation", &signed.incarnation, &expected.incarnation)?;
    equal_or_null("/parent/turnId", signed.turn_id.as_deref(), expected.turn_id.as_deref())
}

fn same_route(signed: &Route, live: Option<&Route>) -> Checked {
    let live = live.ok_or_else(|| FieldError::unshown("/route", Form::Absent))?;
    equal_or_null(
        "/route/modelConnectionUid",
        signed.model_connection_uid.as_deref(),
        live.model_connection_uid.as_deref(),
    )?;
    equal(
        "/route/modelConnectionSpecSha256",
        &signed.model_connection_spec_sha256,
        &live.model_connection_spec_sha256,
    )?;
    equal("/route/provider", &signed.provider, &live.provider)?;
    equal("/route/protocol", &signed.protocol, &live.protocol)?;
    equal("/route/model", &signed.model, &live.model)?;
    equal("/route/endpointOrigin", &signed.endpoint_origin, &live.endpoint_origin)?;
    equal("/route/auth", &signed.auth, &live.auth)?;
    flag("/route/streaming", signed.streaming, live.streaming)?;
    let (signed, live) = (signed.credential_source.as_ref(), live.credential_source.as_ref());
    let Some((signed, live)) = both("/route/credentialSource", signed, live)? else {
        return Ok(());
    };
    equal("/route/credentialSource/kind", &signed.kind, &live.kind)?;
    equal("/route/credentialSource/secretUid", &signed.secret_uid, &live.secret_uid)?;
    equal("/route/credentialSource/secretName", &signed.secret_name, &live.secret_name)?;
    equal("/route/credentialSource/secretKey", &signed.secret_key, &live.secret_key)
}

/// Returns both values if both are present, and `None` if neither is. It is an error if only one is present.
fn both<T>(
    path: &str,
    signed: Option<T>,
    expected: Option<T>,
) -> Result<Option<(T, T)>, FieldError> {
    let check = if expected.is_some() { present } else { absent };
    check(path, signed.is_some())?;
    Ok(signed.zip(expected))
}
