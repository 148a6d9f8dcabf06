use anyhow::Result;
use celln_authz::{Component, Escaped};
use serde_json::json;

use super::Status;
use crate::output::{Output, faint, strong};

pub fn run(component: &Component, output: &mut Output) -> Result<Status> {
    let mut chapter = "";
    let components = celln_authz_demo::run(component, |step| {
        let is_new = std::mem::replace(&mut chapter, step.chapter) != step.chapter;
        output.result(&step, || {
            let heading =
                if is_new { format!("{}\n", strong(step.chapter)) } else { String::new() };
            format!(
                "{heading}  {} {}  {}",
                faint(format_args!("{:<18}", step.call)),
                step.status,
                Escaped(&step.says)
            )
        })?;
        Ok(output.flush()?)
    })?;
    output.result(&json!({"components": components}), || {
        let lines = components.iter().map(|(service, digest)| {
            format!("\n  {} {}", faint(format_args!("{service:<18}")), Escaped(digest))
        });
        strong("One component at every boundary") + &lines.collect::<String>()
    })?;
    Ok(Status::Allowed)
}
