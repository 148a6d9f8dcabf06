//! Prints the result of one case or invariant.

use std::io;

use celln_authz::Escaped;
use celln_authz_manifests::Position;
use serde_json::{Value, json};

use crate::output::{Format, Output, bad, faint, good, indented, plain};
use crate::reports::junit::Tested;

pub struct TestResult {
    pub name: String,
    pub position: Position,
    pub failure: Option<Failure>,
}

/// Its texts are escaped for a terminal.
pub struct Failure {
    pub message: String,
    pub text: String,
    /// An object whose members join the line of JSON.
    pub details: Value,
}

impl TestResult {
    /// A JUnit report is written at the end, from what this returns.
    pub fn print(self, output: &mut Output) -> io::Result<Tested> {
        let Self { name, position: Position { file, line, .. }, failure } = self;
        match (output.format, &failure) {
            (Format::Junit, _) => {}
            (Format::Json, _) => {
                let mut result =
                    json!({"name": name, "file": file, "line": line, "passed": failure.is_none()});
                if let Some(Failure { message, details, .. }) = &failure {
                    result["message"] = json!(message);
                    details
                        .as_object()
                        .into_iter()
                        .flatten()
                        .for_each(|(key, value)| result[key] = value.clone());
                }
                output.json(&result)?;
            }
            (_, None) => {
                let place = faint(format_args!("{}:{line}", Escaped(&file)));
                output.text(format_args!("{} {}  {place}", good("pass"), Escaped(&name)))?
            }
            (_, Some(Failure { text, .. })) => output.text(format_args!(
                "{} {}\n\n{}\n",
                bad("FAIL"),
                Escaped(&name),
                indented(text)
            ))?,
        }
        Ok(Tested {
            file,
            name,
            failure: failure.map(|failure| (failure.message, plain(&failure.text))),
        })
    }
}
