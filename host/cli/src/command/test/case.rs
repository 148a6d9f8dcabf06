//! Says how a failed case differs from what it expects.

use annotate_snippets::Level;
use anyhow::Result;
use celln_authz::{Component, Escaped, field_name};
use celln_authz_authoring::cases::{Case, Mismatch};
use serde_json::{Value, json};

use super::result::{TestFailure, TestResult};
use crate::command::eval::Evaluation;
use crate::diagnostic::Diagnostic;

pub fn result(
    case: &Case<'_>,
    mismatches: &[Mismatch],
    evaluation: &Evaluation<'_>,
    component: &Component,
) -> Result<TestResult> {
    let failure = |first| {
        let paragraphs =
            mismatches.iter().map(|mismatch| diagnostic(case, mismatch)).chain([evaluation.text()]);
        let mismatches = mismatches.iter().map(|Mismatch { path, expected, actual }| {
            let line = case.position(&format!("/expect{path}")).line;
            json!({"field": field_name(path), "expected": expected, "actual": actual, "line": line})
        });
        anyhow::Ok(TestFailure {
            message: sentence(first),
            text: Vec::from_iter(paragraphs).join("\n\n"),
            details: json!({"mismatches": Value::from_iter(mismatches), "result": evaluation.json(component)?}),
        })
    };
    Ok(TestResult {
        name: case.name.clone(),
        position: case.position("/name"),
        failure: mismatches.first().map(failure).transpose()?,
    })
}

fn diagnostic(case: &Case<'_>, mismatch: &Mismatch) -> String {
    let position = case.position(&format!("/expect{}", mismatch.path));
    let message = sentence(mismatch);
    let label = format!("found {}", shown(mismatch.actual.as_ref()));
    let help = "correct the policies or the case; the verdict follows";
    Diagnostic {
        level: Level::ERROR,
        code: None,
        message: &message,
        places: vec![(&position, &label)],
        help,
    }
    .render()
}

fn sentence(Mismatch { path, expected, actual }: &Mismatch) -> String {
    format!(
        "`{}`: expected {}, found {}",
        field_name(path),
        shown(Some(expected)),
        shown(actual.as_ref())
    )
}

fn shown(value: Option<&Value>) -> String {
    const MAX_BYTES: usize = 200;
    let text = value.map_or("nothing".into(), Value::to_string);
    let cut = text.floor_char_boundary(MAX_BYTES);
    format!("{}{}", Escaped(&text[..cut]), if cut < text.len() { "..." } else { "" })
}
