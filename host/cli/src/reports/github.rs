//! Writes workflow commands, which GitHub Actions shows as annotations.

use celln_authz::Escaped;

use super::LintFinding;
use crate::places::Location;

pub fn annotation(finding: &LintFinding) -> String {
    let place = finding.item.location.as_ref().map(|Location { file, line, column }| {
        let file = data(&Escaped(file).to_string()).replace(':', "%3A").replace(',', "%2C");
        format!("file={file},line={line},col={column},")
    });
    format!(
        "::{} {}title={}::{}",
        finding.severity,
        place.unwrap_or_default(),
        finding.item.code,
        data(&finding.text())
    )
}

fn data(text: &str) -> String {
    text.replace('%', "%25").replace('\n', "%0A")
}
