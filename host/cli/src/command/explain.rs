use anyhow::{Context, Result};
use serde_json::json;

use super::Status;
use crate::codes;
use crate::output::{Output, strong};

#[derive(clap::Args)]
pub struct Arguments {
    /// Such as AUTH_TOOL_UNKNOWN or tool-not-in-policy [default: all of them]
    code: Option<String>,
}

impl Arguments {
    pub fn run(self, output: &mut Output) -> Result<Status> {
        let mut lines = codes::all()
            .filter(|(code, _)| {
                self.code.as_ref().is_none_or(|wanted| wanted.eq_ignore_ascii_case(code))
            })
            .peekable();
        lines.peek().context("there is no such code; `explain` alone lists them all")?;
        for (code, meaning) in lines {
            output.result(&json!({"code": code, "meaning": meaning}), || {
                format!("{}: {meaning}", strong(code))
            })?;
        }
        Ok(Status::Allowed)
    }
}
