//! Starts a service as a process, and checks its replies.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use hyper::HeaderMap;
use rustix::process::{Pid, Resource, Rlimit, Signal, prlimit};
use serde_json::Value;
use tempfile::NamedTempFile;

use crate::{Process, tls};

pub struct Service {
    pub url: String,
    pub process: Process,
    pub client: reqwest::Client,
    log: NamedTempFile,
}

/// A service's reply. A status of 0 means that no reply came.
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

    /// Returns the status with any phase and reason, such as `200`, `202 Running` or `429 AUTH_BUDGET_EXHAUSTED`.
    pub fn verdict(&self) -> String {
        let json = self.json();
        let words = ["phase", "reason"].into_iter().filter_map(|name| json[name].as_str());
        words.fold(self.status.to_string(), |verdict, word| format!("{verdict} {word}"))
    }

    #[track_caller]
    pub fn is(self, verdict: &str) -> Self {
        assert_eq!(self.verdict(), verdict, "{}", self.text);
        self
    }

    /// Sends a request, and asserts that the reply has the form that upstream's clients demand.
    pub async fn of(request: reqwest::RequestBuilder) -> Self {
        let Ok(response) = request.send().await else { return Self::default() };
        let status = response.status().as_u16();
        let headers = response.headers().clone();
        let Ok(text) = response.text().await else { return Self::default() };
        let reply = Self { status, headers, text };
        assert_eq!(reply.headers["cache-control"], "no-store");
        assert!(!reply.headers.contains_key("x-echo") && !reply.headers.contains_key("location"));
        if status >= 300 {
            assert_eq!(reply.headers["content-type"], "application/json");
            assert!(
                reply.has_only("error reason") && reply.json()["error"].is_string(),
                "{}",
                reply.text
            );
            assert!(status == 503 || reply.headers["x-should-retry"] == "false");
            assert!(!reply.text.contains("-marker"), "{}", reply.text);
        }
        if let Some(confirmed) = reply.json()["cleanupConfirmed"].as_bool() {
            let keys = "id owner phase cleanupConfirmed reason output receiptDigest parentIncarnation turnId parentId childId cellId execution substrate";
            assert!(
                reply.has_only(keys) && status == if confirmed { 200 } else { 202 },
                "{}",
                reply.text
            );
        }
        reply
    }

    fn has_only(&self, keys: &str) -> bool {
        self.json()
            .as_object()
            .unwrap()
            .iter()
            .all(|(key, value)| !value.is_null() && keys.split(' ').any(|known| known == key))
    }
}

impl Service {
    pub fn start(command: Command) -> Self {
        Self::start_with_log(command, |log| log.reopen().unwrap().into())
    }

    /// Starts a service whose standard error is a pipe that nobody reads.
    pub fn start_with_unread_log(command: Command) -> Self {
        Self::start_with_log(command, |_| Stdio::piped())
    }

    fn start_with_log(mut command: Command, stderr: fn(&NamedTempFile) -> Stdio) -> Self {
        let log = NamedTempFile::new().unwrap();
        let mut process =
            Process::start(command.stdout(Stdio::piped()).stderr(stderr(&log)), Signal::KILL);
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

    /// Returns the log, which includes the line of every request that has been answered.
    pub fn log(&self) -> String {
        // A line wakes the service's log thread before its request is answered, so it is enough to wait until that
        // thread sleeps again.
        let is_writing = || {
            let threads = fs::read_dir(format!("/proc/{}/task", self.process.child.id()))
                .into_iter()
                .flatten();
            let mut states = threads
                .flatten()
                .filter_map(|thread| fs::read_to_string(thread.path().join("stat")).ok());
            states.any(|state| state.contains("(log) R") || state.contains("(log) D"))
        };
        while is_writing() {
            std::thread::yield_now();
        }
        fs::read_to_string(&self.log).unwrap()
    }

    /// Returns the sum of the metric series whose lines start with `celln_authz_` and then `start`.
    pub async fn metric(&self, start: &str) -> u64 {
        sum_of(&self.get("/metrics").await.text, |line| {
            line.starts_with(&format!("celln_authz_{start}"))
        })
    }

    pub fn log_lines(&self) -> Vec<Value> {
        self.log().lines().map(|line| line.parse().unwrap()).collect()
    }

    /// Returns a figure from `/proc/PID/status`, such as `VmRSS`, in KiB.
    pub fn memory(&self, name: &str) -> u64 {
        let status =
            fs::read_to_string(format!("/proc/{}/status", self.process.child.id())).unwrap();
        status.split(name).nth(1).unwrap().split_whitespace().nth(1).unwrap().parse().unwrap()
    }

    /// Limits the size of the service's files. Past that size, a write fails as it would on a full disk.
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
}

/// Adds up the values on some lines of Prometheus's text format.
pub fn sum_of(metrics: &str, is_wanted: impl Fn(&str) -> bool) -> u64 {
    let lines = metrics.lines().filter(|line| is_wanted(line));
    lines.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap()).sum::<f64>() as u64
}
