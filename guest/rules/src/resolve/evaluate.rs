//! Runs the resolver's rules for one request, in order.
//!
//! A rule runs whenever the objects that it reads were found, so a denial lists every independent blocker. The first
//! blocker gives the reason.

use bumpalo::Bump;

use super::findings::{About, Findings};
use super::finish::Granted;
use super::gather::{Gathered, TOOL_REFS, gather};
use super::turn::Original;
use super::view::View;
use crate::api::FindingCode::*;
use crate::api::{Answer, Dialect, Form, Kind, Operation, Request, Resolution, SecretPin};
use crate::decision::{self, MAX_ADMISSION_WINDOW};
use crate::field_error::{FieldError, absent, between, equal, matches, present};
use crate::objects::run::Class;
use crate::objects::{Key, check_name};
use crate::pattern::BLAKE3;

pub fn evaluate<'a>(
    mut view: View<'a>,
    request: &'a Request,
    original: Option<&Original<'a>>,
    dialect: Dialect,
    arena: &'a Bump,
) -> Answer {
    let mut findings = Findings::default();
    check_request(request, &mut findings);
    let gathered =
        gather(&mut view, request, dialect, &mut findings).filter(|_| view.needs.is_empty());
    let resolution = gathered
        .as_ref()
        .filter(|gathered| {
            request
                .first_read
                .as_ref()
                .is_none_or(|first| gathered.check_second_read(first, &mut findings))
        })
        .and_then(|gathered| gathered.judge(&mut view, request, original, arena, &mut findings));
    if !view.needs.is_empty() {
        return Answer::Needs(view.needs);
    }
    let consulted = || {
        let policies = gathered.iter().flat_map(|gathered| gathered.policies.policies());
        let keys = view.looked_for.iter().copied().chain(policies.map(|policy| policy.meta.key));
        // An overlong name is left out, because no object can have it and an answer must stay small.
        keys.filter(|key| check_name("", key.name).is_ok()).map(Key::to_api).collect()
    };
    match (findings.finish(consulted), resolution) {
        (Err(denial), _) => Answer::Refused(denial),
        (Ok(warnings), Some(resolution)) => Answer::Accepted(Resolution { warnings, ..resolution }),
        // A rule gives up only after it has added a blocker. If one ever did not, this traps, and a trap grants
        // nothing.
        (Ok(_), None) => unreachable!(),
    }
}

/// Applies the request rules. The request is not an object in a file, so its findings are placed at the run.
fn check_request(request: &Request, findings: &mut Findings) {
    let run = Key::new(Kind::AgentRun, &request.namespace, &request.run);
    findings.check(
        ClusterIdBlank,
        run,
        About::NOTHING,
        present("", !request.cluster_id.trim().is_empty()),
    );
    let window = between("", request.admission_window, 1..=MAX_ADMISSION_WINDOW);
    findings.check(AdmissionWindowInvalid, run, About::NOTHING, window);
}

impl<'a> Gathered<'a> {
    fn judge(
        &self,
        view: &mut View<'a>,
        request: &'a Request,
        original: Option<&Original<'a>>,
        arena: &'a Bump,
        findings: &mut Findings,
    ) -> Option<Resolution> {
        let uses_model = self.run.spec.class() != Class::Direct;
        self.check_run(findings);
        let runtime = self.check_runtime(findings);
        let tools = self.grant_tools(arena, findings);
        let origin = if uses_model { self.check_route(findings) } else { None };
        if !uses_model {
            self.check_no_brokers(findings);
        }
        self.check_digestible(findings);
        let incarnation = self.check_start(request, findings);
        let budget = self.budget(runtime, findings);
        let secret_uid = match original {
            Some(original) => {
                self.check_original(original, incarnation.as_deref(), request.now, findings)
            }
            None => self.pin_secret(view, findings),
        };
        if findings.is_blocked() {
            return None;
        }

        let granted =
            Granted { runtime: runtime?, tools, origin, incarnation, budget: budget?, secret_uid };
        self.warn_of_host(&granted, request, arena, findings);
        self.finish(&granted, request, original, arena, findings)
    }

    /// Applies the run rules, which cover the lifecycle, the features that only a pod has, and the task.
    fn check_run(&self, findings: &mut Findings) {
        let key = self.run.meta.key;
        let run = &self.run.spec;
        findings.check_all(LifecycleInvalid, key, About::NOTHING, "/spec", &run.lifecycle_errors());
        if let Some(agent) = self.agent {
            for (name, is_used) in agent.spec.pod_features {
                findings.check(
                    FeatureUnsupported,
                    agent.meta.key,
                    About::NOTHING,
                    absent(format_args!("/spec/{name}"), is_used),
                );
            }
        }
        findings.check_all(FeatureUnsupported, key, About::NOTHING, "/spec", &run.pod_features);
        if run.task.as_str().is_none_or(|task| task.trim().is_empty()) {
            findings.add(
                TaskMissing,
                key,
                About::NOTHING,
                FieldError::unshown("/spec/task", Form::Text),
            );
        }
        if let Some(turn) = self.turn.filter(|turn| turn.spec.message.trim().is_empty()) {
            findings.add(
                TaskMissing,
                turn.meta.key,
                About::NOTHING,
                FieldError::unshown("/spec/message", Form::Text),
            );
        }
    }

    /// Applies the `broker-needs-model` rule. The host's brokers are reached through the model's tool loop.
    fn check_no_brokers(&self, findings: &mut Findings) {
        for asked in &self.tools {
            let Some(tool) = asked.tool else { continue };
            let Some(broker) = tool.spec.declared.limits.broker() else { continue };
            let path = format_args!("/spec/limits/{broker}");
            let about = About::subject(&asked.reference).asked_at(tool.meta.key, &path);
            let field_error =
                FieldError::unshown(format_args!("{TOOL_REFS}/{}", asked.position), Form::Absent);
            findings.add(BrokerNeedsModel, self.run.meta.key, about, field_error);
        }
    }

    /// Applies the `spec-not-digestible` rule to every spec that is digested.
    fn check_digestible(&self, findings: &mut Findings) {
        for meta in self.digested_objects() {
            findings.check(
                SpecNotDigestible,
                meta.key,
                About::NOTHING,
                meta.canonical_spec().map(drop),
            );
        }
    }

    /// Applies the operation rules, which match the requested operation to the run. Returns an enduring run's
    /// incarnation.
    fn check_start(&self, request: &Request, findings: &mut Findings) -> Option<String> {
        let key = self.run.meta.key;
        let is = |operation: Operation| equal("", &request.operation, operation.name());
        let about = About::subject(&"operation");
        let is_enduring = self.run.spec.class() == Class::Enduring;
        if let Some(turn) = &request.turn {
            findings.check(EnduringStartInvalid, key, about, is(Operation::Turn));
            findings.check(
                EnduringStartInvalid,
                key,
                About::subject(&"original decision"),
                present("", turn.original.is_some()),
            );
        } else if is_enduring {
            findings.check(EnduringStartInvalid, key, about, is(Operation::Start));
        }
        if !is_enduring {
            findings.check(OperationInvalid, key, about, is(Operation::Start));
            return None;
        }
        let incarnation = match &request.incarnation {
            Some(given) => matches("", given, BLAKE3).map(|()| given.clone()),
            None => {
                decision::incarnation(&request.cluster_id, self.namespace?.uid, self.run.meta.uid)
            }
        };
        incarnation
            .map_err(|field_error| {
                findings.add(EnduringStartInvalid, key, About::subject(&"incarnation"), field_error)
            })
            .ok()
    }

    /// Applies the Secret rules, and returns the UID of the route's Secret if the route has one.
    fn pin_secret(&self, view: &mut View<'a>, findings: &mut Findings) -> Option<&'a str> {
        let connection = self.connection.filter(|connection| connection.spec.uses_secret())?;
        let key = connection.meta.key;
        let spec = &connection.spec;
        let secret =
            view.secret(Key::new(Kind::Secret, key.namespace, spec.secret_ref), || SecretPin {
                connection_name: key.name.into(),
                connection_uid: connection.meta.uid.into(),
                connection_spec_sha256: spec.spec_digest(),
                secret_key: spec.secret_key().into(),
            });
        if !view.needs.is_empty() && findings.is_blocked() {
            // A run that is refused anyway is not worth a call to the gateway.
            view.needs.clear();
            return None;
        }
        let about = About::subject(&spec.secret_ref);
        let Some(secret) = secret else {
            findings.add(
                SecretMissing,
                key,
                about,
                FieldError::unshown("/spec/secretRef", Form::Present),
            );
            return None;
        };
        let is_live = !secret.deleting && !secret.uid.is_empty();
        findings.check(SecretNotLive, key, about, present("/spec/secretRef", is_live));
        Some(&secret.uid)
    }
}
