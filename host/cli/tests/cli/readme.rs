//! The manual's terminal sessions, run as they are written.
#![cfg(unix)]

use std::fs;
use std::process::Command;

use crate::*;

/// In a `console` block, a line after `$ ` is run, and the lines below it must begin its output,
/// up to a line of `…`.
#[test]
fn every_session_prints_what_it_shows() {
    let pages = fs::read_dir(repository("docs")).unwrap().map(|entry| entry.unwrap().path());
    let pages = pages.filter(|path| path.is_file());
    let mut commands = 0;
    for page in pages.chain([repository("README.md")]) {
        let (workdir, manual) = (Workdir::new(), fs::read_to_string(&page).unwrap());
        let blocks =
            manual.split("```console").skip(1).map(|rest| rest.split("```").next().unwrap());
        for step in blocks.flat_map(|block| block.split("\n$ ").skip(1)) {
            let step = step.replace("\\\n", "");
            let (command, shown) = step.split_once('\n').unwrap_or((&step, ""));
            let script = command
                .replace("celln-authz ", "\"$BINARY\" ")
                .replace("cargo host ", "\"$BINARY\" ");
            let mut shell = Command::new("sh");
            shell
                .current_dir(&workdir.0)
                .env("BINARY", env!("CARGO_BIN_EXE_celln-authz"))
                .env("XDG_CACHE_HOME", env!("CARGO_TARGET_TMPDIR"));
            let output = shell.env_remove("CLICOLOR_FORCE").args(["-c", &script]).output().unwrap();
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
