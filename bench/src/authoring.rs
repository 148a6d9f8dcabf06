//! Times the commands for policy authors, beside a process that only loads their files.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::Result;
use celln_authz::Component;
use celln_authz_testing::World;
use serde_json::{Value, json};

use crate::commands::{build, yaml};
use crate::timing::race;
use crate::workload::policies;

const TIERS: usize = 10;

pub fn against_loading(_: &Component) -> Result<()> {
    let binary = build()?;
    let folder = tempfile::tempdir()?;
    let write = |name: &str, objects: &[Value]| {
        anyhow::Ok(fs::write(folder.path().join(name), yaml(objects)?)?)
    };
    let command = |arguments, status| command(&binary, folder.path(), arguments, status);
    println!("whole processes on YAML, in times as long as loading the same files");
    println!(
        "policies and namespaces  load ms  lint  effective  as JSON  diff: a team's  a tier's"
    );
    for count in [100, 1000] {
        write("old.yaml", &cluster(count, None))?;
        write("team.yaml", &cluster(count, Some(TIERS)))?;
        write("tier.yaml", &cluster(count, Some(0)))?;
        // With no run in the files, `eval` stops once it has loaded them.
        let [load, lint, text, json, team, tier] = race(
            9,
            1,
            [
                &mut command("eval old.yaml", 2),
                &mut command("lint old.yaml", 0),
                &mut command("effective old.yaml", 0),
                &mut command("effective old.yaml --format json", 0),
                &mut command("diff old.yaml team.yaml", 1),
                &mut command("diff old.yaml tier.yaml", 1),
            ],
        );
        let [lint, text, json] = [lint, text, json].map(|times| times.over(&load));
        let [team, tier] = [team, tier].map(|times| times.over(&load) / 2.0);
        println!(
            "{count:23}  {:7.1}  {lint:4.2}  {text:9.2}  {json:7.2}  {team:14.2}  {tier:8.2}",
            load.micros() / 1e3
        );
    }

    write(
        "small.yaml",
        &Vec::from_iter(policies(2, 2).named_objects().map(|(_, object)| object.clone())),
    )?;
    for count in [1, 1000] {
        let case = |index| json!({"name": format!("case {index}"), "run": "team/run", "patch": {"run": {"spec": {"task": format!("task {index}")}}}, "expect": {"decision": {"budget": {"maxTurns": 1}}}});
        write(
            &format!("{count}.yaml"),
            &[
                json!({"apiVersion": "celln-authz/v1", "kind": "PolicyTest", "cases": Vec::from_iter((0..count).map(case))}),
            ],
        )?;
    }
    let [one, many] = race(
        15,
        1,
        [&mut command("test small.yaml 1.yaml", 0), &mut command("test small.yaml 1000.yaml", 0)],
    );
    println!(
        "1,000 cases take {:.0} ms, {:.1} times as long as one",
        many.micros() / 1e3,
        many.over(&one)
    );
    Ok(())
}

/// Returns work for `race`: one whole process, which must give this exit status.
pub fn command(
    binary: &Path,
    folder: &Path,
    arguments: &str,
    status: i32,
) -> impl FnMut(usize) + use<> {
    let mut command = Command::new(binary);
    command
        .current_dir(folder)
        .args(arguments.split(' '))
        .stdout(Stdio::null())
        .stderr(Stdio::null());
    move |_| {
        assert_eq!(
            command.status().ok().and_then(|status| status.code()),
            Some(status),
            "{command:?}"
        )
    }
}

/// Returns a cluster in which the first policies select a tier each, and the rest a team each. The policy at the index
/// `edited` allows more.
pub fn cluster(count: usize, edited: Option<usize>) -> Vec<Value> {
    let world = crate::workload::with_tools(8, 8);
    let catalogue = world
        .named_objects()
        .filter(|(name, _)| name.starts_with("tool-") || *name == "profile")
        .map(|(_, object)| object.clone());
    let policy = |index| {
        let (key, ceiling) =
            if index < TIERS { ("tier", "maxTurns") } else { ("team", "maxModelRequests") };
        let policy = World(world.get("/base").clone())
            .with("/metadata/name", format!("{key}-{index}"))
            .with(&format!("/spec/namespaceSelector/matchLabels/{key}"), format!("{key}-{index}"));
        policy
            .with(&format!("/spec/ceilings/{ceiling}"), if edited == Some(index) { 41 } else { 40 })
            .0
    };
    let namespace = |index| {
        let labels =
            json!({"tier": format!("tier-{}", index % TIERS), "team": format!("team-{index}")});
        json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": format!("team-{index}"), "labels": labels}})
    };
    catalogue.chain((0..count).map(policy)).chain((0..count).map(namespace)).collect()
}
