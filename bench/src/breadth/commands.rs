//! Times whole processes and reports their peak memory. The commands that need a service are in `endpoints.rs`.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Result, ensure};
use celln_authz::{Component, Kind, sha256};
use celln_authz_rig::ApiServer;
use celln_authz_testing::{World, repository};
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use super::inputs::{Platform, quotas};
use super::{SCALES, heading, row};
use crate::commands::{batch_line, build, yaml};
use crate::questions::{invariants, write_history};
use crate::timing::race;
use crate::workload::{JWKS, calls};

/// The authoring commands, each with the exit status that it must give. Each is run in a folder of each size.
const AUTHORING: [(&str, i32); 24] = [
    ("eval all.yaml", 0),
    ("eval all.yaml --format json", 0),
    ("eval folder", 0),
    ("eval no-agents.yaml", 1),
    ("lint all.yaml", 0),
    ("lint risky.yaml", 0),
    ("effective all.yaml", 0),
    ("diff all.yaml one-edit.yaml", 1),
    ("diff all.yaml every-edit.yaml", 1),
    ("diff all.yaml tool-edit.yaml", 0),
    ("test all.yaml cases.yaml", 0),
    ("test all.yaml cases.yaml --coverage", 0),
    ("test cases-with-objects.yaml", 0),
    ("eval all.yaml --dialect sympozium-0.12", 0),
    ("eval folder --exclude team-1*", 0),
    ("who-can all.yaml --tool tool-0", 0),
    ("test all.yaml invariants.yaml", 1),
    ("effective all.yaml --format html", 0),
    ("diff all.yaml every-edit.yaml --format html", 1),
    ("diff all.yaml every-edit.yaml --history runs", 1),
    ("lint all.yaml --history runs", 0),
    ("lint all.yaml quotas.yaml", 0),
    ("effective all.yaml quotas.yaml", 0),
    ("diff quotas.yaml higher.yaml --with all.yaml", 1),
];

const LIVE_CLUSTER: [(&str, i32); 5] = [
    ("lint -A --kubeconfig live", 0),
    ("effective -A --kubeconfig live", 0),
    ("who-can -A --kubeconfig live --tool tool-0", 0),
    ("test invariants.yaml -A --kubeconfig live", 1),
    ("diff every-edit.yaml -A --kubeconfig live", 1),
];

const CREDENTIALS: [(&str, i32); 7] = [
    ("keygen --kid k --out new.pem", 0),
    ("issue --key k.pem --kid k --decision decision --operation model.invoke --now 1790000000", 0),
    ("context --decision decision --operation model.invoke --now 1790000000", 0),
    ("inspect credential", 0),
    ("verify --jwks jwks --credential credential --decision decision --context context", 0),
    ("verify --batch batch --jwks jwks", 0),
    ("conformance --cases vectors --jwks jwks", 0),
];

const WITHOUT_INPUT: [(&str, i32); 10] = [
    ("init new", 0),
    ("init --services new", 0),
    ("schema all", 0),
    ("explain", 0),
    ("component info", 0),
    ("component export -", 0),
    ("completions bash", 0),
    ("man new", 0),
    ("conformance", 0),
    ("demo", 0),
];

pub fn growth(component: &Component) -> Result<()> {
    time("300 teams with 8 tools; 3,000 teams", &AUTHORING, |folder, scale| {
        write_platform(folder, &Platform::new(300 * scale, 8))
    })?;
    time("5 teams with 100 tools; 1,000 tools", &AUTHORING, |folder, scale| {
        write_platform(folder, &Platform::new(5, 100 * scale))
    })?;
    time("10 teams, through Kustomize; 100 teams", &[("eval .", 0)], |folder, scale| {
        fs::write(folder.join("all.yaml"), yaml(&Platform::new(10 * scale, 8).objects())?)?;
        Ok(fs::write(folder.join("kustomization.yaml"), "resources: [all.yaml]\n")?)
    })?;
    time_on_a_cluster()?;
    time("2 tools, or 1,000 lines; ten times that", &CREDENTIALS, |folder, scale| {
        write_credentials(folder, scale, component)
    })?;
    time("no input", &WITHOUT_INPUT, |_, _| Ok(()))
}

fn time_on_a_cluster() -> Result<()> {
    let runtime = Runtime::new()?;
    let mut servers = Vec::new();
    time("30 teams on an API server; 300 teams", &LIVE_CLUSTER, |folder, scale| {
        let platform = Platform::new(30 * scale, 8);
        let api = runtime.block_on(async {
            let api = ApiServer::start().await;
            for kind in Kind::ALL.into_iter().filter(|kind| kind.api_version() != "v1") {
                api.define(kind).await;
            }
            for object in platform.objects().iter().filter(|object| object["kind"] != "Secret") {
                api.create(object).await;
            }
            api
        });
        // A kubeconfig names its authority's file relative to itself.
        let kubeconfig = api.kubeconfig("admin-token");
        fs::copy(kubeconfig.with_file_name("cert.pem"), folder.join("cert.pem"))?;
        fs::copy(kubeconfig, folder.join("live"))?;
        servers.push(api);
        write_platform(folder, &platform)
    })
}

fn time(
    sizes: &str,
    commands: &[(&str, i32)],
    mut write: impl FnMut(&Path, usize) -> Result<()>,
) -> Result<()> {
    let binary = build()?;
    let folders = [tempfile::tempdir()?, tempfile::tempdir()?];
    folders.iter().zip(SCALES).try_for_each(|(folder, scale)| write(folder.path(), scale))?;
    heading(sizes, "ms", "  small MiB  large MiB");
    for &(arguments, status) in commands {
        let [mut small, mut large] = folders.each_ref().map(|folder| {
            // GNU time starts the command, because a direct child would begin with this process's peak memory.
            let mut command = Command::new("time");
            command
                .args(["--quiet", "--format=%M", "--output=peak"])
                .arg(&binary)
                .args(arguments.split(' '));
            command.current_dir(folder).stdout(Stdio::null());
            move |_| {
                let _ = (
                    fs::remove_file(folder.path().join("new.pem")),
                    fs::remove_dir_all(folder.path().join("new")),
                );
                assert_eq!(
                    command.status().expect("GNU time is installed").code(),
                    Some(status),
                    "{arguments}"
                );
            }
        });
        let name = arguments.get(..48).unwrap_or(arguments);
        print!("{}", row(name, &race(3, 1, [&mut small, &mut large]), 1e3));
        for folder in &folders {
            print!(
                "  {:9}",
                fs::read_to_string(folder.path().join("peak"))?.trim().parse::<u64>()? / 1024
            );
        }
        println!();
    }
    Ok(())
}

fn write_platform(folder: &Path, platform: &Platform) -> Result<()> {
    let write =
        |name: &str, objects: &[Value]| anyhow::Ok(fs::write(folder.join(name), yaml(objects)?)?);
    let objects = platform.objects();
    let edited = |kind: &str, prefix: &str, path: &str, value: Value| {
        let is_edited = |object: &Value| {
            object["kind"] == kind
                && object["metadata"]["name"].as_str().is_some_and(|name| name.starts_with(prefix))
        };
        let edit = |object: &Value| {
            if is_edited(object) {
                World(object.clone()).with(path, value.clone()).0
            } else {
                object.clone()
            }
        };
        Vec::from_iter(objects.iter().map(edit))
    };
    let policy = "CellnExecutionPolicy";
    let requests = "/spec/ceilings/maxModelRequests";
    write("all.yaml", &objects)?;
    write("no-agents.yaml", &edited("AgentRun", "", "/spec/agentRef", json!("nobody")))?;
    write("risky.yaml", &edited(policy, "team", "/spec/ceilings/maxOutputTokens", json!(1000)))?;
    write("one-edit.yaml", &edited(policy, "team-0", requests, json!(31)))?;
    write("every-edit.yaml", &edited(policy, "team", requests, json!(31)))?;
    write(
        "tool-edit.yaml",
        &edited("ClusterCellnTool", "tool-0", "/spec/limits/outputBytes", json!(100)),
    )?;
    write("cases.yaml", &[platform.cases()])?;
    write("invariants.yaml", &[invariants()])?;
    write("quotas.yaml", &quotas(platform.teams.len(), 1000))?;
    write("higher.yaml", &quotas(platform.teams.len(), 2000))?;
    write_history(&build()?, folder, "all.yaml", 10 * platform.teams.len())?;
    let inside = Vec::from_iter(
        platform
            .teams
            .iter()
            .flat_map(|team| &team.objects)
            .filter(|object| object["kind"] != "Secret"),
    );
    let outside =
        platform.shared.iter().chain(platform.teams.iter().map(|team| &team.policy)).cloned();
    write(
        "cases-with-objects.yaml",
        &Vec::from_iter(outside.chain([World(platform.cases()).with("/objects", json!(inside)).0])),
    )?;
    fs::create_dir(folder.join("folder"))?;
    write("folder/shared.yaml", &platform.shared)?;
    platform.teams.iter().try_for_each(|team| {
        write(&format!("folder/{}.yaml", team.name), &Vec::from_iter(team.all().cloned()))
    })
}

fn write_credentials(folder: &Path, scale: usize, component: &Component) -> Result<()> {
    let write = |name: &str, text: String| fs::write(folder.join(name), text);
    let call = &calls(component, 2 * scale, 1)?[0];
    let lines = Vec::from_iter(calls(component, 5, 1000 * scale)?.iter().map(batch_line));
    let digest = |line: &Value| sha256(line["decision"].as_str().unwrap_or_default());
    let decisions = Value::from_iter(
        lines.iter().map(|line| (digest(line), json!({"canonical": line["decision"]}))),
    );
    let vectors = Value::from_iter(lines.iter().map(|line| {
        json!({"name": digest(line), "decisionRef": digest(line), "evaluator": "verify", "credential": line["credential"], "verify": line["context"], "expect": {"outcome": "accept"}})
    }));
    fs::copy(repository(JWKS), folder.join("jwks"))?;
    write("credential", call.credential.clone())?;
    write("decision", call.decision.clone())?;
    write("context", batch_line(call)["context"].to_string())?;
    write("batch", lines.iter().map(|line| format!("{line}\n")).collect())?;
    write("vectors", json!({"apiVersion": "celln.sympozium.ai/conformance-cases-v2", "decisions": decisions, "vectors": vectors}).to_string())?;
    let keygen = Command::new(build()?)
        .args(["keygen", "--kid", "k", "--out", "k.pem"])
        .current_dir(folder)
        .output()?;
    ensure!(keygen.status.success(), "keygen failed");
    Ok(())
}
