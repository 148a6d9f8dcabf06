//! Checks that the stores that each released version wrote still open whole, and that their runs can go on.

use celln_authz_rig::{Deployment, Enrolled, Grant, Provider, SteadyExecutor, Store};
use celln_authz_testing::{World, is_subset, items, read_json, repository, text};

use crate::*;

on_both_stores!(
    version_1_opens_whole_and_its_runs_go_on,
    version_1_tasks_are_erased_by_their_deadlines
);

async fn version_1_opens_whole_and_its_runs_go_on(store: Store) {
    let folder = repository("testing/stores/1");
    let saved = read_json(folder.join(format!("{}.json", store.name())));
    let origin = text(&saved["origin"]);
    let provider = Provider::start_on(origin.rsplit(':').next().unwrap().parse().unwrap(), true);
    let mut deployment = Deployment::new(env!("CARGO_BIN_EXE_celln-authz"), store, origin).await;
    let third = json!({"runName": "open", "runUID": "open", "message": "and now?"});
    let third = World::object("AgentRunTurn", "third", third);
    deployment.adopt(World(saved["world"].clone()).with("/third", third));
    deployment.restore_store(&folder);
    let reports = serde_json::from_value(saved["reports"].clone()).unwrap();
    let _executor = SteadyExecutor::start(&mut deployment, reports).await;
    let resolver = deployment.serve("resolver");
    let admission = deployment.serve("admission");
    let gateway = deployment.start();

    for run in items(&saved["ledger"]) {
        let shown = deployment.ledger(text(&run["runUid"]));
        assert!(is_subset(run, &shown), "{run}\n{shown}");
    }
    // Version 1 recorded no input tokens, so they must show as unknown and not as zero.
    let usage = deployment.ledger_lines("usage").remove(0);
    let ended = items(&saved["ledger"])
        .flat_map(|run| items(&run["calls"]))
        .filter(|call| call["state"] != "in_flight");
    let known = json!({"model": "m", "requests": ended.count(), "inputTokens": null, "cachedInputTokens": null});
    assert!(is_subset(&known, &usage) && usage["outputTokens"].as_u64() > Some(0), "{usage}");
    assert_eq!(
        deployment.ledger_lines("export --since 2027-01-01").len(),
        deployment.ledger_lines("export").len()
    );

    let access = async |decision: &Value, call: &str| {
        let request = json!({"runUid": decision["run"]["uid"], "turnId": decision["parent"]["turnId"], "operation": format!("execution.{call}")});
        resolver.access(request).await.is("200").json()
    };
    let scoped = async |call: &str, saved: &Value| {
        let access = access(&saved["decision"], call).await;
        assert_eq!(access["operation"], saved["operation"]);
        let permit = text(&access["executionCredential"]);
        admission.scoped(call, text(&saved["status"]["id"]), &access["decision"], permit).await
    };
    assert_eq!((items(&saved["ledger"]).count(), items(&saved["operations"]).count()), (4, 6));
    for operation in items(&saved["operations"]) {
        assert_eq!(scoped("read", operation).await.json(), operation["status"]);
        let again = admission.enrol(Grant::of(operation)).await;
        assert_eq!(json!(again.owner), operation["status"]["owner"]);
    }

    // The follow-up turn adds to what the saved turns had reserved.
    let request = json!({"namespace": "team", "run": "open", "turn": "third"});
    let grant = Grant::of(&resolver.resolve(request).await.is("200").json());
    let turn: Enrolled = admission.enrol(grant.clone()).await;
    gateway.register(&grant).await.is("204");
    admission.begin(&turn).await.is("202 Admitted");
    let chat =
        json!({"model": "m", "messages": [{"role": "user", "content": "?"}], "max_tokens": 10});
    gateway.invoke(&grant, "1", chat.clone()).await.is("200");
    admission.read(&turn).await.is("200 Succeeded");
    assert_eq!(deployment.ledger("open")["reserved"], json!({"requests": 3, "outputTokens": 30}));

    for operation in items(&saved["operations"]) {
        assert_eq!(scoped("cleanup", operation).await.status, 200);
        let cleanup = access(&operation["decision"], "cleanup").await;
        let permit = text(&cleanup["executionCredential"]);
        let body = json!({"decision": cleanup["decision"]});
        gateway.control("/internal/close", permit, body).await.is("204");
    }
    gateway.invoke(&grant, "2", chat).await.is("403 AUTH_BUDGET_CLOSED");
    assert_eq!(deployment.ledger("in-flight")["reserved"]["requests"], 2);
    assert_eq!(provider.calls(), 1);
}

async fn version_1_tasks_are_erased_by_their_deadlines(store: Store) {
    let folder = repository("testing/stores/1");
    let saved = read_json(folder.join(format!("{}.json", store.name())));
    let deployment =
        Deployment::new(env!("CARGO_BIN_EXE_celln-authz"), store, "https://a.example").await;
    deployment.restore_store(&folder);
    // The runs were saved in the year 2100. This moves the one-shots into the past.
    let backdate = r#"UPDATE celln_authz_decisions SET decision = replace(decision, ':41025', ':17025') WHERE decision LIKE '%"one-shot"%'"#;
    deployment.sql("decisions", backdate).await;
    let resolver = deployment.serve("resolver");
    for (lifecycle, is_due) in
        [("one-shot", true), ("enduring-initial", false), ("enduring-turn", false)]
    {
        let mut decisions = items(&saved["operations"]).map(|saved| &saved["decision"]);
        let decision = decisions.find(|decision| decision["lifecycle"] == lifecycle).unwrap();
        let request = json!({"runUid": decision["run"]["uid"], "turnId": decision["parent"]["turnId"], "operation": "execution.read"});
        let is_erased = async || {
            resolver.access(request.clone()).await.is("200").json()["operation"]["resolution"]["execution"]
                ["payload"]
                == ""
        };
        celln_authz_rig::eventually("it is erased if it is due", async || {
            is_erased().await == is_due
        })
        .await;
    }
}
