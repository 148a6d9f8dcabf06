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

/// In a `console` block, each line after `$ ` is run. The lines below it must be its output or, if they end in a line
/// of `…`, the start of its output.
#[test]
fn every_session_prints_what_it_shows() {
    let pages = fs::read_dir(repository("docs")).unwrap().map(|entry| entry.unwrap().path());
    let pages = pages.filter(|path| path.is_file());
    let mut commands = 0;
    for page in pages.chain([repository("README.md")]) {
        let workdir = Workdir::new();
        let mut groups = ProcessGroups::default();
        let manual = fs::read_to_string(&page).unwrap();
        let blocks =
            manual.split("```console").skip(1).map(|rest| rest.split("```").next().unwrap());
        for step in blocks.flat_map(|block| block.split("\n$ ").skip(1)) {
            let step = step.replace("\\\n", "");
            let (command, shown) = step.split_once('\n').unwrap_or((&step, ""));
            let script = command
                .replace("celln-authz ", "\"$BINARY\" ")
                .replace("cargo host ", "\"$BINARY\" ");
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
                None => assert_eq!(
                    printed.trim_end(),
                    shown.trim_end(),
                    "{}: {command}",
                    page.display()
                ),
            }
            commands += 1;
        }
    }
    assert!(commands > 5);
}
