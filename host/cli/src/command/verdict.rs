//! A verdict on a credential or a decision, as the commands print it.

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
    /// A mistake or a fault is no verdict, and is the error.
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

/// For a command whose text is a document to redirect into a file, which a refusal must not fill.
pub fn report_refusal(error: Error, component: &Component, output: &mut Output) -> Result<Status> {
    let verdict = Verdict::of(&Err::<(), _>(error), component)?;
    match output.format {
        Format::Json => output.json(&verdict)?,
        _ => anstream::eprintln!("{}", verdict.text()),
    }
    Ok(verdict.status())
}
