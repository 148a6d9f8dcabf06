//! Checks that input past a limit is refused by name, within 512 MiB of memory.
#![cfg(target_os = "linux")]

use std::fs::File;

use crate::*;

/// Runs a script with its memory capped. The cap is on data, since wasmtime reserves far more address space than it
/// uses.
fn capped(workdir: &Workdir, script: &str) -> Run {
    let mut shell = std::process::Command::new("sh");
    shell
        .current_dir(workdir.path(""))
        .env("BINARY", env!("CARGO_BIN_EXE_celln-authz"))
        .env("XDG_CACHE_HOME", env!("CARGO_TARGET_TMPDIR"));
    let output = shell
        .args([
            "-c",
            &format!("ulimit -d 524288 && {}", script.replace("celln-authz", "\"$BINARY\"")),
        ])
        .output()
        .unwrap();
    let [stdout, stderr] =
        [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    Run { status: output.status.code().unwrap_or(-1), stdout, stderr }
}

#[test]
fn a_file_of_eight_gibibytes_or_with_no_end() {
    let workdir = Workdir::new();
    File::create(workdir.path("huge.yaml")).unwrap().set_len(8 << 30).unwrap();
    workdir.copy(&repository("fixtures/signing/test-jwks.json"), "jwks.json");
    for file in ["huge.yaml", "/dev/zero"] {
        for command in
            ["eval", "test", "lint", "effective", "diff policies", "serve gateway --config"]
        {
            capped(&workdir, &format!("celln-authz {command} {file}"))
                .fails_with(&["limit of 64 MiB"]);
        }
        capped(&workdir, &format!("celln-authz component info --component {file}"))
            .fails_with(&["over the limit"]);
        assert!(
            capped(&workdir, &format!("celln-authz inspect {file}"))
                .exits(1)
                .stderr
                .contains("AUTH_CRED_SIZE_EXCEEDED")
        );
        let batch =
            capped(&workdir, &format!("celln-authz verify --jwks jwks.json --batch {file}"))
                .exits(2);
        assert!((batch.stdout + &batch.stderr).contains("MiB"));
    }
}

#[test]
#[ignore = "slow without optimisation"]
fn text_that_would_expand_in_memory() {
    let workdir = Workdir::new();
    let aliases: String = (1..30)
        .map(|level| format!("a{level}: &a{level} [*a{0}, *a{0}, *a{0}]\n", level - 1))
        .collect();
    for (text, message) in [
        (format!("a0: &a0 x\n{aliases}"), "aliases expand"),
        ("[".repeat(30 << 20), "limit"),
        ("- ".repeat(30 << 20), "limit"),
        (format!("[{}]", "0,".repeat(30 << 20)), "items in one list"),
        (format!("- [{}]\n", "0,".repeat(900_000)).repeat(5), "keys and values"),
        (format!("{{{}}}", "a,".repeat(30 << 20)), "keys in one map"),
        ("---\n".repeat(1_000_001) + &"\n".repeat(30 << 20), "documents in one file"),
    ] {
        workdir.write("large.yaml", text);
        capped(&workdir, "celln-authz eval large.yaml").fails_with(&[message]);
    }
}

#[test]
fn a_loop_of_links() {
    let workdir = Workdir::new();
    for (link, target) in [("policies/a.yaml", "b.yaml"), ("policies/b.yaml", "a.yaml")] {
        std::os::unix::fs::symlink(target, workdir.path(link)).unwrap();
    }
    capped(&workdir, "celln-authz eval policies").fails_with(&["cannot follow the link"]);
}
