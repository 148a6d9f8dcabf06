//! Holds a verdict on a credential or a decision, in the form that the commands print.

use anyhow::Result;
use celln_authz::{Component, Error};
use celln_authz_conformance::Answer;
use serde::Serialize;

use super::Status;
use crate::output::{Format, Output, bad, good};

#[derive(Serialize)]
pub struct Verdict<'a> {
    #[serde(flatten)]
    answer: Answer,
    #[serde(skip_serializing_if = "Option::is_none")]
    message: Option<String>,
    component: &'a str,
}

impl<'a> Verdict<'a> {
    /// Turns an accept or a refusal into a verdict. A mistake or a fault is not a verdict, and is returned as the
    /// error.
    pub fn of<T>(result: &Result<T, Error>, component: &'a Component) -> Result<Self, Error> {
        let message = match result {
            Ok(_) => None,
            Err(Error::Refused(refusal)) => Some(refusal.message()),
            Err(other) => Some(other.to_string()),
        };
        Ok(Self {
            answer: Answer::of(result).map_err(Clone::clone)?,
            message,
            component: component.sha256(),
        })
    }

    pub fn status(&self) -> Status {
        Status::of(self.answer.reason.is_none())
    }

    pub fn text(&self) -> String {
        match (self.answer.reason, &self.message) {
            (Some(reason), Some(message)) => {
                format!("{} {reason}: {message}", bad(self.answer.outcome))
            }
            _ => good(self.answer.outcome),
        }
    }
}

/// Reports a refusal for a command that prints a document. Users redirect that document into a file, so the text of a
/// refusal goes to standard error.
pub fn report_refusal(error: Error, component: &Component, output: &mut Output) -> Result<Status> {
    let verdict = Verdict::of(&Err::<(), _>(error), component)?;
    match output.format {
        Format::Json => output.json(&verdict)?,
        _ => anstream::eprintln!("{}", verdict.text()),
    }
    Ok(verdict.status())
}
