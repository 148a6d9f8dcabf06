//! Converts a decision from and to JSON.

use bumpalo::Bump;

use super::*;
use crate::json::{Fields, Value, object};

impl<'a> Decision<'a> {
    pub(super) fn read(fields: &mut Fields<'a, '_>) -> Self {
        Self {
            agent: fields.object("agent", Subject::read),
            api_version: fields.text("apiVersion"),
            budget: fields.object("budget", |budget| Budget {
                id: budget.text("budgetId"),
                max_turns: budget.integer("maxTurns"),
                parent_deadline: budget.integer("parentDeadlineUnix"),
                run_cap: budget.object("runCap", Cap::read),
                turn_cap: budget.object("turnCap", Cap::read),
                turn_deadline: budget.integer("turnDeadlineUnix"),
            }),
            cluster_id: fields.text("clusterId"),
            kind: fields.text("kind"),
            lifecycle: fields.text("lifecycle"),
            operation: fields.text("operation"),
            parent: fields.nullable_object("parent", |parent| Parent {
                incarnation: parent.text("incarnation"),
                turn_id: parent.nullable_text("turnId"),
            }),
            policy: fields.object("policy", |policy| PolicySet {
                digest: policy.text("digest"),
                profile: policy.text("profile"),
                revision: policy.text("revision"),
            }),
            request_digest: fields.text("requestDigest"),
            route: fields.object("route", Route::read),
            run: fields.object("run", |run| Run {
                name: run.text("name"),
                namespace: run.text("namespace"),
                namespace_uid: run.text("namespaceUid"),
                spec_sha256: run.text("specSha256"),
                uid: run.text("uid"),
            }),
            runtime: fields.object("runtime", |runtime| Runtime {
                name: runtime.text("name"),
                revision: runtime.text("revision"),
                spec_sha256: runtime.text("specSha256"),
                uid: runtime.text("uid"),
            }),
            subject: fields.object("subject", Subject::read),
            tools: fields.objects("tools", |tool| Tool {
                hash: tool.text("hash"),
                limits: tool.object("limits", ToolLimits::read),
                name: tool.text("name"),
                revision: tool.text("revision"),
            }),
            windows: fields.object("windows", |windows| api::Windows {
                admission_deadline: windows.integer("admissionDeadline"),
                issued_at: windows.integer("issuedAt"),
                not_before: windows.integer("notBefore"),
            }),
        }
    }

    pub fn to_json(&self, arena: &'a Bump) -> Value<'a> {
        let Self { budget, policy, run, runtime, windows, .. } = self;
        let tools = self.tools.iter().map(|tool| {
            object!(arena, {
                "hash": tool.hash,
                "limits": tool.limits.to_json(arena),
                "name": tool.name,
                "revision": tool.revision,
            })
        });
        object!(arena, {
            "agent": self.agent.to_json(arena),
            "apiVersion": self.api_version,
            "budget": object!(arena, {
                "budgetId": budget.id,
                "maxTurns": budget.max_turns,
                "parentDeadlineUnix": budget.parent_deadline,
                "runCap": budget.run_cap.to_json(arena),
                "turnCap": budget.turn_cap.to_json(arena),
                "turnDeadlineUnix": budget.turn_deadline,
            }),
            "clusterId": self.cluster_id,
            "kind": self.kind,
            "lifecycle": self.lifecycle,
            "operation": self.operation,
            "parent": self.parent.map(|parent| object!(arena, {
                "incarnation": parent.incarnation,
                "turnId": parent.turn_id,
            })),
            "policy": object!(arena, {
                "digest": policy.digest,
                "profile": policy.profile,
                "revision": policy.revision,
            }),
            "requestDigest": self.request_digest,
            "route": self.route.to_json(arena),
            "run": object!(arena, {
                "name": run.name,
                "namespace": run.namespace,
                "namespaceUid": run.namespace_uid,
                "specSha256": run.spec_sha256,
                "uid": run.uid,
            }),
            "runtime": object!(arena, {
                "name": runtime.name,
                "revision": runtime.revision,
                "specSha256": runtime.spec_sha256,
                "uid": runtime.uid,
            }),
            "subject": self.subject.to_json(arena),
            "tools": Value::array(arena, tools),
            "windows": object!(arena, {
                "admissionDeadline": windows.admission_deadline,
                "issuedAt": windows.issued_at,
                "notBefore": windows.not_before,
            }),
        })
    }
}

impl<'a> Subject<'a> {
    fn read(fields: &mut Fields<'a, '_>) -> Self {
        Self {
            kind: fields.text("kind"),
            name: fields.text("name"),
            namespace: fields.text("namespace"),
            spec_sha256: fields.text("specSha256"),
            uid: fields.text("uid"),
        }
    }

    fn to_json(&self, arena: &'a Bump) -> Value<'a> {
        object!(arena, {
            "kind": self.kind,
            "name": self.name,
            "namespace": self.namespace,
            "specSha256": self.spec_sha256,
            "uid": self.uid,
        })
    }
}

impl<'a> Route<'a> {
    fn read(fields: &mut Fields<'a, '_>) -> Self {
        Self {
            auth: fields.text("auth"),
            credential_source: fields.nullable_object("credentialSource", |source| {
                CredentialSource {
                    kind: source.text("kind"),
                    secret_key: source.text("secretKey"),
                    secret_name: source.text("secretName"),
                    secret_uid: source.text("secretUid"),
                }
            }),
            endpoint_origin: fields.text("endpointOrigin"),
            model: fields.text("model"),
            connection_spec_sha256: fields.text("modelConnectionSpecSha256"),
            connection_uid: fields.nullable_text("modelConnectionUid"),
            protocol: fields.text("protocol"),
            provider: fields.text("provider"),
            streaming: fields.flag("streaming"),
        }
    }

    fn to_json(&self, arena: &'a Bump) -> Value<'a> {
        object!(arena, {
            "auth": self.auth,
            "credentialSource": self.credential_source.as_ref().map(|source| object!(arena, {
                "kind": source.kind,
                "secretKey": source.secret_key,
                "secretName": source.secret_name,
                "secretUid": source.secret_uid,
            })),
            "endpointOrigin": self.endpoint_origin,
            "model": self.model,
            "modelConnectionSpecSha256": self.connection_spec_sha256,
            "modelConnectionUid": self.connection_uid,
            "protocol": self.protocol,
            "provider": self.provider,
            "streaming": Value::Bool(self.streaming),
        })
    }
}

impl Cap {
    fn read(fields: &mut Fields<'_, '_>) -> Self {
        Self { output_tokens: fields.integer("outputTokens"), requests: fields.integer("requests") }
    }

    fn to_json(self, arena: &Bump) -> Value<'_> {
        object!(arena, { "outputTokens": self.output_tokens, "requests": self.requests })
    }
}
