use std::sync::LazyLock;

use celln_authz::{Component, Issue, Operation, Request, Saved, sha256};
use celln_authz_testing::{World, arguments, dialect, repository};
use ed25519_dalek::SigningKey;
use serde_json::{Value, json};

use crate::now;

pub static COMPONENT: LazyLock<Component> = LazyLock::new(|| {
    Component::builder().cache_dir(repository("target/tmp/celln-authz")).build().unwrap()
});

/// A decision, which a test may edit, and credentials for it.
#[derive(Clone)]
pub struct Grant {
    pub decision: Value,
    /// The operation that admission's prepare takes together with the decision.
    pub operation: Value,
    pub key: u8,
    pub saved: Option<Saved>,
}

impl Grant {
    pub fn resolve(world: &World) -> Self {
        Self::ask(world, |start| start)
    }

    /// Resolves a real follow-up turn to this start, with the material that admission checks.
    pub fn resolve_turn(&self, world: &World, name: &str) -> Self {
        Self::ask(&world.clone().with_turn(name, "message-marker"), |start| {
            start.turn(name, self.saved.clone())
        })
    }

    fn ask(world: &World, change: impl FnOnce(Request) -> Request) -> Self {
        let (cluster, start) = arguments!(celln_authz, world);
        let resolution = COMPONENT
            .with_dialect(dialect!(celln_authz, world))
            .resolve(&cluster, &change(Request { now: now(), with_operation: true, ..start }))
            .unwrap();
        let saved = Some(Saved::from(&resolution));
        Self {
            decision: resolution.canonical.parse().unwrap(),
            operation: resolution.operation.unwrap().parse().unwrap(),
            key: 1,
            saved,
        }
    }

    /// Takes the decision and the operation from the resolver's answer, and leaves its credentials out.
    pub fn of(answer: &Value) -> Self {
        Self {
            decision: answer["decision"].clone(),
            operation: answer["operation"].clone(),
            key: 1,
            saved: None,
        }
    }

    /// Sets the value at a path below the operation's `resolution.execution`.
    pub fn with_material(self, path: &str, value: impl Into<Value>) -> Self {
        Self {
            operation: World(self.operation).with(&format!("/resolution/execution{path}"), value).0,
            ..self
        }
    }

    pub fn prepare_body(&self) -> Value {
        json!({"decision": self.decision, "operation": World(self.operation.clone()).with("/resolution/decision", self.decision.clone()).0})
    }

    pub fn with(self, path: &str, value: impl Into<Value>) -> Self {
        Self { decision: World(self.decision).with(path, value).0, ..self }
    }

    /// Sets the run cap and the turn cap. Each is a number of requests and a number of output tokens.
    pub fn with_caps(self, run: [u64; 2], turn: [u64; 2]) -> Self {
        let cap =
            |[requests, tokens]: [u64; 2]| json!({"requests": requests, "outputTokens": tokens});
        self.with("/budget/runCap", cap(run)).with("/budget/turnCap", cap(turn))
    }

    pub fn enduring(self, max_turns: i64) -> Self {
        let incarnation =
            sha256(self.decision["run"]["uid"].to_string()).replace("sha256", "blake3");
        (self
            .with("/lifecycle", "enduring-initial")
            .with("/parent", json!({"incarnation": incarnation, "turnId": null})))
        .with("/budget/maxTurns", max_turns)
        .with("/budget/parentDeadlineUnix", now() + 7200)
    }

    pub fn turn(&self, id: &str) -> Self {
        self.clone()
            .with("/lifecycle", "enduring-turn")
            .with("/operation", "execution.turn")
            .with("/parent/turnId", id)
    }

    pub fn issued_at(self, time: i64) -> Self {
        self.with(
            "/windows",
            json!({"issuedAt": time, "notBefore": time, "admissionDeadline": time + 60}),
        )
    }

    pub fn cleanup(&self) -> Self {
        self.access("execution.cleanup")
    }

    pub fn access(&self, operation: &str) -> Self {
        self.clone().with("/operation", operation).issued_at(now())
    }

    /// Signs a new credential for the decision's own operation.
    pub fn permit(&self) -> String {
        self.credential(self.decision["operation"].as_str().unwrap().parse().unwrap())
    }

    pub fn credential(&self, operation: Operation) -> String {
        let issue = Issue::new(
            format!("k{}", self.key),
            operation,
            self.decision["windows"]["issuedAt"].as_i64().unwrap(),
        );
        COMPONENT
            .issue(self.decision.to_string(), issue, &SigningKey::from_bytes(&[self.key; 32]))
            .unwrap()
    }

    /// Returns the body of a call to `/v1/invoke`.
    pub fn envelope(&self, request_id: &str, request: &Value) -> String {
        json!({"decision": self.decision, "requestId": request_id, "request": request}).to_string()
    }
}
