//! Writes one self-contained HTML page, with a matrix of namespaces against what they may use.
//!
//! The page holds its data as JSON, and its script writes users' text only as text nodes. Its content security policy
//! allows that one script and that one style sheet, and no request of any kind.

mod cells;
mod matrix;

use std::collections::BTreeSet;

use anyhow::Result;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use celln_authz::{Kind, ObjectKey};
use celln_authz_authoring::Folder;
use serde::Serialize;
use sha2::{Digest, Sha256};

use crate::output::count;
use cells::Sheet;
use matrix::Matrix;

const STYLE: &str = include_str!("page.css");
const SCRIPT: &str = include_str!("page.js");

/// The words above the matrix.
#[derive(Serialize)]
pub struct Report {
    pub title: String,
    pub summary: String,
    pub sections: Vec<Section>,
}

/// A line that opens to show more.
#[derive(Serialize)]
pub struct Section {
    /// A word or two that say what kind of line it is, such as `wider`.
    pub mark: &'static str,
    pub title: String,
    pub lines: Vec<String>,
}

pub fn of_effective(folder: &Folder<'_>, namespaces: &[&ObjectKey]) -> Result<String> {
    let mut matrix = Matrix::default();
    for some in namespaces.chunks(Folder::BATCH) {
        for (namespace, sheet) in some.iter().zip(Sheet::of_each(folder, some)?) {
            matrix.add(&namespace.name, sheet);
        }
    }
    let summary = format!(
        "{} in {}",
        count(namespaces.len(), "namespace"),
        count(matrix.row_count(), "group")
    );
    render(
        &Report { title: "What each namespace may use".into(), summary, sections: Vec::new() },
        matrix,
        false,
    )
}

pub fn of_diff(sides: [&Folder<'_>; 2], report: Report) -> Result<String> {
    let namespaces =
        BTreeSet::from_iter(sides.iter().flat_map(|side| side.manifests.keys(Kind::Namespace)));
    let mut matrix = Matrix::default();
    for some in Vec::from_iter(namespaces).chunks(Folder::BATCH) {
        let [before, after] = sides.map(|side| Sheet::of_each(side, some));
        for (namespace, (before, after)) in some.iter().zip(before?.into_iter().zip(after?)) {
            matrix.add(&namespace.name, after.compared_with(before));
        }
    }
    render(&report, matrix, true)
}

fn render(report: &Report, matrix: Matrix, is_diff: bool) -> Result<String> {
    let data =
        serde_json::json!({"report": report, "matrix": matrix.into_json(), "isDiff": is_diff});
    // With no `<` in it, nothing in the data can end its script element.
    let data = serde_json::to_string(&data)?.replace('<', "\\u003c");
    // A browser turns CRLF into LF before it hashes the text, and a checkout may have put CRLF in these files.
    let hash = |text: &str| STANDARD.encode(Sha256::digest(text.replace("\r\n", "\n")));
    Ok(format!(
        include_str!("page.html"),
        style_hash = hash(STYLE),
        script_hash = hash(SCRIPT),
        style = STYLE,
        script = SCRIPT,
        data = data,
    ))
}
