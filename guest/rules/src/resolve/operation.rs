//! Writes the prepared operation, which is the material that admission checks against the decision.

use bumpalo::Bump;

use super::finish::Granted;
use super::gather::Gathered;
use crate::admission::OPERATION_VERSION;
use crate::api::{Kind, ObjectRead};
use crate::decision::Decision;
use crate::json::{Value, object};
use crate::limits::RUNTIME_BOUNDS;

impl<'a> Gathered<'a> {
    pub fn operation(
        &self,
        granted: &Granted<'a>,
        decision: &Decision<'a>,
        json: Value<'a>,
        read_set: &[ObjectRead],
        arena: &'a Bump,
    ) -> Option<String> {
        let run = &decision.run;
        let profile = &self.profile?.meta;
        let turn = self.turn.map(|turn| &turn.meta);
        let limits = RUNTIME_BOUNDS
            .iter()
            .zip(granted.runtime)
            .map(|(bound, limit)| (bound.name, limit.value.into()));
        let tools = granted.tools.iter().map(|granted| &granted.tool.meta);
        let tools = tools.map(|tool| object!(arena, { "name": tool.key.name, "spec": tool.raw_spec, "uid": tool.uid }));
        let mut execution = object!(arena, {
            "credentialSourceRef": decision.route.credential_source.as_ref().map(|source| object!(arena, {
                "kind": source.kind,
                "secretKey": source.secret_key,
                "secretName": source.secret_name,
            })),
            "modelConnectionName": self.connection.map_or("", |connection| connection.meta.key.name),
            "payload": self.payload()?,
            "profileName": profile.key.name,
            "profileSpec": profile.raw_spec,
            "profileUid": profile.uid,
            "runtimeLimits": Value::object(arena, limits.chain([("workspace", "none".into())])),
            "source": object!(arena, {
                "clusterId": decision.cluster_id,
                "namespace": run.namespace,
                "namespaceUid": run.namespace_uid,
                "runName": run.name,
                "runSpecSha256": run.spec_sha256,
                "runUid": run.uid,
            }),
            "systemPrompt": self.run.spec.system_prompt,
            "tools": Value::array(arena, tools),
            "wrapperSpec": self.wrapper?.meta.raw_spec,
        });
        if let Some(connection) = self.connection {
            execution = execution.with(
                arena,
                "requestOutputTokens",
                connection.spec.request_tokens().into(),
            );
        }
        if let Some(turn) = turn {
            execution = execution.with(arena, "turnUid", turn.uid.into());
        }
        // The policies are left out. A thousand of them would not fit in a prepare body, and the decision has their
        // digest.
        let reads = read_set
            .iter()
            .filter(|read| read.object.kind != Kind::CellnExecutionPolicy)
            .map(|read| {
                object!(arena, {
                    "digest": &*read.digest,
                    "generation": read.generation,
                    "kind": read.object.kind.name(),
                    "name": &*read.object.name,
                    "namespace": &*read.object.namespace,
                    "uid": &*read.uid,
                })
            });
        let operation = object!(arena, {
            "apiVersion": OPERATION_VERSION,
            "resolution": object!(arena, { "decision": json, "execution": execution, "readSet": Value::array(arena, reads) }),
            "resolveRequest": object!(arena, { "namespace": run.namespace, "run": run.name, "turn": turn.map(|turn| turn.key.name) }),
        });
        Some(operation.compact())
    }
}
