//! Compares the Go module's answers with those of the Rust library and command.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{Child, ChildStdout, Command, Stdio};

use celln_authz::{
    Cluster, Component, Finding, Issue, Kind, Operation, Place, Request, ResolveError,
};
use celln_authz_manifests::{Manifests, Options, Sources};
use celln_authz_testing::table::{self, Outcome};
use celln_authz_testing::{
    arguments, dialect, is_subset, outcome, outside, read_json, text, vectors,
};
use serde_json::{Value, json};

use crate::*;

pub fn build(workdir: &Workdir, package: &str) -> PathBuf {
    let binary = workdir.path(&package.replace('/', "-"));
    let mut go = Command::new("go");
    go.current_dir(repository("sdk/go"))
        .env("CGO_ENABLED", "0")
        .args(["build", "-buildvcs=false", "-o"])
        .arg(&binary)
        .arg(format!("./{package}"));
    assert!(go.status().expect("Go is installed").success());
    binary
}

pub fn component() -> Component {
    Component::builder()
        .cache_dir(concat!(env!("CARGO_TARGET_TMPDIR"), "/celln-authz"))
        .build()
        .unwrap()
}

/// Verifies the lines in Rust and in Go, asserts that the outcomes and reasons agree, and returns Go's answers.
pub fn verify_in_both(
    workdir: &Workdir,
    example: &Path,
    jwks: &Path,
    lines: &[Value],
) -> Vec<Value> {
    let stdin: String = lines.iter().map(|line| format!("{line}\n")).collect();
    workdir.copy(jwks, "trusted.json");
    let rust = workdir.pipe(stdin.clone(), "verify --jwks trusted.json --batch - --format json");
    let go = assert_cmd::Command::new(example)
        .arg("--jwks")
        .arg(jwks)
        .write_stdin(stdin)
        .output()
        .unwrap();
    let go = Run {
        status: go.status.code().unwrap(),
        stdout: String::from_utf8(go.stdout).unwrap(),
        stderr: String::new(),
    };
    let verdicts = |run: &Run| {
        Vec::from_iter(
            run.lines().iter().map(|line| json!([line["outcome"], line["reason"], line["line"]])),
        )
    };
    assert_eq!(
        (go.status, verdicts(&go), go.lines().len()),
        (rust.status, verdicts(&rust), lines.len())
    );
    go.lines()
}

#[test]
#[ignore = "needs Go and outside data"]
fn the_example_verifies_every_vector_as_the_command_does() {
    let workdir = Workdir::new();
    let example = build(&workdir, "examples/verify");
    let upstream = outside("upstream/celln-authorisation/v1");
    for (bundle, file) in [
        (repository("fixtures"), "cases.json.gz"),
        (repository("fixtures"), "extra/cases.json.gz"),
        (upstream.clone(), "cases.json.gz"),
        (upstream, "../../extra-vectors.json.gz"),
    ] {
        let cases = read_json(bundle.join(file));
        let lines = vectors(&cases).filter(|(vector, _)| vector["evaluator"] == "verify");
        let lines = lines.map(|(vector, decision)| json!({"credential": vector["credential"], "decision": decision, "context": vector["verify"]}));
        verify_in_both(
            &workdir,
            &example,
            &bundle.join("signing/test-jwks.json"),
            &Vec::from_iter(lines.chain([json!({}), json!([])])),
        );
    }
}

/// A running `sdk/go/internal/harness` process.
pub struct Harness {
    child: Child,
    answers: BufReader<ChildStdout>,
}

impl Harness {
    pub fn start(workdir: &Workdir) -> Self {
        let mut child = Command::new(build(workdir, "internal/harness"))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        Self { answers: BufReader::new(child.stdout.take().unwrap()), child }
    }

    fn call(&mut self, call: Value) -> Value {
        self.child.stdin.as_ref().unwrap().write_all(format!("{call}\n").as_bytes()).unwrap();
        (&mut self.answers).lines().next().unwrap().unwrap().parse().unwrap()
    }

    pub fn resolve(
        &mut self,
        component: &Component,
        cluster: &Cluster,
        request: &Request,
    ) -> Outcome {
        let Request {
            namespace,
            run,
            cluster_id,
            now,
            admission_window,
            operation,
            incarnation,
            ..
        } = request;
        let secrets = cluster.secrets.iter().map(|it| json!({"namespace": it.namespace, "name": it.name, "uid": it.uid, "deleting": it.deleting}));
        let go = self.call(json!({
            "objects": Value::from_iter(cluster.objects.iter().map(|object| str::from_utf8(object).unwrap())),
            "dialect": component.dialect().name(),
            "secrets": Value::from_iter(secrets),
            "request": {
                "namespace": namespace, "run": run, "clusterId": cluster_id, "now": now,
                "admissionWindow": admission_window, "operation": operation, "incarnation": incarnation,
            },
        }));
        let (expected, outcome) = match component.resolve(cluster, request) {
            Ok(accepted) => {
                let limits = &accepted.runtime_limits;
                let reads = accepted.read_set.iter().map(|read| json!({"uid": read.uid, "generation": read.generation, "digest": read.digest}));
                let sources = accepted.sources.iter().map(|source| json!({"tool": source.tool, "object": source.object, "path": source.path}));
                let signed: Value = accepted.canonical.parse().unwrap();
                let expected = json!({
                    "canonical": accepted.canonical,
                    "decision": {"digest": accepted.decision.digest, "run": signed["run"], "parent": signed["parent"], "route": signed["route"], "lifecycle": signed["lifecycle"]},
                    "tools": signed["tools"],
                    "runtimeLimits": {"timeoutMillis": limits.timeout_millis, "memoryBytes": limits.memory_bytes, "taskBytes": limits.task_bytes, "outputBytes": limits.output_bytes},
                    "readSet": Value::from_iter(reads),
                    "sources": Value::from_iter(sources),
                    "warnings": findings(&accepted.warnings),
                });
                (expected, outcome!(Ok::<_, celln_authz::Denial>(accepted)))
            }
            Err(ResolveError::Refused(denial)) => (
                json!({"reason": denial.reason.name(), "findings": findings(&denial.findings)}),
                outcome!(Err::<celln_authz::Resolution, _>(denial)),
            ),
            Err(ResolveError::Mistake(mistake)) => (
                json!({"index": mistake.index, "path": mistake.path, "found": mistake.found}),
                Outcome::mistake(),
            ),
            Err(other) => panic!("{other}"),
        };
        assert!(is_subset(&expected, &go), "{expected}\n{go}");
        outcome
    }
}

impl Drop for Harness {
    fn drop(&mut self) {
        self.child.wait().unwrap();
    }
}

fn findings(findings: &[Finding]) -> Value {
    let place = |Place { object, path }: &Place| json!({"object": {"kind": object.kind.name(), "name": object.name}, "path": path});
    let finding = |it: &Finding| json!({"code": it.code.name(), "at": place(&it.at), "related": it.related.as_ref().map(place), "subject": it.subject, "found": it.found});
    findings.iter().map(finding).collect()
}

#[test]
#[ignore = "needs Go and outside data"]
fn the_rule_tables_and_the_scenarios_resolve_alike() {
    let workdir = Workdir::new();
    let component = component();
    let mut go = Harness::start(&workdir);
    table::run(|world| {
        let (cluster, request) = arguments!(celln_authz, world);
        go.resolve(&component.with_dialect(dialect!(celln_authz, world)), &cluster, &request)
    });
    for folder in fs::read_dir(outside("scenarios"))
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.is_dir())
    {
        let sources = Sources::read(&[folder.join("objects.yaml")]).unwrap();
        let manifests = Manifests::load(&sources, &Options::exact()).unwrap();
        let run = manifests.keys(Kind::AgentRun).next().unwrap();
        let mut request =
            Request::start(&run.namespace, &run.name, "cluster-test-1", NOW.parse().unwrap());
        request.incarnation = Some(format!("blake3:{}", "a".repeat(64)));
        let outcome = go.resolve(&component, &manifests.cluster(), &request);
        let expected = read_json(folder.join("expect.json"));
        assert!(is_subset(&expected["decision"], &outcome.values), "{}", folder.display());
    }
}

#[test]
#[ignore = "needs Go"]
fn a_credential_issued_in_either_language_verifies_in_the_other() {
    let workdir = credentials::issued("model.invoke");
    let component = component();
    let private = read_json(repository("fixtures/signing/test-private-keys.json"));
    let decision = workdir.read("decision.json");
    let kid = text(&private["keys"][0]["kid"]);
    let seed = text(&private["keys"][0]["seedHex"]);
    let seed: Vec<_> =
        (0..32).map(|index| u8::from_str_radix(&seed[2 * index..][..2], 16).unwrap()).collect();
    let now: i64 = NOW.parse().unwrap();

    let from_rust = component.issue(
        &decision,
        Issue::new(kid, Operation::ModelInvoke, now),
        &ed25519_dalek::SigningKey::try_from(&seed[..]).unwrap(),
    );
    let from_go = Harness::start(&workdir).call(json!({"decision": decision, "kid": kid, "operation": "model.invoke", "now": now, "seed": seed}));
    let context = read_json(workdir.path("context.json"));
    let lines = [from_rust.unwrap().into(), from_go].map(|credential: Value| json!({"credential": credential, "decision": decision, "context": context}));
    let verdicts = verify_in_both(
        &workdir,
        &build(&workdir, "examples/verify"),
        &repository("fixtures/signing/test-jwks.json"),
        &lines,
    );
    assert_eq!(verdicts, [json!({"outcome": "accept"}), json!({"outcome": "accept"})]);
}
