use anyhow::{Context, Result};
use celln_authz_workbench::schema::{SCHEMAS, for_kind};

use super::Status;
use crate::output::{Output, pretty};

#[derive(clap::Args)]
pub struct Arguments {
    /// Such as CellnExecutionPolicy, PolicyTest for test files, or `all` for any mix of them
    kind: String,
}

impl Arguments {
    pub fn run(self, output: &mut Output) -> Result<Status> {
        let kinds = || Vec::from_iter(SCHEMAS.keys().map(String::as_str)).join(", ");
        let schema = for_kind(&self.kind).with_context(|| {
            format!("there is no schema for `{}`. The kinds are {}, and `all`", self.kind, kinds())
        })?;
        output.result(&schema, || pretty(&schema))?;
        Ok(Status::Allowed)
    }
}
