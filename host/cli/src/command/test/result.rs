//! Prints the result of one case or invariant.

use std::io;

use celln_authz::Escaped;
use celln_authz_manifests::Position;
use serde_json::{Value, json};

use crate::output::{Format, Output, bad, faint, good, indented, plain};
use crate::reports::junit::JunitCase;

pub struct TestResult {
    pub name: String,
    pub position: Position,
    pub failure: Option<TestFailure>,
}

/// The explanation of a failed test. Its texts are already escaped for a terminal.
pub struct TestFailure {
    pub message: String,
    pub text: String,
    /// A JSON object whose members are added to the test's line of JSON.
    pub details: Value,
}

impl TestResult {
    /// Prints the result, and returns it for the JUnit report, which can only be written at the end.
    pub fn print(self, output: &mut Output) -> io::Result<JunitCase> {
        let Self { name, position: Position { file, line, .. }, failure } = self;
        match (output.format, &failure) {
            (Format::Junit, _) => {}
            (Format::Json, _) => {
                let mut result =
                    json!({"name": name, "file": file, "line": line, "passed": failure.is_none()});
                if let (Some(members), Some(TestFailure { message, details, .. })) =
                    (result.as_object_mut(), &failure)
                {
                    members.insert("message".into(), json!(message));
                    members.extend(details.as_object().cloned().unwrap_or_default());
                }
                output.json(&result)?;
            }
            (_, None) => {
                let place = faint(format_args!("{}:{line}", Escaped(&file)));
                output.text(format_args!("{} {}  {place}", good("pass"), Escaped(&name)))?
            }
            (_, Some(TestFailure { text, .. })) => output.text(format_args!(
                "{} {}\n\n{}\n",
                bad("FAIL"),
                Escaped(&name),
                indented(text)
            ))?,
        }
        Ok(JunitCase {
            file,
            name,
            failure: failure.map(|failure| (failure.message, plain(&failure.text))),
        })
    }
}
