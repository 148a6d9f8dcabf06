//! Writes a run's verdict for people to read.

use annotate_snippets::Level;
use celln_authz::{Denial, Escaped, Finding};

use super::Evaluation;
use crate::output::{bad, count, good, strong};

impl Evaluation<'_> {
    /// Returns the verdict and its warnings as paragraphs, with a line break after the last.
    pub fn text(&self) -> String {
        let run =
            strong(format_args!("{}/{}", Escaped(&self.run.namespace), Escaped(&self.run.name)));
        let mut paragraphs = match &self.verdict {
            Ok(resolution) => {
                vec![format!("{} {run}\n{}", good("accept"), self.accepted(resolution))]
            }
            Err(denial) => self.refused(&run, denial),
        };
        paragraphs
            .extend(self.warnings().iter().map(|warning| self.diagnostic(Level::WARNING, warning)));
        paragraphs.join("\n\n") + "\n"
    }

    fn refused(&self, run: &str, denial: &Denial) -> Vec<String> {
        let more = if denial.truncated { "more than " } else { "" };
        let heading = format!(
            "{} {run}: {}, {more}{}",
            bad("reject"),
            denial.reason,
            count(denial.findings.len(), "blocker")
        );
        [heading]
            .into_iter()
            .chain(denial.findings.iter().map(|finding| self.diagnostic(Level::ERROR, finding)))
            .collect()
    }

    fn diagnostic(&self, level: Level<'static>, finding: &Finding) -> String {
        self.places.diagnostic(level, &self.places.explained(finding))
    }
}
