//! Times whole processes: `verify --batch`, `eval` and the Go verifier.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::OnceLock;

use anyhow::{Context, Result, ensure};
use celln_authz::{Binding, Component};
use celln_authz_conformance::WireContext;
use celln_authz_testing::repository;
use serde_json::{Value, json};

use crate::peer::rego::RULE;
use crate::timing::race;
use crate::verifying::{TOOL_COUNTS, verifier, verify};
use crate::workload::{Call, JWKS, calls, policies, rego_input, teams};

pub fn batch(component: &Component) -> Result<()> {
    const LINES: usize = 10_000;
    let binary = build()?;
    let folder = tempfile::tempdir()?;
    let verifier = verifier(component)?;
    println!("verify --batch of {LINES} new credentials, start-up included: µs for a line");
    println!("tools  library  batch  more");
    for tools in TOOL_COUNTS {
        let work = calls(component, tools, LINES)?;
        let file = folder.path().join("batch.jsonl");
        write_batch(&file, &work)?;
        let mut command = Command::new(&binary);
        command
            .args(["verify", "--format", "json", "--jwks"])
            .arg(repository(JWKS))
            .arg("--batch")
            .arg(&file);
        let [library, batch] = race(
            5,
            1,
            [&mut |_| work.iter().for_each(|call| verify(&verifier, call)), &mut |_| {
                run(&mut command)
            }],
        );
        let [library, batch] = [library, batch].map(|times| times.micros() / LINES as f64);
        println!("{tools:5}  {library:7.1}  {batch:5.1}  {:4.1}", batch - library);
    }
    Ok(())
}

pub fn go(component: &Component) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let file = folder.path().join("batch.jsonl");
    println!("verify in Go: time as a multiple of a bare ed25519.Verify");
    println!("tools  ed25519 µs    new  again");
    for tools in TOOL_COUNTS {
        write_batch(&file, &calls(component, tools, 5000)?)?;
        let mut go = Command::new("go");
        go.current_dir(repository("sdk/go"))
            .args(["run", "./internal/bench"])
            .arg(repository(JWKS));
        let output = go
            .stdin(fs::File::open(&file)?)
            .stderr(Stdio::inherit())
            .output()
            .context("cannot run go")?;
        ensure!(output.status.success(), "the Go benchmark failed");
        print!("{tools:5}  {}", String::from_utf8(output.stdout)?);
    }
    Ok(())
}

pub fn eval(_: &Component) -> Result<()> {
    let binary = build()?;
    let folder = tempfile::tempdir()?;
    let eval = |name: &str, objects: &[Value]| -> Result<Command> {
        fs::write(folder.path().join(name), yaml(objects)?)?;
        let mut command = Command::new(&binary);
        command.current_dir(&folder).args(["eval", "--format", "json", name]);
        Ok(command)
    };
    println!("a whole eval process on YAML, beside opa eval");
    println!("policies  opa ms  ours ms  speed");
    for count in [2, 100, 1000] {
        let world = policies(count, count);
        let mut ours = eval(
            "cluster.yaml",
            &Vec::from_iter(world.named_objects().map(|(_, object)| object.clone())),
        )?;
        fs::write(folder.path().join("input.yaml"), serde_saphyr::to_string(&rego_input(&world))?)?;
        let mut opa = Command::new("opa");
        opa.current_dir(&folder)
            .args(["eval", "--input", "input.yaml", RULE, "--data"])
            .arg(repository("bench/intersect.rego"));
        let answer: Value = serde_json::from_slice(
            &opa.output().context("cannot run opa; put it on the PATH")?.stdout,
        )?;
        ensure!(
            answer["result"][0]["expressions"][0]["value"]["matched"] == count,
            "opa did not allow the run"
        );
        let [theirs, ours] = race(15, 1, [&mut |_| run(&mut opa), &mut |_| run(&mut ours)]);
        println!(
            "{count:8}  {:6.1}  {:7.1}  {:5.2}",
            theirs.micros() / 1e3,
            ours.micros() / 1e3,
            theirs.over(&ours)
        );
    }
    let mut few = eval("few.yaml", &teams(100))?;
    let mut many = eval("many.yaml", &teams(1000))?;
    let [few, many] = race(9, 1, [&mut |_| run(&mut few), &mut |_| run(&mut many)]);
    println!(
        "1,000 teams take {:.0} ms, {:.1} times as long as 100",
        many.micros() / 1e3,
        many.over(&few)
    );
    Ok(())
}

pub fn yaml(objects: &[Value]) -> Result<String> {
    Ok(objects.iter().map(serde_saphyr::to_string).collect::<Result<Vec<_>, _>>()?.join("---\n"))
}

fn write_batch(file: &Path, work: &[Call]) -> Result<()> {
    Ok(fs::write(
        file,
        work.iter().map(|call| format!("{}\n", batch_line(call))).collect::<String>(),
    )?)
}

/// Returns a call as a line that `verify --batch` reads.
pub fn batch_line(Call { credential, decision, context }: &Call) -> Value {
    let Binding::Expected(run) = context.binding.clone() else {
        unreachable!("the workload knows its runs")
    };
    let context = WireContext::new(
        celln_authz::Operation::ModelInvoke,
        context.cluster_id.clone(),
        context.now,
        run,
    );
    json!({"credential": credential, "decision": decision, "context": context})
}

/// Builds the command and returns its path. It is built only once, so that every row times the same bytes.
pub fn build() -> Result<PathBuf> {
    static BUILT: OnceLock<PathBuf> = OnceLock::new();
    if let Some(binary) = BUILT.get() {
        return Ok(binary.clone());
    }
    // This variable lets another release be timed on the same machine.
    if let Some(binary) = std::env::var_os("CELLN_AUTHZ_BINARY") {
        return Ok(binary.into());
    }
    let target = repository("target");
    let mut cargo = Command::new("cargo");
    cargo
        .current_dir(repository(""))
        .args(["build", "--quiet", "--release", "--package", "celln-authz-cli", "--target-dir"])
        .arg(&target);
    ensure!(cargo.status()?.success(), "the command did not build");
    Ok(BUILT.get_or_init(|| target.join("release/celln-authz")).clone())
}

fn run(command: &mut Command) {
    assert!(
        command.stdout(Stdio::null()).status().is_ok_and(|status| status.success()),
        "{command:?} failed"
    );
}
