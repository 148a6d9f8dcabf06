use anyhow::Result;
use celln_authz::{Component, Escaped};
use serde_json::json;

use super::Status;
use crate::output::{Output, faint, strong};

pub fn run(component: &Component, output: &mut Output) -> Result<Status> {
    let components = celln_authz_demo::demo(component, &mut super::run::printer(output))?;
    output.result(&json!({"components": components}), || {
        let lines = components.iter().map(|(service, digest)| {
            format!("\n  {} {}", faint(format_args!("{service:<18}")), Escaped(digest))
        });
        strong("One component at every boundary") + &lines.collect::<String>()
    })?;
    Ok(Status::Allowed)
}
