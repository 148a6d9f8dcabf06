//! Runs the commands that `init --services` prints, including `run`.

use std::process::Command;

use celln_authz_rig::Service;
use celln_authz_testing::{items, repository, text};

use crate::*;

#[tokio::test(flavor = "multi_thread")]
async fn the_printed_commands_take_a_run_through_the_services() {
    let folder = tempfile::tempdir().unwrap();
    let command = |line: &str| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_celln-authz"));
        command
            .args(&shlex::split(line).unwrap()[1..])
            .current_dir(&folder)
            .env("XDG_CACHE_HOME", repository("target/tmp"));
        command
    };
    let init = "celln-authz init --services 'my trial' --format json";
    let printed: Value = serde_json::from_slice(&command(init).output().unwrap().stdout).unwrap();
    assert!(failure(command(init)).contains("nothing was written"));
    let run = text(&printed["run"]);
    assert!(failure(command(run)).contains("resolver gave no answer"));

    let _servers =
        Vec::from_iter(items(&printed["start"]).map(|line| Service::start(command(text(line)))));
    for (name, status, says) in [
        ("first", 0, "Succeeded: \"Paris.\""),
        ("first", 1, "starts only once"),
        ("missing", 1, "AUTH_POLICY_WITHDRAWN"),
        ("second", 0, "the budget is closed"),
    ] {
        let output = command(&run.replace("first", name)).output().unwrap();
        let printed = String::from_utf8_lossy(&output.stdout);
        assert!(
            output.status.code() == Some(status) && printed.contains(says),
            "{name}: {output:?}"
        );
        assert_eq!(
            printed.contains("admission cleanup"),
            status == 0,
            "only its own start is cleaned up"
        );
    }
}
