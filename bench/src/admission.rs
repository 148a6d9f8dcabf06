//! Times a start through admission, beside the work that no start can avoid.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;

use anyhow::Result;
use celln_authz::{Component, Context, Operation, sha256};
use celln_authz_rig::{Deployment, Service, TOKEN, now};
use serde_json::json;
use tokio::runtime::Runtime;

use crate::commands::build;
use crate::load::{Post, send};
use crate::peer::nginx::Nginx;
use crate::peer::store::{STORES, add_a_million, bare_commit};
use crate::timing::race;

const ROUNDS: usize = 9;
const STARTS: usize = 100;

pub fn against_the_floor(component: &Component) -> Result<()> {
    let runtime = Runtime::new()?;
    println!("a start of three tools, beside a bare hand-off to nginx as the executor");
    println!("store     verify µs  commit µs  added µs  of floor  with a million records");
    for store in STORES {
        let [mut deployment, mut full] = [build()?, build()?]
            .map(|binary| runtime.block_on(Deployment::new(binary, store, "https://a.example")));
        let answers = tempfile::tempdir()?;
        let executor = executor(&deployment, answers.path())?;
        let [admission, crowded] = [&mut deployment, &mut full].map(|deployment| {
            deployment.admission["executorUrl"] = json!(executor.url);
            deployment.serve("admission")
        });
        add_a_million(
            &full,
            &runtime,
            "journal",
            "operations",
            "ID, 'c', 'ns', 'run', '', NULL, '', '', '', '', 1, 0, 1, NULL, 1",
        );
        add_a_million(&full, &runtime, "journal", "materials", "ID, '{}', NULL");
        add_a_million(
            &full,
            &runtime,
            "journal",
            "journal",
            "'c', 'ns', ID, '', '', NULL, 0, 1, 'Running', 'Succeeded', NULL, NULL, 1, 1, 1, NULL",
        );

        let verifier = component.verifier(fs::read(deployment.path("jwks.json"))?)?;
        let permits =
            Vec::from_iter((0..=ROUNDS).flat_map(|round| runs(&deployment, round)).map(|grant| {
                (
                    grant.decision.to_string(),
                    [Operation::Start, Operation::ModelInvoke]
                        .map(|operation| (operation, grant.credential(operation))),
                )
            }));
        let hand_off: Arc<[_]> = [Post::new(
            "/v1/executor/start",
            "x: y",
            &deployment.grant("run").prepare_body().to_string(),
        )]
        .into();
        let [own, others] = [(&deployment, &admission), (&full, &crowded)]
            .map(|(deployment, admission)| runtime.block_on(prepare(deployment, admission)));
        let mut commit = bare_commit(&deployment, &runtime);
        let [bare, verifying, commits, ours, with_records] = race(
            ROUNDS,
            1,
            [
                &mut |_| send(&executor.url, &hand_off, 1, STARTS),
                &mut |round| {
                    for (decision, credentials) in &permits[round * STARTS..][..STARTS] {
                        credentials.iter().for_each(|(operation, credential)| {
                            _ = verifier
                                .verify(
                                    credential,
                                    decision,
                                    &Context::as_signed(*operation, "c", now()),
                                )
                                .expect("it is valid")
                        });
                    }
                },
                &mut |_| (0..STARTS).for_each(|_| commit()),
                &mut |round| send(&admission.url, &own[round], 1, STARTS),
                &mut |round| send(&crowded.url, &others[round], 1, STARTS),
            ],
        );
        let slowdown = with_records.over(&ours);
        let [bare, verifying, commits, ours] =
            [bare, verifying, commits, ours].map(|times| times.micros() / STARTS as f64);
        println!(
            "{:8}  {:9.0}  {commits:9.0}  {:8.0}  {:8.2}  {slowdown:22.2}",
            format!("{store:?}"),
            verifying / 2.0,
            ours - bare,
            (ours - bare) / (verifying + commits)
        );
    }
    Ok(())
}

fn executor(deployment: &Deployment, answers: &std::path::Path) -> Result<Nginx> {
    let owner = sha256("owner");
    let descriptor = fs::read_to_string(
        deployment.path("closures").read_dir()?.next().expect("a closure")?.path(),
    )?;
    for (method, answer) in [
        (
            "describe",
            json!({"owner": owner, "contracts": ["celln.scoped-artifacts/v2", "celln.scoped-https/v1"]}),
        ),
        ("closure", json!({"descriptor": descriptor})),
        ("start", json!({"declined": null})),
        ("report", json!({"owner": owner, "state": "gone"})),
    ] {
        fs::write(answers.join(method), answer.to_string())?;
    }
    fs::set_permissions(answers, Permissions::from_mode(0o755))?;
    Nginx::executor(answers)
}

fn runs(deployment: &Deployment, round: usize) -> impl Iterator<Item = celln_authz_rig::Grant> {
    (0..STARTS).map(move |run| deployment.grant(&sha256(format!("{round} {run}"))))
}

/// Prepares every run, and returns the start requests of each round.
async fn prepare(deployment: &Deployment, admission: &Service) -> Vec<Arc<[Post]>> {
    let mut rounds = Vec::new();
    for round in 0..=ROUNDS {
        let mut posts = Vec::new();
        for grant in runs(deployment, round) {
            let execution = grant.permit();
            let model = grant.credential(Operation::ModelInvoke);
            let headers = format!(
                "authorization: Bearer {TOKEN}\r\nx-celln-execution-permit: {execution}\r\nx-celln-model-permit: {model}"
            );
            posts.push(Post::new(
                "/v1/scoped/start",
                &headers,
                &admission.prepare(&grant).await.is("200").text,
            ));
        }
        rounds.push(posts.into());
    }
    rounds
}
