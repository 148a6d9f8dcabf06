//! Provides an executor whose owner never changes, so that a saved journal still finds its work running.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use anyhow::Result;
use celln_authz_executor::example::{blake3, file_name};
use celln_authz_executor::{
    Declined, Description, Evidence, Executor, Name, Outcome, Report, State, Work,
};

use crate::Deployment;
use crate::executor::serve;

pub struct SteadyExecutor {
    closures: PathBuf,
    /// The report that the executor gives for each operation, by ID.
    pub reports: Mutex<BTreeMap<String, Report>>,
    /// The IDs of the operations that never finish by themselves.
    pub endless: Mutex<BTreeSet<String>>,
}

impl SteadyExecutor {
    /// Starts the executor with these reports, and points the deployment's admission at it.
    pub async fn start(
        deployment: &mut Deployment,
        reports: BTreeMap<String, Report>,
    ) -> Arc<Self> {
        let closures = deployment.path("closures");
        serve(deployment, Self { closures, reports: reports.into(), endless: Mutex::default() })
            .await
    }
}

impl Executor for SteadyExecutor {
    async fn describe(&self) -> Result<Description> {
        let contracts = ["celln.scoped-artifacts/v2", "celln.scoped-https/v1"];
        Ok(Description { owner: owner(), contracts: contracts.map(Into::into).into() })
    }

    async fn closure(&self, hash: &str) -> Result<Option<String>> {
        Ok(std::fs::read_to_string(self.closures.join(file_name(hash))).ok())
    }

    async fn start(&self, work: Work) -> Result<Option<Declined>> {
        let id = &work.name.id;
        let is_endless = self.endless.lock().unwrap().contains(id);
        let outcome = (!is_endless).then(|| Outcome {
            succeeded: true,
            output: Some(format!("the answer to {id}")),
            evidence: Evidence { receipt_digest: Some(blake3(id)), ..Evidence::default() },
        });
        let state = if is_endless || work.is_parent() { State::Running } else { State::Gone };
        let report = Report { owner: owner(), state, outcome };
        assert!(self.reports.lock().unwrap().insert(id.clone(), report).is_none(), "it ran twice");
        Ok(None)
    }

    async fn report(&self, name: &Name) -> Result<Report> {
        let unknown = Report { owner: owner(), state: State::Unknown, outcome: None };
        Ok(self.reports.lock().unwrap().get(&name.id).cloned().unwrap_or(unknown))
    }

    async fn stop(&self, name: &Name) -> Result<Report> {
        let report = Report { state: State::Gone, ..self.report(name).await? };
        self.reports.lock().unwrap().insert(name.id.clone(), report.clone());
        Ok(report)
    }
}

fn owner() -> String {
    celln_authz::sha256("steady")
}
