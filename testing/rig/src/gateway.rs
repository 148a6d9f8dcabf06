//! A running gateway, and its two clients.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use celln_authz::Operation;
use hyper::HeaderMap;
use rustix::process::{Pid, Resource, Rlimit, Signal, prlimit};
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use crate::{Grant, Process, TOKEN, tls};

pub struct Gateway {
    pub url: String,
    pub process: Process,
    pub client: reqwest::Client,
    log: NamedTempFile,
}

/// Status 0 means that none came.
#[derive(Debug, Default)]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub text: String,
}

impl Reply {
    pub fn json(&self) -> Value {
        self.text.parse().unwrap_or_default()
    }

    /// Such as `200` or `429 AUTH_BUDGET_EXHAUSTED`.
    pub fn verdict(&self) -> String {
        self.json()["reason"]
            .as_str()
            .map_or(self.status.to_string(), |reason| format!("{} {reason}", self.status))
    }

    #[track_caller]
    pub fn is(self, verdict: &str) -> Self {
        assert_eq!(self.verdict(), verdict, "{}", self.text);
        self
    }

    /// Every reply is also held to what upstream's clients demand.
    pub async fn of(request: reqwest::RequestBuilder) -> Self {
        let Ok(response) = request.send().await else { return Self::default() };
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        let Ok(text) = response.text().await else { return Self::default() };
        let reply = Self { status, headers, text };
        assert_eq!(reply.headers["cache-control"], "no-store");
        assert!(!reply.headers.contains_key("x-echo") && !reply.headers.contains_key("location"));
        if status >= 300 {
            assert_eq!(reply.headers["content-type"], "application/json");
            assert_eq!(
                reply.json().as_object().unwrap().keys().collect::<Vec<_>>(),
                ["error", "reason"]
            );
            assert!(status == 503 || reply.headers["x-should-retry"] == "false");
            assert!(!reply.text.contains("-marker"), "{}", reply.text);
        }
        reply
    }
}

impl Gateway {
    pub fn start(mut command: Command) -> Self {
        let log = NamedTempFile::new().unwrap();
        let mut process = Process::start(
            command.stdout(Stdio::piped()).stderr(log.reopen().unwrap()),
            Signal::KILL,
        );
        let line = BufReader::new(process.child.stdout.take().unwrap()).lines().next();
        let line: Value = line
            .unwrap_or_else(|| panic!("{}", fs::read_to_string(&log).unwrap()))
            .unwrap()
            .parse()
            .unwrap();
        Self {
            url: line["listening"].as_str().unwrap().into(),
            process,
            client: tls::client(),
            log,
        }
    }

    pub fn log(&self) -> String {
        fs::read_to_string(&self.log).unwrap()
    }

    pub fn log_lines(&self) -> Vec<Value> {
        self.log().lines().map(|line| line.parse().unwrap()).collect()
    }

    /// A line of `/proc/PID/status`, such as `VmRSS`, in KiB.
    pub fn memory(&self, name: &str) -> u64 {
        let status =
            fs::read_to_string(format!("/proc/{}/status", self.process.child.id())).unwrap();
        status.split(name).nth(1).unwrap().split_whitespace().nth(1).unwrap().parse().unwrap()
    }

    /// Past this size, writing to any file fails as on a full disk.
    pub fn limit_files(&self, bytes: Option<u64>) {
        prlimit(
            Some(Pid::from_child(&self.process.child)),
            Resource::Fsize,
            Rlimit { current: bytes, maximum: None },
        )
        .unwrap();
    }

    pub fn post(&self, path: &str, bearer: &str, body: impl ToString) -> reqwest::RequestBuilder {
        self.client.post(format!("{}{path}", self.url)).bearer_auth(bearer).body(body.to_string())
    }

    pub async fn get(&self, path: &str) -> Reply {
        Reply::of(self.client.get(format!("{}{path}", self.url))).await
    }

    pub async fn pin(&self, grant: &Grant, changes: Value) -> Reply {
        let mut body = json!({
            "namespace": "team",
            "connectionName": "connection",
            "modelConnectionSpecSha256": grant.decision["route"]["modelConnectionSpecSha256"],
            "credentialSecretName": "key",
            "credentialSecretKey": "OPENAI_API_KEY",
        });
        changes.as_object().unwrap().iter().for_each(|(name, value)| body[name] = value.clone());
        Reply::of(self.post("/internal/pin", TOKEN, body)).await
    }

    pub async fn control(&self, path: &str, permit: &str, body: Value) -> Reply {
        Reply::of(self.post(path, TOKEN, body).header("x-celln-execution-permit", permit)).await
    }

    pub async fn register(&self, grant: &Grant) -> Reply {
        self.control(
            "/internal/register",
            &grant.permit(),
            json!({"decision": grant.decision, "connectionName": "connection"}),
        )
        .await
    }

    pub async fn close(&self, grant: &Grant) -> Reply {
        let cleanup = grant.cleanup();
        self.control("/internal/close", &cleanup.permit(), json!({"decision": cleanup.decision}))
            .await
    }

    /// With a new credential. The future borrows nothing, so it can be spawned.
    pub fn invoke(
        &self,
        grant: &Grant,
        request_id: &str,
        request: Value,
    ) -> impl Future<Output = Reply> + use<> {
        Reply::of(self.post(
            "/v1/invoke",
            &grant.credential(Operation::ModelInvoke),
            grant.envelope(request_id, &request),
        ))
    }
}
