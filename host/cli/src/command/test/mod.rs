//! `test` runs the cases and proves the invariants that are kept beside the policies.

mod case;
mod invariant;
mod result;

use annotate_snippets::Level;
use anyhow::{Result, ensure};
use celln_authz::{Component, Kind};
use celln_authz_authoring::cases::{self, Coverage, Runner, Suite};
use celln_authz_authoring::questions::prove;
use celln_authz_authoring::{ExplainedFinding, Folder};

use super::Status;
use super::eval::Evaluation;
use crate::output::{Format, Output, count, plain};
use crate::places::Places;
use crate::reports::junit::{self, JunitCase};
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

A file or a case may also add whole manifests under `objects`, and a case may `remove` some.

An invariant is proved for every namespace that could exist:

  invariants:
    - name: the standard tier never keeps notes
      namespaces: {matchLabels: {example.com/tier: standard}}
      never: {tool: save-note} # or model, origin, host, lifecycle, effects
      atMost: {maxOutputTokens: 16000} # or any other ceiling")]
pub struct Arguments {
    #[command(flatten)]
    input: manifests::Input,
    #[command(flatten)]
    default: manifests::Namespace,
    /// Run only the cases and invariants whose name or file has this text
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
        let folder = Folder::new(component, &manifests);
        let Suite { cases, invariants } = self.select(cases::load(&folder, &options)?)?;
        ensure!(
            !self.coverage || manifests.keys(Kind::CellnExecutionPolicy).next().is_some(),
            "`--coverage` has no policy to cover: those under a test's `objects` do not count"
        );
        // The proofs come first, so that nothing is printed if they cannot be decided.
        let claims = Vec::from_iter(invariants.iter().map(|invariant| &invariant.claim));
        let proofs = if claims.is_empty() { Vec::new() } else { prove(&folder, &claims)? };

        let mut runner = Runner::new(&folder);
        let mut coverage = Coverage::default();
        let mut tested = Vec::new();
        let mut progress = progress::bar();
        // Each batch parses the objects again, which favours large batches, but a small one reuses warm memory.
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
                tested
                    .push(case::result(case, &mismatches, &evaluation, component)?.print(output)?);
            }
            progress(tested.len(), cases.len());
        }
        drop(progress);
        for (invariant, proof) in invariants.iter().zip(proofs) {
            tested.push(invariant::result(invariant, proof)?.print(output)?);
        }

        let failed = tested.iter().filter(|test| test.failure.is_some()).count();
        let mut summary = format!(
            "\n{}: {} passed, {failed} failed",
            amounts(cases.len(), invariants.len()),
            tested.len() - failed
        );
        let mut is_passed = failed == 0;
        if self.coverage {
            let (entries, uncovered) = coverage.uncovered(&runner, &mut progress::bar())?;
            for explained in &uncovered {
                tested.extend(self.print_uncovered(explained, Places::new(&manifests), output)?);
            }
            let subject = if invariants.is_empty() { "they" } else { "the cases" };
            summary += &format!(
                "; {subject} depend on {} of {entries} policy entries",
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

    fn select<'m>(&self, mut suite: Suite<'m>) -> Result<Suite<'m>> {
        let is_empty = |suite: &Suite<'_>| suite.cases.is_empty() && suite.invariants.is_empty();
        ensure!(
            !is_empty(&suite),
            "there is no case to run: no file has `kind: PolicyTest`. `test --help` shows one"
        );
        if let Some(text) = &self.filter {
            let all = amounts(suite.cases.len(), suite.invariants.len());
            suite
                .cases
                .retain(|case| case.name.contains(text) || case.position("").file.contains(text));
            suite
                .invariants
                .retain(|rule| rule.name.contains(text) || rule.position("").file.contains(text));
            ensure!(!is_empty(&suite), "the filter `{text}` matches no name or file among {all}");
        }
        Ok(suite)
    }

    /// Prints a policy entry that no case depends on. With `--strict`, a JUnit report lists the entry as a failed test,
    /// so this returns that test instead.
    fn print_uncovered(
        &self,
        explained: &ExplainedFinding,
        places: Places<'_>,
        output: &mut Output,
    ) -> Result<Option<JunitCase>> {
        let text = || format!("\n{}", places.diagnostic(Level::WARNING, explained));
        match output.format {
            Format::Junit if self.strict => {
                let name = explained.words.message.clone();
                let failure = Some((name.clone(), plain(&text())));
                return Ok(Some(JunitCase { file: "coverage".into(), name, failure }));
            }
            Format::Junit => anstream::eprintln!("{}", text()),
            Format::Json => output.json(&places.item(explained))?,
            _ => output.text(text())?,
        }
        Ok(None)
    }
}

fn amounts(cases: usize, invariants: usize) -> String {
    let both =
        [(cases, "case"), (invariants, "invariant")].into_iter().filter(|(number, _)| *number > 0);
    Vec::from_iter(both.map(|(number, noun)| count(number, noun))).join(" and ")
}
