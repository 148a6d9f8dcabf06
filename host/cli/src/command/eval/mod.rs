//! `eval` shows what the cluster would decide for each run in some manifests.

mod accepted;
mod assumptions;
mod json;
#[cfg(feature = "services")]
mod live;
mod text;
mod turn;

use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use celln_authz::{Component, Denial, Kind, MAX_DOCUMENT_BYTES, ObjectKey, Request, Resolution};
use celln_authz_authoring::{AssumedSecrets, Folder};
use celln_authz_manifests::{Manifests, Options};
use serde_json::Value;

use super::Status;
use crate::output::{Format, Output, count, note};
use crate::places::Places;
use crate::{input, manifests, saving, time};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    input: manifests::Input,
    /// Evaluate only this AgentRun, by its name or generateName
    #[arg(long, value_name = "NS/NAME")]
    run: Option<String>,
    #[command(flatten)]
    default: manifests::Namespace,
    #[command(flatten)]
    clock: time::Clock,
    /// The cluster that the decision is for [default: local]
    #[arg(long, value_name = "ID")]
    cluster_id: Option<String>,
    /// An enduring run's parent incarnation [default: derived from the run]
    #[arg(long, value_name = "HASH")]
    incarnation: Option<String>,
    /// Assume nothing: every object needs its uid, and a route's Secret must be among the files
    #[arg(long)]
    exact: bool,
    /// Save the one accepted run's decision, for `issue`, `context` and `verify`
    #[arg(long, value_name = "FILE", value_parser = input::file_to_write())]
    decision_out: Option<PathBuf>,
    /// Evaluate this AgentRunTurn of the run that `--original` started
    #[arg(long, value_name = "NAME", requires = "original", conflicts_with = "run")]
    turn: Option<String>,
    /// The decision that started the enduring run. It gives the cluster ID and the incarnation
    #[arg(long, value_name = "FILE", requires = "turn")]
    original: Option<PathBuf>,
}

/// One run's verdict, and what is needed to explain it.
pub struct Evaluation<'a> {
    pub run: &'a ObjectKey,
    pub verdict: &'a Result<Resolution, Denial>,
    pub places: Places<'a>,
    pub assumed: &'a AssumedSecrets,
}

impl Arguments {
    pub fn run(mut self, component: &Component, output: &mut Output) -> Result<Status> {
        let now = self.clock.now();
        let original = self.read_original(component)?;
        let sources = self.input.reading.read(&self.input.paths)?.0;
        let options = Options { exact: self.exact, ..self.default.options() };
        #[cfg(feature = "services")]
        let (sources, options) = self.add_live_objects(component, sources, options)?;
        let manifests = manifests::load(&sources, &options, component)?;
        let runs = self.select_runs(&manifests)?;
        let mut folder = Folder::new(component, &manifests);
        let mut assumed = AssumedSecrets::default();
        if !self.exact {
            assumed.allow(&mut folder.cluster);
        }

        let mut accepted = 0;
        let mut decision = None;
        for runs in runs.chunks(Folder::BATCH) {
            let mut requests: Vec<_> = runs.iter().map(|run| self.request(run, now)).collect();
            if let Some(original) = &original {
                requests.iter_mut().for_each(|request| {
                    turn::give_original(request, original, component, &folder.cluster)
                });
            }
            for (run, result) in
                runs.iter().zip(assumed.resolve(component, &mut folder.cluster, &requests))
            {
                let verdict = folder.verdict(result)?;
                let evaluation = Evaluation {
                    run,
                    verdict: &verdict,
                    places: Places::new(&manifests),
                    assumed: &assumed,
                };
                match output.format {
                    Format::Json => output.json(&evaluation.json(component)?)?,
                    _ => output.text(evaluation.text())?,
                }
                if let Ok(resolution) = verdict {
                    accepted += 1;
                    decision = Some(resolution.canonical);
                }
            }
        }
        if output.format == Format::Text {
            output.text(format_args!(
                "{}: {accepted} accepted, {} refused",
                count(runs.len(), "run"),
                runs.len() - accepted
            ))?;
        }
        if let Some(file) = &self.decision_out {
            ensure!(
                accepted <= 1,
                "`--decision-out` saves one decision, but {accepted} runs were accepted; choose one with `--run`"
            );
            save(file, decision)?;
        }
        Ok(Status::of(accepted == runs.len()))
    }

    fn request(&self, run: &ObjectKey, now: i64) -> Request {
        let cluster_id = self.cluster_id.as_deref().unwrap_or("local");
        let start = Request {
            incarnation: self.incarnation.clone(),
            ..Request::start(&run.namespace, &run.name, cluster_id, now)
        };
        self.turn
            .iter()
            .fold(start, |start, turn| start.turn(turn.rsplit('/').next().unwrap_or(turn), None))
    }

    /// Returns the namespace and the name that `--run` gives.
    fn wanted_run(&self) -> Option<(&str, &str)> {
        self.run.as_ref().map(|run| run.split_once('/').unwrap_or((&self.default.namespace, run)))
    }

    fn select_runs<'m>(&self, manifests: &'m Manifests<'_>) -> Result<Vec<&'m ObjectKey>> {
        let mut runs: Vec<_> = manifests.keys(Kind::AgentRun).collect();
        if runs.is_empty() {
            let found = Kind::ALL.map(|kind| (kind, manifests.keys(kind).count()));
            let found: Vec<_> = found
                .iter()
                .filter(|(_, number)| *number > 0)
                .map(|(kind, number)| format!("{number} {kind}"))
                .collect();
            let found =
                if found.is_empty() { "no object that it reads".into() } else { found.join(", ") };
            bail!("there is no AgentRun to evaluate; add one. The files hold {found}");
        }
        let Some((namespace, name)) = self.wanted_run() else { return Ok(runs) };
        let known: Vec<_> =
            runs.iter().take(10).map(|run| format!("{}/{}", run.namespace, run.name)).collect();
        let others = if runs.len() > known.len() { " and more" } else { "" };
        runs.retain(|run| {
            run.namespace == namespace
                && (run.name == name || manifests.generate_name(run) == Some(name))
        });
        ensure!(
            !runs.is_empty(),
            "there is no AgentRun {namespace}/{name}. The files hold {}{others}",
            known.join(", ")
        );
        Ok(runs)
    }
}

fn save(file: &Path, decision: Option<String>) -> Result<()> {
    let Some(decision) = decision else {
        let stale = if file.exists() { ", and still holds what it held" } else { "" };
        note(&format!("no run was accepted, so `{}` was not written{stale}", file.display()));
        return Ok(());
    };
    saving::save(file, decision.as_bytes(), "decision", |old| {
        let old = serde_json::from_reader::<_, Value>(old.take(MAX_DOCUMENT_BYTES as u64));
        old.is_ok_and(|old| {
            old.get("kind").is_some_and(|kind| kind == "CellnAuthorisationDecision")
        })
    })
}
