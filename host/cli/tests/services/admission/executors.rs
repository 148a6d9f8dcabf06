//! Tests what the executor is given, what it may answer, and the suite that checks it.

use celln_authz_executor::{Declined, Evidence, Outcome};

use super::*;

#[tokio::test(flavor = "multi_thread")]
async fn it_gets_the_effective_limits_and_only_work_that_the_host_allows() {
    let (executor, mut deployment) = set_up(Store::Sqlite).await;
    deployment.admission["hostCeilings"] =
        json!({"https": {"maxRequests": 8}, "runtime": {"outputBytes": 32_768}});
    let admission = deployment.serve("admission");
    let operation = admission.enrol(deployment.grant("run")).await;
    admission.begin(&operation).await.is("202 Admitted");
    let work = executor.script().arrived[0].clone();
    assert_eq!(
        (
            work.limits.memory_bytes,
            work.limits.artifacts[0].max_files,
            work.limits.https.unwrap().max_requests
        ),
        (33_554_432, 64, 8)
    );
    assert_eq!(
        (json!(work.deadline), work.parent_deadline),
        (operation.grant.decision["budget"]["turnDeadlineUnix"].clone(), None)
    );
    assert!(work.model_permit.is_some() && work.prepared.get().contains("persona-marker"));

    let refused = async |run: &str, grant: Grant, reason: &str| {
        let operation = admission.enrol(grant).await;
        admission.begin(&operation).await.is(&format!("422 {reason}"));
        assert_eq!(
            admission.read(&operation).await.verdict(),
            format!("200 Refused {reason}"),
            "{run}"
        );
    };
    refused(
        "ceiling",
        deployment.grant("ceiling").with_material("/tools/1/spec/limits/https/maxRequests", 9),
        "AUTH_LIMIT_OUT_OF_RANGE",
    )
    .await;
    let contracts = std::mem::take(&mut executor.script().contracts);
    refused("broker", deployment.grant("broker"), "AUTH_PROTOCOL_UNSUPPORTED").await;
    executor.script().contracts = contracts;

    // The revocation counts at once, even though the descriptor has passed before.
    let mut policy = celln_authz_testing::read_json(deployment.path("closure-policy.json"));
    policy["revoked"] = json!([deployment.world.get("/count/spec/executable/hash")]);
    deployment.write("closure-policy.json", policy.to_string());
    refused("revoked", deployment.grant("revoked"), "AUTH_ARTIFACT_UNTRUSTED").await;
    deployment.write("closure-policy.json", "{");
    let waiting = admission.enrol(deployment.grant("outage")).await;
    admission.begin(&waiting).await.is("503");
    admission.read(&waiting).await.is("202 Prepared");
    assert_eq!(executor.script().arrived.len(), 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_hand_off_is_never_repeated_however_it_ends() {
    let (executor, deployment, admission) = running(Store::Sqlite).await;
    for (run, declined, status, reason) in [
        ("a", Declined::Full, 503, "AUTH_CAPACITY"),
        ("b", Declined::Unsupported, 422, "AUTH_PROTOCOL_UNSUPPORTED"),
    ] {
        executor.script().declines = Some(declined);
        let operation = admission.enrol(deployment.grant(run)).await;
        admission.begin(&operation).await.is(&format!("{status} {reason}"));
        executor.script().declines = None;
        admission.begin(&operation).await.is(&format!("200 Refused {reason}"));
    }
    executor.script().loses_answers = true;
    let operation = admission.enrol(deployment.grant("c")).await;
    admission.begin(&operation).await.is("202 Uncertain");
    admission.begin(&operation).await.is("202 Uncertain");
    reaches(&admission, &operation, "200 Succeeded").await;
    assert_eq!(executor.script().arrived.len(), 3);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_outcome_is_written_once_and_only_if_the_controller_could_read_it() {
    let (executor, deployment, admission) = running(Store::Sqlite).await;
    let evidence = Evidence {
        receipt_digest: Some(format!("blake3:{}", "a".repeat(64))),
        ..Evidence::default()
    };
    let good =
        Outcome { succeeded: true, output: Some("a\0".repeat(16_384)), evidence: evidence.clone() };
    let with = |evidence| Outcome { evidence, ..good.clone() };
    const MALFORMED: &str = "200 Failed AUTH_PROTOCOL_UNSUPPORTED";
    for (run, (outcome, verdict)) in [
        (good.clone(), "200 Succeeded"),
        (Outcome::default(), "200 Failed"),
        (Outcome { output: Some("a".repeat(32_769)), ..good.clone() }, MALFORMED),
        (with(Evidence::default()), MALFORMED),
        (with(Evidence { child_id: Some("child".into()), ..evidence.clone() }), MALFORMED),
        (with(Evidence { reason: Some("a".repeat(4097)), ..evidence.clone() }), MALFORMED),
        (with(Evidence { substrate: Some(json!("a".repeat(65_535))), ..evidence }), MALFORMED),
    ]
    .into_iter()
    .enumerate()
    {
        executor.script().outcome = Some(outcome);
        let operation = admission.enrol(deployment.grant(&run.to_string())).await;
        admission.begin(&operation).await.is("202 Admitted");
        assert_eq!(
            reaches(&admission, &operation, verdict).await["output"].as_str(),
            good.output.as_deref().filter(|_| run == 0)
        );
    }

    executor.script().outcome = Some(Outcome::default());
    let parent = admission.enrol(Grant::resolve(&deployment.world.clone().enduring())).await;
    admission.begin(&parent).await.is("202 Admitted");
    admission.read(&parent).await.is("202 Failed");
    executor.script().outcome = Some(good);
    assert!(
        admission.read(&parent).await.is("202 Failed").json()["output"].is_null()
            && admission.log().contains("outcome-conflict")
    );
    cleaned_up(&admission, &parent).await.is("200 Cancelled");
}

#[tokio::test(flavor = "multi_thread")]
async fn the_suite_passes_the_example_and_fails_an_executor_that_breaks_a_guarantee() {
    let (executor, deployment, admission) = running(Store::Sqlite).await;
    admission.begin(&admission.enrol(deployment.grant("run")).await).await.is("202 Admitted");
    deployment.write("work.json", json!(executor.script().arrived[0]).to_string());
    let failures = |exit| {
        let output = deployment
            .command_with(
                &format!(
                    "check-executor --format json --work {}",
                    deployment.path("work.json").display()
                ),
                "admission.json",
            )
            .output()
            .unwrap();
        assert_eq!(output.status.code(), Some(exit), "{output:?}");
        String::from_utf8(output.stdout).unwrap().matches(r#""passed":false"#).count()
    };
    assert_eq!(failures(0), 0);
    executor.script().declines = Some(Declined::Full);
    assert_eq!(failures(1), 5);
    executor.script().declines = None;
    executor.script().outcome = Some(Outcome::default());
    assert_eq!(failures(1), 6);
}
