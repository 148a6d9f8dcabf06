//! Tests admission in front of a Celln that gives each odd answer that the real one can.

use celln_authz::Operation;
use celln_authz_rig::{CELLN_TOKEN, ScriptedCelln, ScriptedReply, TOKEN, free_port};

use super::*;

on_both_stores!(
    each_answer_to_a_start_is_recorded_and_never_sent_again,
    only_contention_lets_a_start_be_forwarded_again,
    a_start_is_forwarded_once_across_replicas_and_a_crash,
    a_final_status_outlives_the_routers_memory,
);

async fn in_front(store: Store) -> (ScriptedCelln, Deployment, Service) {
    let celln = ScriptedCelln::start().await;
    let (_, deployment) = set_up(store).await;
    let front = deployment.serve_front(&celln.url);
    (celln, deployment, front)
}

fn phase(name: &str) -> ScriptedReply {
    ScriptedReply::Status(202, json!({"phase": name, "cleanupConfirmed": false}))
}

fn refusal(code: u16, reason: &str) -> ScriptedReply {
    ScriptedReply::Json(code, json!({"error": "scoped admission refused", "reason": reason}))
}

#[tokio::test(flavor = "multi_thread")]
async fn bodies_and_permits_are_forwarded_unchanged_once_they_hold() {
    let (celln, deployment, front) = in_front(Store::Sqlite).await;
    let grant = deployment.grant("run");
    let body = format!("{:#}\n", grant.prepare_body());
    let enrolled = Reply::of(front.post("/v1/scoped/prepare", TOKEN, &body)).await.is("200").json();
    let prepare = &celln.received("prepare")[0];
    assert_eq!(
        (&prepare.text, prepare.headers["content-length"].to_str().unwrap()),
        (&body, &*body.len().to_string())
    );
    assert_eq!(prepare.headers["authorization"], format!("Bearer {CELLN_TOKEN}"));
    let id = celln_authz::sha256(grant.prepare_body().to_string());
    assert_eq!(enrolled, json!({"id": id, "owner": ScriptedCelln::OWNER}));

    let operation = front.enrol(grant.clone()).await;
    let forged = Enrolled { grant: Grant { key: 9, ..grant.clone() }, ..operation.clone() };
    for reply in
        [front.begin(&forged).await, front.read(&forged).await, front.clean_up(&forged).await]
    {
        reply.is("401 AUTH_CRED_KID_UNKNOWN");
    }
    front.read(&operation).await.is("202 Prepared");
    assert_eq!(["start", "read", "cleanup"].map(|call| celln.received(call).len()), [0; 3]);

    let execution = grant.permit();
    let model = grant.credential(Operation::ModelInvoke);
    celln.queue_replies([phase("Admitting")]);
    front
        .start_with(&operation, &[("execution", &execution), ("model", &model)])
        .await
        .is("202 Admitting");
    let start = &celln.received("start")[0];
    assert_eq!(
        [&start.headers["x-celln-execution-permit"], &start.headers["x-celln-model-permit"]],
        [&execution, &model]
    );
    assert_eq!(start.text.parse::<Value>().unwrap(), enrolled);
    let stored = String::from_utf8_lossy(&deployment.stored_bytes()).into_owned() + &front.log();
    assert!(
        [execution, model]
            .iter()
            .all(|permit| !stored.contains(permit.rsplit('.').next().unwrap()))
    );

    let capabilities = json!({"apiVersion": "celln.dev/capabilities-v1alpha1", "nodes": 3});
    celln.queue_replies([
        ScriptedReply::Json(200, capabilities.clone()),
        ScriptedReply::Text(502, ""),
    ]);
    let ask =
        || Reply::of(front.client.get(format!("{}/v1/capabilities", front.url)).bearer_auth(TOKEN));
    assert_eq!(ask().await.json(), capabilities);
    ask().await.is("503");
}

async fn each_answer_to_a_start_is_recorded_and_never_sent_again(store: Store) {
    let (celln, deployment, front) = in_front(store).await;
    let refused = |reason| {
        ScriptedReply::Status(
            422,
            json!({"phase": "Refused", "reason": reason, "cleanupConfirmed": true}),
        )
    };
    let uncertain = "202 Uncertain";
    let cases = [
        (
            refusal(422, "AUTH_ARTIFACT_UNTRUSTED"),
            "422 AUTH_ARTIFACT_UNTRUSTED",
            "200 Refused AUTH_ARTIFACT_UNTRUSTED",
        ),
        (refused("AUTH_NEWER_CODE"), "422 AUTH_NEWER_CODE", "200 Refused AUTH_NEWER_CODE"),
        (refused("no such tool"), "422", "200 Refused no such tool"),
        (ScriptedReply::Text(400, "bad request"), "400", "200 Refused"),
        (refusal(503, "AUTH_CAPACITY"), "503 AUTH_CAPACITY", "200 Refused AUTH_CAPACITY"),
        (refusal(409, "AUTH_CONTEXT_LOST"), LOST, "200 Refused AUTH_CONTEXT_LOST"),
        (
            refusal(401, "AUTH_CRED_KID_UNKNOWN"),
            "401 AUTH_CRED_KID_UNKNOWN",
            "200 Refused AUTH_CRED_KID_UNKNOWN",
        ),
        (ScriptedReply::Json(401, json!({"error": "unauthorized"})), "503", "200 Refused"),
        (refusal(502, "AUTH_UNAVAILABLE"), uncertain, uncertain),
        (ScriptedReply::Text(502, "bad gateway"), uncertain, uncertain),
        (ScriptedReply::Text(503, "no healthy upstream"), uncertain, uncertain),
        (ScriptedReply::Text(200, "<html>"), uncertain, uncertain),
        (
            ScriptedReply::Status(202, json!({"phase": "Running", "owner": "another"})),
            uncertain,
            uncertain,
        ),
        (ScriptedReply::Reset, uncertain, uncertain),
    ];
    for (run, (answer, verdict, later)) in cases.into_iter().enumerate() {
        celln.queue_replies([]);
        let operation = front.enrol(deployment.grant(&run.to_string())).await;
        // Celln would answer `AUTH_CONTEXT_LOST` for any start that it does not have.
        celln.queue_replies([answer, refusal(409, "AUTH_CONTEXT_LOST")]);
        front.begin(&operation).await.is(verdict);
        front.begin(&operation).await.is(later);
        front.read(&operation).await.is(later);
        assert_eq!(celln.received("start").len(), run + 1, "{verdict}");

        celln.queue_replies([ScriptedReply::Status(
            200,
            json!({"phase": "Cancelled", "cleanupConfirmed": true}),
        )]);
        front.clean_up(&operation).await.is(if later == uncertain {
            "200 Cancelled"
        } else {
            later
        });
        assert_eq!(celln.received("cleanup").len(), run + 1);
    }
}

async fn only_contention_lets_a_start_be_forwarded_again(store: Store) {
    let (celln, deployment, front) = in_front(store).await;
    let operation = front.enrol(deployment.grant("run")).await;
    celln.queue_replies([
        refusal(503, "AUTH_UNAVAILABLE"),
        refusal(409, "AUTH_UNAVAILABLE"),
        ScriptedReply::Status(503, json!({"phase": "Prepared", "reason": "AUTH_UNAVAILABLE"})),
        ScriptedReply::Json(503, json!({"error": "AUTH_UNAVAILABLE"})),
        ScriptedReply::Text(503, "AUTH_UNAVAILABLE\n"),
    ]);
    front.begin(&operation).await.is("503 AUTH_UNAVAILABLE");
    front.read(&operation).await.is("202 Prepared");
    assert_eq!(celln.received("start").len(), 5);

    // A refused connection delivers nothing either, so it does not mean that the context is lost.
    let unreachable = deployment.serve_front(&format!("http://127.0.0.1:{}", free_port()));
    unreachable.begin(&operation).await.is("503");

    celln.queue_replies([refusal(503, "AUTH_UNAVAILABLE"), phase("Running")]);
    front.begin(&operation).await.is("202 Running");
    front.begin(&operation).await.is("202 Running");
    assert_eq!(celln.received("start").len(), 7);
}

async fn a_start_is_forwarded_once_across_replicas_and_a_crash(store: Store) {
    let (celln, deployment, front) = in_front(store).await;
    let raced = front.enrol(deployment.grant("raced")).await;
    let crashed = front.enrol(deployment.grant("crashed")).await;
    let other = deployment.serve_front(&celln.url);
    celln.queue_replies(vec![phase("Admitted"); 40]);
    let replies = race((0..40).map(|call| [&front, &other][call % 2].begin(&raced))).await;
    assert!(replies.iter().all(|reply| reply.status == 202), "{}", tally(&replies));
    assert_eq!(celln.received("start").len(), 1);

    celln.queue_replies([
        ScriptedReply::Hang,
        ScriptedReply::Reset,
        phase("Prepared"),
        phase("Running"),
    ]);
    let start = tokio::spawn(front.begin(&crashed));
    eventually("the start is out", async || celln.received("start").len() == 2).await;
    drop(front);
    assert_eq!(start.await.unwrap().status, 0);
    other.begin(&crashed).await.is("202 Uncertain");
    for verdict in ["202 Uncertain", "202 Uncertain", "202 Running"] {
        other.read(&crashed).await.is(verdict);
    }
    assert_eq!(celln.received("start").len(), 2);

    // Celln has had the start, so the front believes it when it says that the context is lost. That answer is not
    // final, because a node may come back.
    let lost = || refusal(409, "AUTH_CONTEXT_LOST");
    celln.queue_replies([
        lost(),
        ScriptedReply::Reset,
        ScriptedReply::Text(502, ""),
        phase("Running"),
        lost(),
    ]);
    for verdict in [LOST, "503", "503", "202 Running"] {
        other.read(&crashed).await.is(verdict);
    }
    other.clean_up(&crashed).await.is(LOST);
}

async fn a_final_status_outlives_the_routers_memory(store: Store) {
    let (celln, deployment, front) = in_front(store).await;
    let parent = front.enrol(Grant::resolve(&deployment.world.clone().enduring())).await;
    let failed = json!({
        "id": parent.id, "owner": parent.owner, "phase": "Failed", "cleanupConfirmed": true,
        "reason": "the guest exited with 1", "output": "partial\0", "receiptDigest": "r", "parentId": "p",
        "childId": "c", "cellId": "cell", "execution": {"exitCode": 1}, "substrate": {"kind": "kvm"},
        "parentIncarnation": parent.grant.decision["parent"]["incarnation"],
    });
    let forgotten = || ScriptedReply::Json(404, json!({"error": "unknown scoped operation"}));
    celln.queue_replies([
        phase("Running"),
        ScriptedReply::Status(200, failed.clone()),
        ScriptedReply::Reset,
        forgotten(),
    ]);
    front.begin(&parent).await.is("202 Running");
    assert_eq!(front.read(&parent).await.json(), failed);
    front.clean_up(&parent).await.is("503");
    for reply in
        [front.clean_up(&parent).await, front.clean_up(&parent).await, front.read(&parent).await]
    {
        assert_eq!(reply.json(), failed);
    }

    // Celln refuses some work at prepare, and the controller prepares a run in order to delete it.
    celln.queue_replies([refusal(422, "AUTH_PROTOCOL_UNSUPPORTED"), forgotten()]);
    let unsupported = front.enrol(deployment.grant("unsupported")).await;
    front.begin(&unsupported).await.is("200 Refused AUTH_PROTOCOL_UNSUPPORTED");
    front.clean_up(&unsupported).await.is("200 Refused AUTH_PROTOCOL_UNSUPPORTED");

    // Celln may have been given this work directly, so the front must not confirm its teardown alone.
    let older = front.enrol(deployment.grant("older")).await;
    celln.queue_replies([phase("Cancelling")]);
    front.clean_up(&older).await.is("202 Cancelling");
    assert_eq!(celln.received("start").len(), 1);
}
