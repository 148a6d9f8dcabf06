//! Times `who-can`, invariants, coverage and histories, as whole processes.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::Path;
use std::process::Command;
use std::time::Instant;

use anyhow::{Result, ensure};
use celln_authz::Component;
use celln_authz_testing::World;
use serde_json::{Value, json};

use crate::authoring::{cluster, command};
use crate::breadth::Platform;
use crate::commands::{build, yaml};
use crate::timing::race;

const TEAMS: usize = 1000;
const RUNS: usize = 1_000_000;

pub fn measure(_: &Component) -> Result<()> {
    let binary = build()?;
    let folder = tempfile::tempdir()?;
    // This variable keeps the inputs in a folder where a profiler can use them.
    let folder =
        std::env::var_os("KEEP_INPUTS").map_or(folder.path().into(), std::path::PathBuf::from);
    let write =
        |name: &str, objects: &[Value]| anyhow::Ok(fs::write(folder.join(name), yaml(objects)?)?);
    let command = |arguments: &str, status| command(&binary, &folder, arguments, status);

    write("alike.yaml", &cluster(TEAMS, None))?;
    write(
        "distinct.yaml",
        &Vec::from_iter(cluster(TEAMS, None).into_iter().zip(0..).map(with_own_budget)),
    )?;
    write("invariants.yaml", &[invariants()])?;
    println!("10 tiers and 990 teams (11,000 classes), in times as long as loading the same files");
    println!("teams' rules  load ms  who-can  100 invariants  effective as HTML");
    for rules in ["alike", "distinct"] {
        let [load, who_can, invariants, page] = race(
            7,
            1,
            [
                &mut command(&format!("eval {rules}.yaml"), 2),
                &mut command(&format!("who-can {rules}.yaml --tool tool-0"), 0),
                &mut command(&format!("test {rules}.yaml invariants.yaml"), 1),
                &mut command(&format!("effective {rules}.yaml --format html"), 0),
            ],
        );
        let [who_can, invariants, page] =
            [who_can, invariants, page].map(|times| times.over(&load));
        println!(
            "{rules:12}  {:7.0}  {who_can:7.2}  {invariants:14.2}  {page:17.2}",
            load.micros() / 1e3
        );
    }

    let platform = Platform::new(TEAMS, 8);
    write("old.yaml", &platform.objects())?;
    write("cases.yaml", &[platform.cases()])?;
    let [load, who_can, test, coverage] = race(
        5,
        1,
        [
            &mut command("test old.yaml", 2),
            &mut command("who-can old.yaml --tool tool-0", 0),
            &mut command("test old.yaml cases.yaml", 0),
            &mut command("test old.yaml cases.yaml --coverage", 0),
        ],
    );
    println!(
        "1,000 teams with their runs: who-can takes {:.2} times the load",
        who_can.over(&load)
    );
    println!(
        "2,000 cases take {:.0} ms, and {:.2} times that with coverage",
        test.micros() / 1e3,
        coverage.over(&test)
    );

    let lower = |object: Value| match object["metadata"]["name"].as_str() {
        Some("base") => World(object).with("/spec/ceilings/maxModelRequests", 20).0,
        _ => object,
    };
    write("new.yaml", &Vec::from_iter(platform.objects().into_iter().map(lower)))?;
    write_history(&binary, &folder, "old.yaml", RUNS)?;
    for arguments in
        ["diff old.yaml new.yaml --history runs --format json", "lint old.yaml --history runs"]
    {
        let start = Instant::now();
        let mut time = Command::new("time");
        time.args(["--quiet", "--format=%M", "--output=peak"])
            .arg(&binary)
            .args(arguments.split(' '));
        ensure!(time.current_dir(&folder).output()?.status.success(), "{arguments} failed");
        let peak = fs::read_to_string(folder.join("peak"))?.trim().parse::<u64>()? / 1024;
        println!(
            "a million runs: {:.1} s and {peak} MiB for {arguments}",
            start.elapsed().as_secs_f64()
        );
    }
    Ok(())
}

fn with_own_budget((object, position): (Value, i64)) -> Value {
    match object.pointer("/spec/ceilings/maxOutputTokens").and_then(Value::as_i64) {
        Some(tokens) => World(object).with("/spec/ceilings/maxOutputTokens", tokens + position).0,
        None => object,
    }
}

/// Returns 100 invariants, each over every namespace, a tier or a team. Three in five hold, and the others fail.
pub fn invariants() -> Value {
    let invariant = |index: usize| {
        let labels = match index % 3 {
            0 => json!({}),
            1 => json!({"tier": format!("tier-{}", index % 10)}),
            _ => json!({"team": format!("team-{}", 10 + index)}),
        };
        let (key, rule) = match index % 5 {
            0 => ("never", json!({"model": format!("model-{index}")})),
            1 => ("never", json!({"host": format!("host-{index}.example.com")})),
            2 => ("atMost", json!({"maxModelRequests": 1000 + index})),
            3 => ("never", json!({"tool": format!("tool-{}", index % 8)})),
            _ => ("atMost", json!({"maxOutputTokens": index})),
        };
        json!({"name": format!("rule {index}"), "namespaces": {"matchLabels": labels}, key: rule})
    };
    json!({"apiVersion": "celln-authz/v1", "kind": "PolicyTest", "invariants": Value::from_iter((0..100).map(invariant))})
}

/// Writes a history of `runs` runs by repeating those in `manifests`, under a new name each time.
pub fn write_history(binary: &Path, folder: &Path, manifests: &str, runs: usize) -> Result<()> {
    let evaluated = Command::new(binary)
        .args(["eval", manifests, "--format", "json"])
        .current_dir(folder)
        .output()?;
    let lines = serde_json::Deserializer::from_slice(&evaluated.stdout).into_iter::<Value>();
    let decisions =
        lines.map(|line| Ok(line?["decision"].to_string())).collect::<Result<Vec<_>>>()?;
    let mut file = BufWriter::new(File::create(folder.join("runs"))?);
    for (number, decision) in decisions.iter().cycle().take(runs).enumerate() {
        let renamed = decision.replace(r#""name":"run""#, &format!(r#""name":"run-{number}""#));
        writeln!(file, r#"{{"decision":{renamed}}}"#)?;
    }
    Ok(file.flush()?)
}
