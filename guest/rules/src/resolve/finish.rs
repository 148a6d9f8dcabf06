//! Writes the decision for a request that nothing blocks, and applies the `decision-invalid` rule to it.

use bumpalo::Bump;

use super::budget::Budget;
use super::findings::{About, Findings};
use super::gather::Gathered;
use super::layers::EffectiveLimits;
use super::source::FieldLocation;
use super::tools::GrantedTool;
use super::turn::Original;
use crate::api::{
    self, FindingCode, Lifecycle, Limit, LimitSource, ObjectRead, Request, Resolution,
};
use crate::decision::{self, CredentialSource, Decision, Parent, Route, execution_request};
use crate::digest;
use crate::field_error::FieldError;
use crate::json::{Value, object};
use crate::limits::RUNTIME_BOUNDS;
use crate::objects::Meta;
use crate::objects::origin::Origin;

/// The values that the rules worked out for a request, from which its decision is written.
pub struct Granted<'a> {
    pub runtime: EffectiveLimits<'a>,
    pub tools: Vec<GrantedTool<'a>>,
    pub origin: Option<Origin>,
    pub incarnation: Option<String>,
    pub budget: Budget<'a>,
    pub secret_uid: Option<&'a str>,
}

impl<'a> Gathered<'a> {
    pub fn finish(
        &self,
        granted: &Granted<'a>,
        request: &'a Request,
        original: Option<&Original<'a>>,
        arena: &'a Bump,
        findings: &mut Findings,
    ) -> Option<Resolution> {
        let mut decision = self.decision(granted, request, arena)?;
        let read_set = self.read_set()?;
        if let Some(original) = original {
            original.bound(&mut decision.budget);
            self.check_unchanged(original, decision.to_json(arena), &read_set, findings)
                .then_some(())?;
        }
        let json = decision.to_json(arena);
        let text = json.canonical();
        let (decision, canonical) = match (decision.check().map_err(FieldError::of), text) {
            (Ok(decision), Ok(text)) => (decision, text),
            (Err(field_error), _) | (_, Err(field_error)) => {
                return self.refuse_decision(field_error, granted, findings);
            }
        };
        let operation = || self.operation(granted, decision.members(), json, &read_set, arena);
        self.warn_of_size(granted, &canonical, operation, findings);
        let operation = request.with_operation.then(operation).flatten();
        let [timeout_millis, memory_bytes, task_bytes, output_bytes] =
            granted.runtime.map(|limit| limit.value);
        let tools = decision.members().tools.iter().map(|tool| api::Tool {
            name: tool.name.into(),
            revision: tool.revision.into(),
            hash: tool.hash.into(),
            limits: tool.limits.to_api(),
        });
        Some(Resolution {
            decision: decision.summary(digest::sha256(&canonical)),
            canonical,
            tools: tools.collect(),
            runtime_limits: api::RuntimeLimits {
                timeout_millis,
                memory_bytes,
                task_bytes,
                output_bytes,
                workspace: "none".into(),
            },
            sources: granted.sources(&read_set),
            read_set,
            operation,
            warnings: Vec::new(),
        })
    }

    fn refuse_decision(
        &self,
        field_error: FieldError,
        granted: &Granted<'a>,
        findings: &mut Findings,
    ) -> Option<Resolution> {
        let limit = match field_error.path.as_str() {
            "/budget/runCap/requests" => Some(Limit::RunRequests),
            "/budget/runCap/outputTokens" => Some(Limit::RunOutputTokens),
            _ => None,
        };
        let source = granted.budget.sources().into_iter().find(|(other, _)| Some(*other) == limit);
        let location =
            source.map_or(FieldLocation::new(self.run.meta.key, ""), |(_, location)| location);
        let at_source = FieldError { path: location.to_string(), ..field_error };
        findings.add(
            FindingCode::DecisionInvalid,
            location.object,
            About::subject(&field_error.path),
            at_source,
        );
        None
    }

    fn decision(
        &self,
        granted: &Granted<'a>,
        request: &'a Request,
        arena: &'a Bump,
    ) -> Option<Decision<'a>> {
        let keep = |text: &str| &*arena.alloc_str(text);
        let digest_of = |value: Value<'_>| keep(&digest::sha256(&value.compact()));
        let run = &self.run.meta;
        let namespace = self.namespace?;
        let wrapper = &self.wrapper?.meta;
        let profile = self.profile?;
        let parent = granted.incarnation.as_deref().map(|incarnation| Parent {
            incarnation: keep(incarnation),
            turn_id: self.turn.map(|turn| turn.meta.uid),
        });
        let budget_id = digest_of(object!(arena, {
            "clusterId": request.cluster_id.as_str(),
            "namespaceUid": namespace.uid,
            "runUid": run.uid,
        }));
        let execution = execution_request(&request.operation, run.uid, parent, self.payload()?);
        let tools = granted.tools.iter().map(|granted| decision::Tool {
            name: granted.tool.meta.key.name,
            revision: granted.tool.spec.artifact.revision,
            hash: granted.tool.spec.artifact.executable,
            limits: granted.limits,
        });
        Some(Decision {
            api_version: decision::API_VERSION,
            kind: decision::KIND,
            cluster_id: &request.cluster_id,
            run: decision::Run {
                namespace: run.key.namespace,
                namespace_uid: namespace.uid,
                name: run.key.name,
                uid: run.uid,
                spec_sha256: run.spec_digest().ok()?,
            },
            subject: subject(run)?,
            agent: subject(&self.agent?.meta)?,
            operation: &request.operation,
            lifecycle: match parent {
                None => Lifecycle::OneShot,
                Some(Parent { turn_id: None, .. }) => Lifecycle::EnduringInitial,
                Some(_) => Lifecycle::EnduringTurn,
            }
            .name(),
            parent,
            runtime: decision::Runtime {
                name: wrapper.key.name,
                uid: wrapper.uid,
                revision: profile.spec.artifact.revision,
                spec_sha256: keep(&decision::runtime_digest(
                    wrapper.raw_spec,
                    profile.meta.key.name,
                    profile.meta.uid,
                    profile.meta.spec_digest().ok()?,
                )),
            },
            policy: decision::PolicySet {
                profile: keep(&self.policies.name()),
                revision: "set-v1",
                digest: keep(&self.policies.digest(arena).ok()?),
            },
            tools: tools.collect(),
            route: self.route(granted, arena)?,
            budget: granted.budget.to_decision(budget_id, request.now),
            windows: api::Windows {
                issued_at: request.now,
                not_before: request.now,
                admission_deadline: request.now.saturating_add(request.admission_window),
            },
            request_digest: keep(&digest::sha256(&execution)),
        })
    }

    /// Returns the turn's message if this is a turn, and otherwise the run's task.
    pub fn payload(&self) -> Option<&'a str> {
        self.turn.map(|turn| turn.spec.message).or(self.run.spec.task.as_str())
    }

    fn route(&self, granted: &Granted<'a>, arena: &'a Bump) -> Option<Route<'a>> {
        let Some(connection) = self.connection else { return Some(Route::MODEL_FREE) };
        let spec = &connection.spec;
        Some(Route {
            connection_uid: Some(connection.meta.uid),
            connection_spec_sha256: arena.alloc_str(&spec.spec_digest()),
            provider: spec.provider,
            protocol: spec.protocol,
            model: self.run.spec.model.name,
            endpoint_origin: arena.alloc_str(&granted.origin.as_ref()?.text),
            auth: spec.auth(),
            streaming: false,
            credential_source: granted.secret_uid.map(|secret_uid| CredentialSource {
                kind: "Secret",
                secret_uid,
                secret_name: spec.secret_ref,
                secret_key: spec.secret_key(),
            }),
        })
    }
}

impl Granted<'_> {
    fn sources(&self, read_set: &[ObjectRead]) -> Vec<LimitSource> {
        let runtime = RUNTIME_BOUNDS
            .iter()
            .zip(self.runtime)
            .map(|(bound, limit)| (bound.limit, limit.location));
        let own = runtime.chain(self.budget.sources()).map(|source| (None, source));
        let tools = (0..).zip(&self.tools).flat_map(|(index, tool)| {
            tool.sources().into_iter().map(move |source| (Some(index), source))
        });
        let source = |(tool, (limit, location)): (_, (_, FieldLocation<'_>))| {
            let is_location = |read: &ObjectRead| {
                read.object.kind == location.object.kind && read.object.name == location.object.name
            };
            let object = read_set.iter().position(is_location)?.try_into().ok()?;
            Some(LimitSource { limit, tool, object, path: location.to_string() })
        };
        own.chain(tools).filter_map(source).collect()
    }
}

fn subject<'a>(meta: &'a Meta<'a>) -> Option<decision::Subject<'a>> {
    Some(decision::Subject {
        kind: meta.key.kind.name(),
        namespace: meta.key.namespace,
        name: meta.key.name,
        uid: meta.uid,
        spec_sha256: meta.spec_digest().ok()?,
    })
}
