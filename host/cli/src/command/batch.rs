//! `verify --batch` prints one verdict for each line of its input, as the lines arrive.

use std::io::{BufRead, BufReader, Read};
use std::path::Path;
use std::sync::mpsc::sync_channel;
use std::thread;

use anyhow::{Context, Result, ensure};
use celln_authz::{Escaped, Verifier};
use celln_authz_conformance::WireContext;
use serde::Deserialize;
use serde_json::json;

use super::Status;
use super::verdict::Verdict;
use crate::input;
use crate::output::{Output, bad, note};

/// The length of the longest line, which has room for the largest decision with every character escaped.
const MAX_LINE_BYTES: usize = 4 << 20;
/// The most bytes that are skipped in search of the end of a line that is over the limit.
const MAX_SKIPPED_BYTES: u64 = 256 << 20;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Line {
    credential: String,
    decision: String,
    context: WireContext,
}

/// The lines that arrived together, each with its number.
type Burst = Vec<(u64, Result<Line>)>;

pub fn run(verifier: &Verifier, path: &Path, output: &mut Output) -> Result<Status> {
    let mut lines = Lines {
        input: BufReader::with_capacity(256 << 10, input::open(path)?),
        line: Vec::new(),
        number: 0,
    };
    // A second thread parses the next burst while this one verifies the current burst.
    let (sender, bursts) = sync_channel(1);
    let reader = thread::spawn(move || {
        while let Some(burst) = lines.next_burst()? {
            if sender.send(burst).is_err() {
                break;
            }
        }
        anyhow::Ok(())
    });
    let mut status = None;
    for burst in bursts {
        for (number, line) in burst {
            status = status.max(Some(answer(verifier, number, line, output)?));
        }
        // A caller may wait for an answer before it sends the next line, so no answer may stay in the buffer.
        output.flush()?;
    }
    reader
        .join()
        .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        .with_context(|| input::unreadable(path))?;
    Ok(status.unwrap_or_else(|| {
        note("the batch is empty");
        Status::Allowed
    }))
}

fn answer(
    verifier: &Verifier,
    number: u64,
    line: Result<Line>,
    output: &mut Output,
) -> Result<Status> {
    match line {
        Ok(Line { credential, decision, context }) => {
            let verdict = Verdict::of(
                &verifier.verify(credential, decision, &context.into()),
                verifier.component(),
            )?;
            output.result(&verdict, || format!("line {number}: {}", verdict.text()))?;
            Ok(verdict.status())
        }
        Err(error) => {
            let error = error.to_string();
            output.result(&json!({"error": error, "line": number}), || {
                format!("line {number}: {} {}", bad("error"), Escaped(&error))
            })?;
            Ok(Status::NoAnswer)
        }
    }
}

struct Lines {
    input: BufReader<Box<dyn Read + Send>>,
    line: Vec<u8>,
    number: u64,
}

impl Lines {
    /// Waits for one line, and returns it with any others that came with it. Returns `None` at the end of the input.
    fn next_burst(&mut self) -> Result<Option<Burst>> {
        let mut burst = Burst::new();
        while self.read_line()? {
            burst.extend(parse(&self.line).transpose().map(|line| (self.number, line)));
            if self.is_cut() || !self.input.buffer().contains(&b'\n') {
                return Ok(Some(burst));
            }
        }
        Ok((!burst.is_empty()).then_some(burst))
    }

    fn read_line(&mut self) -> Result<bool> {
        if self.is_cut() {
            let skipped = (&mut self.input).take(MAX_SKIPPED_BYTES).skip_until(b'\n')?;
            ensure!(
                (skipped as u64) < MAX_SKIPPED_BYTES,
                "line {} has no end within {} MiB",
                self.number,
                MAX_SKIPPED_BYTES >> 20
            );
        }
        self.line.clear();
        self.number += 1;
        Ok((&mut self.input).take(MAX_LINE_BYTES as u64 + 1).read_until(b'\n', &mut self.line)? > 0)
    }

    fn is_cut(&self) -> bool {
        self.line.len() > MAX_LINE_BYTES && !self.line.ends_with(b"\n")
    }
}

/// Parses one line of the batch. Returns `None` if the line is blank.
fn parse(bytes: &[u8]) -> Result<Option<Line>> {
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
