//! Runs the manual's terminal sessions as they are written.
#![cfg(all(unix, feature = "services"))]

use std::fs;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use crate::*;

/// The process groups of a page's commands. Servers that the page started end with it, even if the test fails.
#[derive(Default)]
struct ProcessGroups(Vec<u32>);

impl Drop for ProcessGroups {
    fn drop(&mut self) {
        for group in &self.0 {
            let group = rustix::process::Pid::from_raw(*group as i32).unwrap();
            let _ = rustix::process::kill_process_group(group, rustix::process::Signal::KILL);
        }
    }
}

fn blocks<'p>(page: &'p str, language: &'p str) -> impl Iterator<Item = &'p str> {
    page.split("```").skip(1).step_by(2).filter_map(move |block| block.strip_prefix(language))
}

/// Runs each line after `$ ` in the page's `console` blocks, and returns how many there are. The lines below it must
/// be its output or, if they end in a line of `…`, the start of its output.
fn run_sessions(page: &Path, workdir: &Workdir) -> usize {
    let mut groups = ProcessGroups::default();
    let manual = fs::read_to_string(page).unwrap();
    let mut commands = 0;
    for step in blocks(&manual, "console").flat_map(|block| block.split("\n$ ").skip(1)) {
        let step = step.replace("\\\n", "");
        let (command, shown) = step.split_once('\n').unwrap_or((&step, ""));
        let script =
            command.replace("celln-authz ", "\"$BINARY\" ").replace("cargo host ", "\"$BINARY\" ");
        let shell = Command::new("sh")
            .args(["-c", &script])
            .current_dir(&workdir.0)
            .env("BINARY", env!("CARGO_BIN_EXE_celln-authz"))
            .env("XDG_CACHE_HOME", env!("CARGO_TARGET_TMPDIR"))
            .env_remove("CLICOLOR_FORCE")
            .process_group(0)
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        // Only a command with a background job leaves its group alive, so no other number could be reused.
        if script.contains(" & ") {
            groups.0.push(shell.id());
        }
        let output = shell.wait_with_output().unwrap();
        let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        match shown.split_once('…') {
            Some((start, _)) => {
                assert!(printed.starts_with(start), "{}: {command}\n{printed}", page.display())
            }
            None => {
                assert_eq!(printed.trim_end(), shown.trim_end(), "{}: {command}", page.display())
            }
        }
        commands += 1;
    }
    commands
}

#[test]
fn every_session_prints_what_it_shows() {
    let pages = fs::read_dir(repository("docs")).unwrap().map(|entry| entry.unwrap().path());
    let pages = pages.filter(|path| path.is_file()).chain([repository("README.md")]);
    assert!(pages.map(|page| run_sessions(&page, &Workdir::new())).sum::<usize>() > 5);
}

/// The tutorial's own commands make the files, so that the programs get them just as a reader's would.
#[test]
#[ignore = "needs Go"]
fn the_embedders_programs_admit_the_credential_and_refuse_the_forgery() {
    let workdir = Workdir::new();
    let page = repository("docs/tutorial-embedder.md");
    run_sessions(&page, &workdir);
    let tutorial = fs::read_to_string(page).unwrap();
    workdir.write("main.go", blocks(&tutorial, "go").next().unwrap());
    let go = || {
        let mut go = Command::new("go");
        go.current_dir(repository("sdk/go")).arg("run").arg(workdir.path("main.go"));
        go
    };
    // `cargo test` builds the examples of the library too.
    let rust = || {
        let binary = Path::new(env!("CARGO_BIN_EXE_celln-authz"));
        Command::new(binary.with_file_name("examples").join("verify"))
    };
    let programs: [(&dyn Fn() -> Command, _); 2] =
        [(&go, "AUTH_DECISION_DIGEST_MISMATCH"), (&rust, "DecisionDigestMismatch")];
    for (program, reason) in programs {
        let [genuine, forged] = ["decision.json", "forged.json"].map(|decision| {
            let files = ["jwks.json", "credential.jws", decision];
            program().args(files.map(|file| workdir.path("trial").join(file))).output().unwrap()
        });
        assert_eq!(genuine.stdout, b"admitted triage\n", "{genuine:?}");
        assert!(String::from_utf8_lossy(&forged.stderr).contains(reason), "{forged:?}");
    }
}
