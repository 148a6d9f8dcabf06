//! Tests folders that have a kustomization.

use std::env;
use std::io::ErrorKind;
use std::net::TcpListener;

use serde_json::json;

use crate::*;

const KUSTOMIZATION: &str = "policies/kustomization.yaml";
const TIERS: &str = "policies/platform/tiers.yaml";
const RESOURCES: &str = "resources: [platform/baseline.yaml, platform/catalogue.yaml, platform/tiers.yaml, teams/support.yaml]\n";
const RAISED_CAP: &str = "patches:
- target: {kind: CellnExecutionPolicy, name: tier-standard}
  patch: '- {op: replace, path: /spec/ceilings/maxOutputTokens, value: 400000}'
";

fn with_path(workdir: &Workdir, path: &Path, arguments: &str) -> std::process::Output {
    workdir.command(arguments).env("PATH", path).output().unwrap()
}

#[test]
#[ignore = "needs kustomize"]
fn diff_compares_what_is_rendered() {
    let workdir = Workdir::new();
    workdir.write(KUSTOMIZATION, RESOURCES);
    workdir.copy(&workdir.path("policies"), "old");
    for (kustomization, change) in [
        (RESOURCES.to_owned(), "equal"),
        (RESOURCES.to_owned() + RAISED_CAP, "wider"),
        (RESOURCES.replace("platform/tiers.yaml, ", ""), "wider"),
        (format!("{RESOURCES}labels: [{{pairs: {{example.com/tier: premium}}}}]"), "wider"),
    ] {
        workdir.write(KUSTOMIZATION, &kustomization);
        let run = workdir.run("diff old policies --format json").exits((change == "wider").into());
        assert_eq!(run.json()["change"], change, "{kustomization}");
    }
}

#[test]
#[ignore = "needs kustomize and kubectl"]
fn rendering_changes_no_decision_position_or_document_of_ours() {
    let workdir = Workdir::new();
    let answers = |folder: &str| {
        let refusal =
            workdir.run(&format!("eval {folder} examples --run support/overreach --format json"));
        let effective = workdir.run(&format!("effective {folder} -n support --format json"));
        [
            workdir.triage(folder).standard_decision(),
            refusal.json()["findings"].take(),
            effective.json(),
        ]
    };
    let raw = answers("policies");
    let cases = workdir.run("test policies").exits(0).stdout;
    workdir.write(KUSTOMIZATION, RESOURCES.replace(']', ", teams/research.yaml]"));
    workdir.write("overlay/Kustomization", "resources: [../policies]\n");
    for folder in ["policies", "overlay"] {
        assert_eq!(answers(folder), raw, "{folder}");
    }
    assert_eq!(workdir.run("test overlay").exits(0).stdout, cases);
    workdir.edit(KUSTOMIZATION, "]", ", platform/quotas.yaml]");
    assert_eq!(answers("overlay"), raw);

    let path = env::var_os("PATH").unwrap();
    let only_kubectl =
        env::split_paths(&path).find(|folder| folder.join("kube-apiserver").exists());
    let output =
        with_path(&workdir, &only_kubectl.unwrap(), "effective overlay -n support --format json");
    assert_eq!(serde_json::from_slice::<Value>(&output.stdout).unwrap(), raw[2]);

    workdir.write(
        "overlay/Kustomization",
        format!("resources: [../policies]\n{}", RAISED_CAP.replace("400000", "0")),
    );
    let finding = workdir.triage("overlay").exits(1).json()["findings"][0].take();
    assert_eq!(
        [&finding["file"], &finding["line"]],
        [&json!(TIERS), &json!(workdir.line_of(TIERS, "ceilings:"))]
    );
}

#[test]
#[ignore = "needs kustomize"]
fn nothing_remote_is_fetched_unless_asked_for() {
    let workdir = Workdir::new();
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/a.yaml", server.local_addr().unwrap());
    server.set_nonblocking(true).unwrap();
    workdir.write(KUSTOMIZATION, RESOURCES.replace(']', ", base]"));
    for base in [format!("patches: [{{path: '{url}'}}]"), format!("Resources: ['{url}']")] {
        workdir.write("policies/base/kustomization.yaml", base);
        workdir
            .triage("policies")
            .fails_with(&["policies/base/kustomization.yaml", "--allow-remote"]);
    }
    assert_eq!(server.accept().unwrap_err().kind(), ErrorKind::WouldBlock);

    server.set_nonblocking(false).unwrap();
    std::thread::spawn(move || {
        use std::io::{BufRead, BufReader, Write};
        for mut stream in server.incoming().map(Result::unwrap) {
            BufReader::new(&stream).lines().find(|line| line.as_ref().unwrap().is_empty());
            let body = "apiVersion: v1\nkind: Namespace\nmetadata: {name: remote}\n";
            write!(stream, "HTTP/1.0 200 OK\r\n\r\n{body}").unwrap();
        }
    });
    workdir.run("effective policies -n remote --allow-remote").exits(0);
}

#[test]
fn what_cannot_be_rendered_is_no_answer() {
    let workdir = Workdir::new();
    workdir.write(KUSTOMIZATION, RESOURCES);
    let output = with_path(&workdir, &workdir.path("nowhere"), "lint policies");
    assert_eq!(output.status.code(), Some(2));
    assert!(String::from_utf8(output.stderr).unwrap().contains("`kubectl kustomize policies`"));
    workdir.run("lint .").fails_with(&["`kubectl kustomize ./policies`"]);
    workdir.run(&format!("lint {KUSTOMIZATION}")).fails_with(&["name its folder"]);
    // This is how the services read a folder.
    let input_error =
        celln_authz_manifests::Sources::read(&[workdir.path("policies")]).err().unwrap();
    assert!(input_error.message.contains("kustomization.yaml"), "{input_error}");

    workdir.write("overlays/a/kustomization.yaml", "resources: [../../policies]\n");
    workdir.run("lint overlays policies/platform").fails_with(&["`kubectl kustomize overlays/a`"]);
}
