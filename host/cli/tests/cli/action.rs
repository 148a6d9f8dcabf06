//! Runs the GitHub Action's check as a runner would, in a repository with one commit as the pull request's base.
#![cfg(unix)]

use std::process::Command;

use crate::*;

const TIERS: &str = "policies/platform/tiers.yaml";

/// Returns the script's exit status and the step's output.
fn check(workdir: &Workdir, allow_wider: &str) -> (i32, String) {
    let binary = std::path::Path::new(env!("CARGO_BIN_EXE_celln-authz"));
    let path = format!("{}:{}", binary.parent().unwrap().display(), std::env::var("PATH").unwrap());
    workdir.write("output", "");
    let output = Command::new(repository("scripts/action-check"))
        .current_dir(&workdir.0)
        .envs([
            ("FOLDER", "policies"),
            ("DIALECT", "contract-v1"),
            ("COMPONENT_SHA256", ""),
            ("STRICT", "true"),
        ])
        .envs([("ALLOW_WIDER", allow_wider), ("BASE", "HEAD"), ("PATH", &path)])
        .envs([("GITHUB_OUTPUT", "output"), ("GITHUB_STEP_SUMMARY", "summary")])
        .env("XDG_CACHE_HOME", env!("CARGO_TARGET_TMPDIR"))
        .output()
        .unwrap();
    (output.status.code().unwrap(), workdir.read("output"))
}

#[test]
#[ignore = "needs git and jq"]
fn it_fails_a_widening_unless_that_is_allowed_and_always_fails_a_broken_file() {
    let workdir = Workdir::new();
    let commit = "git init -q && git add . && git -c user.name=test -c user.email=test@example.com commit -qm base";
    assert!(
        Command::new("sh").args(["-c", commit]).current_dir(&workdir.0).status().unwrap().success()
    );
    assert_eq!(check(&workdir, "false"), (0, "change=equal\n".into()));

    workdir.edit(TIERS, "maxOutputTokens: 16000", "maxOutputTokens: 17000");
    assert_eq!(
        check(&workdir, "true"),
        (1, "change=wider\n".into()),
        "the folder's own tests fail"
    );
    std::fs::remove_dir_all(workdir.path("policies/tests")).unwrap();
    assert_eq!(check(&workdir, "false"), (1, "change=wider\n".into()));
    assert_eq!(check(&workdir, "true"), (0, "change=wider\n".into()));
    assert!(workdir.read("summary").contains("17000"));

    workdir.edit(TIERS, "  tools:", "  tools: [");
    assert_eq!(check(&workdir, "true"), (2, String::new()));
}
