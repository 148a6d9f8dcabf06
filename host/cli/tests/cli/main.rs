//! Tests the command as users run it.

mod action;
mod authoring;
mod batch;
mod component;
mod conformance;
mod credentials;
mod differential;
mod eval;
mod files;
mod go;
mod kustomize;
mod limits;
mod manifests;
mod quota_model;
mod readme;
mod reference;
mod repositories;
mod upstream;

use std::fs;
use std::path::Path;

use assert_cmd::Command;
use celln_authz_testing::repository;
use serde_json::Value;
use tempfile::TempDir;

const NOW: &str = "1790000000";

/// A folder to work in, with a copy of `policies/` and `examples/`.
struct Workdir(TempDir);

struct Run {
    status: i32,
    stdout: String,
    stderr: String,
}

impl Workdir {
    fn new() -> Self {
        let workdir = Self(TempDir::new().unwrap());
        for folder in ["policies", "examples"] {
            workdir.copy(&repository(folder), folder);
        }
        workdir
    }

    fn copy(&self, from: &Path, to: &str) {
        if from.is_file() {
            return self.write(to, fs::read(from).unwrap());
        }
        for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
            self.copy(&entry.path(), &format!("{to}/{}", entry.file_name().display()));
        }
    }

    fn path(&self, name: &str) -> std::path::PathBuf {
        self.0.path().join(name)
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    /// Replaces the first `old`, which must be there.
    fn edit(&self, name: &str, old: &str, new: &str) {
        let text = self.read(name);
        assert!(text.contains(old), "{name} has no {old:?}");
        self.write(name, text.replacen(old, new, 1));
    }

    /// Returns the number of the first line that holds `text`.
    fn line_of(&self, name: &str, text: &str) -> usize {
        1 + self.read(name).lines().position(|line| line.contains(text)).unwrap()
    }

    fn command(&self, arguments: &str) -> std::process::Command {
        let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_celln-authz"));
        command
            .current_dir(&self.0)
            .env("XDG_CACHE_HOME", env!("CARGO_TARGET_TMPDIR"))
            .env_remove("CLICOLOR_FORCE");
        command.args(arguments.split_whitespace());
        command
    }

    fn run(&self, arguments: &str) -> Run {
        self.pipe("", arguments)
    }

    fn pipe(&self, stdin: impl Into<Vec<u8>>, arguments: &str) -> Run {
        let output =
            Command::from_std(self.command(arguments)).write_stdin(stdin).output().unwrap();
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Run { status: output.status.code().unwrap(), stdout, stderr }
    }

    /// Evaluates `support/triage`, which is the standard tier's harness run.
    fn triage(&self, arguments: &str) -> Run {
        self.run(&format!("eval {arguments} --run support/triage --now {NOW} --format json"))
    }
}

impl Run {
    #[track_caller]
    fn exits(self, status: i32) -> Self {
        assert_eq!(self.status, status, "{}{}", self.stdout, self.stderr);
        self
    }

    fn lines(&self) -> Vec<Value> {
        self.stdout.lines().map(|line| line.parse().unwrap()).collect()
    }

    #[track_caller]
    fn json(&self) -> Value {
        let [line] = self
            .lines()
            .try_into()
            .unwrap_or_else(|_| panic!("not one line: {}{}", self.stdout, self.stderr));
        line
    }

    /// Asserts that the command gave no answer, and that its message holds each of these parts.
    #[track_caller]
    fn fails_with(self, parts: &[&str]) -> Self {
        assert!(
            self.stdout.is_empty() && parts.iter().all(|part| self.stderr.contains(part)),
            "{}{}",
            self.stdout,
            self.stderr
        );
        self.exits(2)
    }

    /// Returns the decision after asserting that no policy was lost, because a dropped policy still gives an accept.
    #[track_caller]
    fn standard_decision(self) -> Value {
        let decision = self.exits(0).json()["decision"].take();
        assert_eq!(decision["policy"]["profile"], "baseline+tier-standard");
        assert_eq!(
            decision["budget"]["runCap"],
            serde_json::json!({"requests": 20, "outputTokens": 16000})
        );
        decision
    }
}
