//! Checks that tasks, personas and outputs leave every file when their time is up, and that the runs can still be
//! cleaned up.

use celln_authz_rig::{
    Deployment, Enrolled, Grant, ScriptedCelln, ScriptedExecutor, Service, Store, eventually,
};
use celln_authz_testing::{World, text};

use crate::*;

on_both_stores!(
    #[ignore = "waits on the clock"]
    cleanup_starts_the_retention_of_a_whole_run,
    erase_works_on_a_running_service,
);

const MARKERS: [&str; 3] = ["task-marker", "persona-marker", "output-marker"];

async fn set_up(store: Store, runs: usize) -> (std::sync::Arc<ScriptedExecutor>, Deployment) {
    let mut deployment =
        Deployment::new(env!("CARGO_BIN_EXE_celln-authz"), store, "https://a.example").await;
    let mut world = deployment
        .world
        .clone()
        .with("/run/spec/task", MARKERS[0])
        .with("/run/spec/systemPrompt", MARKERS[1]);
    for index in 0..runs {
        let name = format!("run-{index}");
        let run = World::object("AgentRun", &name, world.get("/run/spec").clone());
        world = world.with(&format!("/{name}"), run);
    }
    deployment.adopt(world.enduring().with_turn("turn", MARKERS[0]));
    let executor = ScriptedExecutor::start(&mut deployment).await;
    executor.script().outcome = Some(celln_authz_executor::Outcome {
        succeeded: true,
        output: Some(MARKERS[2].into()),
        evidence: celln_authz_executor::Evidence {
            receipt_digest: Some(celln_authz_executor::example::blake3("receipt")),
            cell_id: Some("cell".into()),
            ..Default::default()
        },
    });
    (executor, deployment)
}

async fn resolve(resolver: &Service, run: &str) -> Grant {
    Grant::of(&resolver.resolve(json!({"namespace": "team", "run": run})).await.is("200").json())
}

async fn access(resolver: &Service, run: &str, turn: Option<&str>, call: &str) -> Value {
    resolver
        .access(json!({"runUid": run, "turnId": turn, "operation": format!("execution.{call}")}))
        .await
        .is("200")
        .json()
}

async fn has_task(resolver: &Service, run: &str, turn: Option<&str>) -> bool {
    access(resolver, run, turn, "read").await.to_string().contains("-marker")
}

/// Calls admission like a controller that has only the run's UID: it first prepares whatever the resolver still has.
async fn call(resolver: &Service, admission: &Service, run: &str, call: &str) -> Reply {
    let access = access(resolver, run, None, call).await;
    let operation = &access["operation"];
    let Enrolled { id, .. } = admission
        .enrol(Grant::of(
            &json!({"operation": operation, "decision": operation["resolution"]["decision"]}),
        ))
        .await;
    admission.scoped(call, &id, &access["decision"], text(&access["executionCredential"])).await
}

fn markers_on_disk(deployment: &Deployment) -> Vec<&'static str> {
    let stored = String::from_utf8_lossy(&deployment.stored_bytes()).into_owned();
    MARKERS.into_iter().filter(|marker| stored.contains(marker)).collect()
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "waits on the clock"]
async fn no_copy_stays_in_sqlites_files() {
    const RUNS: usize = 60;
    let (_executor, mut deployment) = set_up(Store::Sqlite, RUNS).await;
    deployment.resolver["retentionSeconds"] = 1.into();
    deployment.admission["retentionSeconds"] = 1.into();
    let [resolver, admission] = ["resolver", "admission"].map(|name| deployment.serve(name));
    let runs = Vec::from_iter((0..RUNS).map(|index| format!("run-{index}")));
    for run in &runs {
        let operation = admission.enrol(resolve(&resolver, run).await).await;
        admission.begin(&operation).await;
        eventually("it succeeds", async || admission.read(&operation).await.status == 200).await;
    }
    assert_eq!(markers_on_disk(&deployment), MARKERS);
    for run in &runs {
        call(&resolver, &admission, run, "cleanup").await.is("200 Succeeded");
    }
    eventually("every copy is gone", async || markers_on_disk(&deployment).is_empty()).await;
    for verb in ["read", "cleanup"] {
        assert!(
            call(&resolver, &admission, "run-0", verb).await.is("200 Succeeded").json()["output"]
                .is_null()
        );
    }
}

async fn cleanup_starts_the_retention_of_a_whole_run(store: Store) {
    let (executor, mut deployment) = set_up(store, 2).await;
    deployment.resolver["retentionSeconds"] = 1.into();
    let [resolver, admission] = ["resolver", "admission"].map(|name| deployment.serve(name));
    resolve(&resolver, "run").await;
    resolver.resolve(json!({"namespace": "team", "run": "run", "turn": "turn"})).await.is("200");
    let unprepared = resolve(&resolver, "run-0").await;
    resolve(&resolver, "run-1").await;

    // Neither a read nor one turn's cleanup starts the clock.
    access(&resolver, "run", Some("turn"), "cleanup").await;
    access(&resolver, "run-0", None, "cleanup").await;
    eventually("the cleaned run is erased", async || !has_task(&resolver, "run-0", None).await)
        .await;
    assert!(
        has_task(&resolver, "run", Some("turn")).await && has_task(&resolver, "run-1", None).await
    );
    resolver
        .resolve(json!({"namespace": "team", "run": "run-0"}))
        .await
        .is("403 AUTH_ADMISSION_WINDOW_EXPIRED");

    // Admission never prepared this run. Its permit still holds, but the erased operation cannot start.
    let erased = access(&resolver, "run-0", None, "read").await["operation"].take();
    let operation = admission
        .enrol(Grant::of(&json!({"operation": erased, "decision": unprepared.decision})))
        .await;
    admission.begin(&operation).await.is("401 AUTH_ADMISSION_WINDOW_EXPIRED");
    call(&resolver, &admission, "run-0", "read").await.is("202 Prepared");
    call(&resolver, &admission, "run-0", "cleanup").await.is("200 Cancelled");
    assert_eq!(admission.enrol(unprepared).await.id, operation.id);
    assert!(executor.script().arrived.is_empty());

    access(&resolver, "run", None, "cleanup").await;
    eventually("the turn is erased with its run", async || {
        !has_task(&resolver, "run", Some("turn")).await
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_front_cleans_up_an_erased_run_that_celln_never_had() {
    let (_executor, deployment) = set_up(Store::Sqlite, 1).await;
    let celln = ScriptedCelln::start().await;
    let resolver = deployment.serve("resolver");
    let front = deployment.serve_front(&celln.url);
    resolve(&resolver, "run-0").await;
    assert!(
        deployment
            .command_with("erase --run run-0", "resolver.json")
            .output()
            .unwrap()
            .status
            .success()
    );
    celln.queue_replies([celln_authz_rig::ScriptedReply::Text(404, "unknown")]);
    call(&resolver, &front, "run-0", "cleanup").await.is("200 Cancelled");
    assert!(celln.received("prepare").is_empty());
}

async fn erase_works_on_a_running_service(store: Store) {
    let (_executor, deployment) = set_up(store, 2).await;
    let [resolver, admission] = ["resolver", "admission"].map(|name| deployment.serve(name));
    let erase = |run: &str| {
        let mut command =
            deployment.command_with(&format!("erase --run {run} --format json"), "resolver.json");
        command.arg("--config").arg(deployment.path("admission.json")).output().unwrap()
    };
    for run in ["run-0", "run-1"] {
        let operation = admission.enrol(resolve(&resolver, run).await).await;
        admission.begin(&operation).await;
        eventually("it succeeds", async || admission.read(&operation).await.status == 200).await;
    }
    assert_eq!(erase("no-such-run").status.code(), Some(1));
    assert_eq!(
        String::from_utf8(erase("run-0").stdout).unwrap().matches(r#""operations":1"#).count(),
        2
    );
    for (run, is_kept) in [("run-0", false), ("run-1", true)] {
        assert_eq!(has_task(&resolver, run, None).await, is_kept);
        assert_eq!(
            call(&resolver, &admission, run, "read").await.is("200 Succeeded").json()["output"]
                .is_string(),
            is_kept
        );
    }
    assert!(erase("run-1").status.success());
    assert!(store == Store::Postgres || markers_on_disk(&deployment).is_empty());
}
