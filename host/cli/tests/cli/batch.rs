use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use serde_json::{Value, json};

use crate::credentials::issued;
use crate::*;

const BATCH: &str = "verify --jwks jwks.json --batch - --format json";

fn good_line(workdir: &Workdir) -> Value {
    let context: Value = workdir.read("context.json").parse().unwrap();
    json!({"credential": workdir.read("credential.jws").trim_end(), "decision": workdir.read("decision.json"), "context": context})
}

#[test]
fn each_line_gets_its_verdict_in_order_and_the_worst_sets_the_status() {
    let workdir = issued("execution.start");
    let good = good_line(&workdir);
    let mut late = good.clone();
    late["context"]["now"] = 1_790_000_099.into();
    workdir.pipe(format!("\u{feff}{good}\r\n\r\n{good}"), BATCH).exits(0);
    workdir.pipe(format!("{late}\n{good}\n"), BATCH).exits(1);

    let credential = &good["credential"];
    let long = "x".repeat(5 << 20);
    let run = workdir
        .pipe(
            [
                format!("{good}\n{{\n\n{credential}\n{long}\n").as_bytes(),
                b"\xff\n",
                format!("{late}\n").as_bytes(),
            ]
            .concat(),
            BATCH,
        )
        .exits(2);
    let summary: Vec<_> = run
        .lines()
        .iter()
        .map(|line| json!([line["reason"].as_str().or(line["outcome"].as_str()), line["line"]]))
        .collect();
    assert_eq!(
        json!(summary),
        json!([
            ["accept", null],
            [null, 2],
            [null, 4],
            [null, 5],
            [null, 6],
            ["AUTH_TIME_EXPIRED", null]
        ])
    );
    assert!(!run.stdout.contains(credential.as_str().unwrap()));
}

#[test]
fn a_verdict_comes_before_the_next_line_is_sent() {
    let workdir = issued("execution.start");
    let mut child =
        workdir.command(BATCH).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut answers = BufReader::new(child.stdout.take().unwrap()).lines();
    for _ in 0..3 {
        writeln!(child.stdin.as_ref().unwrap(), "{}", good_line(&workdir)).unwrap();
        assert!(answers.next().unwrap().unwrap().contains("\"accept\""));
    }
    assert!(child.wait().unwrap().success());
}

#[test]
fn half_of_each_form_is_a_usage_error() {
    let workdir = Workdir::new();
    for arguments in ["", "--credential a", "--batch a --credential a --decision a --context a"] {
        workdir.run(&format!("verify --jwks a {arguments}")).fails_with(&["Usage"]);
    }
}
