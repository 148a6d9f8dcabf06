use annotate_snippets::Level;
use anyhow::{Result, ensure};
use celln_authz::{Component, Escaped, Kind, field_name};
use celln_authz_workbench::Folder;
use celln_authz_workbench::cases::{self, Case, Coverage, Mismatch, Runner};
use serde_json::{Value, json};

use super::Status;
use super::eval::Evaluation;
use crate::diagnostic::Diagnostic;
use crate::output::{Format, Output, bad, count, faint, good, indented, plain};
use crate::places::Places;
use crate::reports::junit::{self, Tested};
use crate::{manifests, progress};

#[derive(clap::Args)]
#[command(after_help = "A case is in a YAML file beside the policies:

  apiVersion: celln-authz/v1
  kind: PolicyTest
  cases:
    - name: the standard tier has no notes
      run: support/triage
      patch: # JSON merge patches, for `run`, `Kind/name` or `Kind/namespace/name`
        run: {spec: {cellnSelection: {clusterToolRefs: [{name: save-note, revision: r1}]}}}
      expect: # or `outcome` (accept or reject), `warnings`, or part of `decision` or `runtimeLimits`
        reason: AUTH_TOOL_UNKNOWN
        findings: [tool-not-in-policy]

A file or a case may also add whole manifests under `objects`, and a case may `remove` some.")]
pub struct Arguments {
    #[command(flatten)]
    input: manifests::Input,
    #[command(flatten)]
    default: manifests::Namespace,
    /// Run only the cases whose name or file has this text
    #[arg(long, value_name = "TEXT")]
    filter: Option<String>,
    /// List the tools, routes, profiles and ceilings in policies that no case depends on
    #[arg(long)]
    coverage: bool,
    /// Exit 1 if `--coverage` lists any
    #[arg(long, requires = "coverage")]
    strict: bool,
}

impl Arguments {
    pub fn run(self, component: &Component, output: &mut Output) -> Result<Status> {
        let (sources, options) = self.input.read(&self.default)?;
        let manifests = manifests::load(&sources, &options, component)?;
        let cases = self.select(cases::load(component, &manifests, &options)?)?;
        ensure!(
            !self.coverage || manifests.keys(Kind::CellnExecutionPolicy).next().is_some(),
            "`--coverage` has no policy to cover: those under a test's `objects` do not count"
        );
        let folder = Folder::new(component, &manifests);
        let (mut runner, mut coverage, mut tested) =
            (Runner::new(&folder), Coverage::default(), Vec::new());
        let mut progress = progress::bar();
        // Each batch parses the objects again, and a small one keeps to memory that is warm.
        for batch in cases.chunks((4 * folder.cluster.objects.len()).clamp(192, Folder::BATCH)) {
            for (case, verdict) in batch.iter().zip(runner.run(batch)?) {
                let places = Places { manifests: &manifests, case: Some(case) };
                let evaluation = Evaluation {
                    run: &case.run,
                    verdict: &verdict,
                    places,
                    assumed: &runner.assumed,
                };
                let mismatches = case.mismatches(&verdict);
                if self.coverage && mismatches.is_empty() {
                    coverage.add(case, &verdict);
                }
                tested.push(report(case, &mismatches, &evaluation, component, output)?);
            }
            progress(tested.len(), cases.len());
        }
        drop(progress);

        let failed = tested.iter().filter(|case| case.failure.is_some()).count();
        let mut summary = format!(
            "\n{}: {} passed, {failed} failed",
            count(cases.len(), "case"),
            cases.len() - failed
        );
        let mut is_passed = failed == 0;
        if self.coverage {
            let (entries, uncovered) = coverage.uncovered(&folder, &mut progress::bar())?;
            for remark in &uncovered {
                let (places, text) = (Places::new(&manifests), |places: Places<'_>| {
                    format!("\n{}", places.diagnostic(Level::WARNING, remark))
                });
                match output.format {
                    Format::Junit if self.strict => {
                        let failure = Some((remark.words.message.clone(), plain(&text(places))));
                        tested.push(Tested {
                            file: "coverage".into(),
                            name: remark.words.message.clone(),
                            failure,
                        });
                    }
                    Format::Junit => anstream::eprintln!("{}", text(places)),
                    _ => output.result(&places.item(remark), || text(places))?,
                }
            }
            summary += &format!(
                "; they depend on {} of {entries} policy entries",
                entries - uncovered.len()
            );
            is_passed &= uncovered.is_empty() || !self.strict;
        }
        match output.format {
            Format::Junit => output.bytes(&junit::report(&tested)?)?,
            Format::Json => {}
            _ => output.text(summary)?,
        }
        Ok(Status::of(is_passed))
    }

    fn select<'m>(&self, mut cases: Vec<Case<'m>>) -> Result<Vec<Case<'m>>> {
        let total = cases.len();
        ensure!(
            total > 0,
            "there is no case to run: no file has `kind: PolicyTest`. `test --help` shows one"
        );
        if let Some(text) = &self.filter {
            cases.retain(|case| case.name.contains(text) || case.position("").file.contains(text));
            ensure!(
                !cases.is_empty(),
                "the filter `{text}` matches no name or file among {}",
                count(total, "case")
            );
        }
        Ok(cases)
    }
}

fn report(
    case: &Case<'_>,
    mismatches: &[Mismatch],
    evaluation: &Evaluation<'_>,
    component: &Component,
    output: &mut Output,
) -> Result<Tested> {
    let (position, name) = (case.position("/name"), Escaped(&case.name));
    let failure = mismatches.first().map(|first| {
        let paragraphs =
            mismatches.iter().map(|mismatch| diagnostic(case, mismatch)).chain([evaluation.text()]);
        (sentence(first), paragraphs.collect::<Vec<_>>().join("\n\n"))
    });
    match (output.format, &failure) {
        (Format::Junit, _) => {}
        (Format::Json, _) => {
            let mut line = json!({"name": case.name, "file": position.file, "line": position.line, "passed": failure.is_none()});
            if let Some((message, _)) = &failure {
                let mismatch = |Mismatch { path, expected, actual }: &Mismatch| json!({"field": field_name(path), "expected": expected, "actual": actual, "line": case.position(&format!("/expect{path}")).line});
                (line["message"], line["mismatches"]) =
                    (json!(message), mismatches.iter().map(mismatch).collect());
                line["result"] = serde_json::to_value(evaluation.json(component)?)?;
            }
            output.json(&line)?;
        }
        (_, None) => output.text(format_args!(
            "{} {name}  {}",
            good("pass"),
            faint(format_args!("{}:{}", Escaped(&position.file), position.line))
        ))?,
        (_, Some((_, text))) => {
            output.text(format_args!("{} {name}\n\n{}\n", bad("FAIL"), indented(text)))?
        }
    }
    Ok(Tested {
        file: position.file,
        name: case.name.clone(),
        failure: failure.map(|(message, text)| (message, plain(&text))),
    })
}

fn diagnostic(case: &Case<'_>, mismatch: &Mismatch) -> String {
    let position = case.position(&format!("/expect{}", mismatch.path));
    let (message, label) =
        (sentence(mismatch), format!("found {}", shown(mismatch.actual.as_ref())));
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
