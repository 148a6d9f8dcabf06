//! `verify --batch`: one verdict for each line, as the lines come.

use std::borrow::Cow;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use celln_authz::{Escaped, Verifier};
use celln_authz_conformance::WireContext;
use serde::Deserialize;
use serde_json::json;

use super::Status;
use super::verdict::Verdict;
use crate::input;
use crate::output::{Output, bad, note};

/// Room for the largest decision with every character escaped.
const MAX_LINE_BYTES: usize = 4 << 20;
/// How far to look for the end of a line that is over the limit.
const MAX_SKIPPED_BYTES: u64 = 256 << 20;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Line<'a> {
    #[serde(borrow)]
    credential: Cow<'a, str>,
    #[serde(borrow)]
    decision: Cow<'a, str>,
    context: WireContext,
}

pub fn run(verifier: &Verifier, path: &Path, output: &mut Output) -> Result<Status> {
    let mut lines = BufReader::with_capacity(256 << 10, input::open(path)?);
    let (mut bytes, mut status) = (Vec::new(), Status::Allowed);
    for number in 1_u64.. {
        // Whoever waits for an answer before sending the next line must get it.
        if !lines.buffer().contains(&b'\n') {
            output.flush()?;
        }
        bytes.clear();
        if (&mut lines)
            .take(MAX_LINE_BYTES as u64 + 1)
            .read_until(b'\n', &mut bytes)
            .with_context(|| input::unreadable(path))?
            == 0
        {
            if number == 1 {
                note("the batch is empty");
            }
            break;
        }
        match parse(&bytes) {
            Ok(None) => {}
            Ok(Some(line)) => {
                let result =
                    verifier.verify(&*line.credential, &*line.decision, &line.context.into());
                let verdict = Verdict::of(&result, verifier.component())?;
                output.result(&verdict, || format!("line {number}: {}", verdict.text()))?;
                status = status.max(verdict.status());
            }
            Err(error) => {
                let error = error.to_string();
                output.result(&json!({"error": error, "line": number}), || {
                    format!("line {number}: {} {}", bad("error"), Escaped(&error))
                })?;
                status = Status::NoAnswer;
            }
        }
        if bytes.len() > MAX_LINE_BYTES && !bytes.ends_with(b"\n") {
            let skipped = (&mut lines)
                .take(MAX_SKIPPED_BYTES)
                .skip_until(b'\n')
                .with_context(|| input::unreadable(path))?;
            ensure!(
                (skipped as u64) < MAX_SKIPPED_BYTES,
                "line {number} has no end within {} MiB",
                MAX_SKIPPED_BYTES >> 20
            );
        }
    }
    Ok(status)
}

/// None for a blank line.
fn parse(bytes: &[u8]) -> Result<Option<Line<'_>>> {
    ensure!(
        bytes.len() <= MAX_LINE_BYTES,
        "the line is over the limit of {} MiB",
        MAX_LINE_BYTES >> 20
    );
    let text = str::from_utf8(bytes)
        .context("the line is not valid UTF-8")?
        .trim_start_matches('\u{feff}')
        .trim();
    (!text.is_empty()).then(|| input::json(text)).transpose()
}
