//! Tests the resolver over a folder of objects.

use std::sync::{Arc, Mutex};

use axum::http::StatusCode;
use celln_authz::{Context, Operation};
use celln_authz_rig::{
    COMPONENT, Deployment, Grant, ScriptedExecutor, Service, Signal, Store, TOKEN, eventually, now,
};
use celln_authz_testing::{World, text};

use crate::*;

on_both_stores!(
    a_run_has_one_decision_across_races_replicas_and_restarts,
    a_repeat_is_revalidated,
    a_turn_is_held_to_its_stored_start,
    access_outlives_every_object
);

/// Sets up a deployment. No test here calls a model, so no provider is started.
async fn set_up(store: Store) -> Deployment {
    let mut deployment =
        Deployment::new(env!("CARGO_BIN_EXE_celln-authz"), store, "https://a.example").await;
    deployment.adopt(deployment.world.clone().with("/run/spec/task", "task-marker"));
    deployment
}

fn run() -> Value {
    json!({"namespace": "team", "run": "run"})
}

/// Verifies one of an answer's credentials, and returns the ID of the key that signed it.
fn verify(
    deployment: &Deployment,
    answer: &Value,
    credential: &str,
    operation: Operation,
) -> String {
    let verifier =
        COMPONENT.verifier(std::fs::read(deployment.path("jwks.json")).unwrap()).unwrap();
    verifier
        .verify(
            text(&answer[credential]),
            answer["decision"].to_string(),
            &Context::as_signed(operation, "c", now()),
        )
        .unwrap()
        .kid
}

async fn a_second_passes() {
    let start = now();
    eventually("the clock moves", async || now() > start).await;
}

async fn a_run_has_one_decision_across_races_replicas_and_restarts(store: Store) {
    let mut deployment = set_up(store).await;
    let first = deployment.serve("resolver");
    // With different windows, the two replicas would write different decisions.
    deployment.resolver["admissionWindowSeconds"] = 59.into();
    let both = [first, deployment.serve("resolver")];
    let replies = race((0..40).map(|call| both[call % 2].resolve(run()))).await;
    let answer = replies[0].json();
    assert!(
        replies
            .iter()
            .all(|reply| reply.status == 200 && reply.json()["decision"] == answer["decision"]),
        "{}",
        tally(&replies)
    );
    assert_eq!(
        Vec::from_iter(answer.as_object().unwrap().keys()),
        ["decision", "executionCredential", "modelCredential", "operation"]
    );
    verify(&deployment, &answer, "executionCredential", Operation::Start);
    verify(&deployment, &answer, "modelCredential", Operation::ModelInvoke);
    COMPONENT.check_prepared(Grant::of(&answer).prepare_body().to_string(), "c").unwrap();
    assert!(both.iter().all(|resolver| !resolver.log().contains("-marker")
        && !resolver.log().contains(text(&answer["executionCredential"]))));

    both.iter().for_each(|resolver| resolver.process.signal(Signal::KILL));
    a_second_passes().await;
    let again = deployment.serve("resolver").resolve(run()).await.is("200").json();
    assert_eq!(
        (&again["decision"], &again["operation"]),
        (&answer["decision"], &answer["operation"])
    );
    assert!(!String::from_utf8_lossy(&deployment.stored_bytes()).contains("key-marker"));
}

async fn a_repeat_is_revalidated(store: Store) {
    let mut deployment = set_up(store).await;
    let resolver = deployment.serve("resolver");
    resolver.resolve(run()).await.is("200");
    let world = || deployment.world.clone();
    for (changed, verdict) in [
        (world().without("/base").without("/tier"), "403 AUTH_POLICY_WITHDRAWN"),
        (world().with("/base/spec/ceilings/maxTurns", 41), "403 AUTH_POLICY_CONTRACTED"),
        (world().with("/count/metadata/uid", "new"), "403 AUTH_POLICY_CONTRACTED"),
        (world().with("/namespace/metadata/uid", "new"), "403 AUTH_NAMESPACE_UID_MISMATCH"),
        (world().with("/secret/uid", "new"), "403 AUTH_ROUTE_MISMATCH"),
        (world().without("/secret"), "403 AUTH_ROUTE_MISMATCH"),
        (world().with("/run/spec/systemPrompt", json!(["a-marker"])), "503"),
        (world(), "200"),
    ] {
        deployment.publish(&changed);
        resolver.resolve(run()).await.is(verdict);
    }
    deployment.write("objects/broken.yaml", "{");
    resolver.resolve(run()).await.is("503");
    std::fs::remove_file(deployment.path("objects/broken.yaml")).unwrap();

    deployment.resolver["admissionWindowSeconds"] = 2.into();
    deployment.publish(&deployment.world.clone().with("/run/metadata/uid", "brief"));
    deployment.serve("resolver").resolve(run()).await.is("200");
    eventually("the window closes", async || {
        resolver.resolve(run()).await.verdict() == "403 AUTH_ADMISSION_WINDOW_EXPIRED"
    })
    .await;
}

async fn a_turn_is_held_to_its_stored_start(store: Store) {
    let deployment = set_up(store).await;
    let resolver = deployment.serve("resolver");
    let world =
        deployment.world.clone().enduring().with_turn("next", "more").with_turn("last", "again");
    let turn = |name| resolver.resolve(json!({"namespace": "team", "run": "run", "turn": name}));
    deployment.publish(&world);
    turn("next").await.is("403 AUTH_PARENT_TURN_MISMATCH");
    let start = resolver.resolve(run()).await.is("200").json();
    a_second_passes().await;
    turn("absent").await.is("403 AUTH_PARENT_TURN_MISMATCH");

    deployment.publish(&world.clone().without("/secret"));
    let next = turn("next").await.is("200").json();
    verify(&deployment, &next, "executionCredential", Operation::Turn);
    let [start_body, next_body] =
        [&start, &next].map(|answer| Grant::of(answer).prepare_body().to_string());
    COMPONENT.check_turn(start_body, next_body).unwrap();
    assert_eq!(turn("next").await.json()["decision"], next["decision"]);
    deployment.publish(&world.clone().with("/next/spec/message", "changed"));
    turn("next").await.is("403 AUTH_POLICY_CONTRACTED");
    deployment.publish(&world.with("/count/metadata/uid", "new"));
    turn("last").await.is("403 AUTH_POLICY_CONTRACTED");
    let access = resolver
        .access(json!({"runUid": "run", "turnId": "next", "operation": "execution.read"}))
        .await
        .is("200")
        .json();
    assert_eq!(access["decision"]["parent"]["turnId"], "next");
}

async fn access_outlives_every_object(store: Store) {
    let mut deployment = set_up(store).await;
    let _executor = ScriptedExecutor::start(&mut deployment).await;
    let resolver = deployment.serve("resolver");
    let admission = deployment.serve("admission");
    let answer = resolver.resolve(run()).await.is("200").json();
    std::fs::remove_dir_all(deployment.path("objects")).unwrap();

    // The permit was issued before the withdrawal, and its window is still open.
    let operation = admission.enrol(Grant::of(&answer)).await;
    admission
        .start_with(
            &operation,
            &[
                ("execution", text(&answer["executionCredential"])),
                ("model", text(&answer["modelCredential"])),
            ],
        )
        .await
        .is("202 Admitted");
    for call in ["read", "cleanup"] {
        let access = resolver
            .access(json!({"runUid": "run", "operation": format!("execution.{call}")}))
            .await
            .is("200")
            .json();
        assert!(
            access.get("modelCredential").is_none() && access["operation"] == answer["operation"]
        );
        assert_eq!(
            admission
                .scoped(
                    call,
                    &operation.id,
                    &access["decision"],
                    text(&access["executionCredential"])
                )
                .await
                .status
                / 100,
            2
        );
    }
    for (body, verdict) in [
        (json!({"runUid": "other", "operation": "execution.read"}), "404"),
        (json!({"runUid": "run", "turnId": "", "operation": "execution.read"}), "404"),
        (json!({"runUid": "run", "operation": "execution.start"}), "400"),
    ] {
        resolver.access(body).await.is(verdict);
    }
}

/// The script of a fake gateway's pin endpoint, which is called between the resolver's two reads. The endpoint
/// publishes `edit`, and then answers as the other fields say.
#[derive(Default)]
struct Pin {
    status: StatusCode,
    connection_uid: &'static str,
    edit: Option<World>,
    asked: Value,
}

#[tokio::test(flavor = "multi_thread")]
async fn the_pin_confirms_the_secret_and_an_edit_between_the_reads_counts() {
    let mut deployment = set_up(Store::Sqlite).await;
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    deployment.resolver["gatewayUrl"] = format!("http://{}", listener.local_addr().unwrap()).into();
    deployment.resolver["gatewayTokenFile"] = "token".into();
    let deployment = Arc::new(deployment);
    let pin = Arc::new(Mutex::new(Pin::default()));
    let edited = Arc::clone(&deployment);
    let script = Arc::clone(&pin);
    let answer = move |body: String| async move {
        let mut pin = script.lock().unwrap();
        pin.asked = body.parse().unwrap();
        // Each pin falls between two reads, so raising the ceiling again makes every second read differ from its first.
        pin.edit = pin.edit.take().map(|world| {
            edited.publish(&world);
            let turns = world.get("/tier/spec/ceilings/maxTurns").as_i64().unwrap();
            if turns > 16 { world.with("/tier/spec/ceilings/maxTurns", turns + 1) } else { world }
        });
        (
            pin.status,
            json!({"modelConnectionUid": pin.connection_uid, "secretUid": "pinned"}).to_string(),
        )
    };
    tokio::spawn(
        axum::serve(
            listener,
            axum::Router::new().route("/internal/pin", axum::routing::post(answer)),
        )
        .into_future(),
    );

    let resolver = deployment.serve("resolver");
    let world = || deployment.world.clone();
    for (status, connection_uid, edit, verdict) in [
        (409, "connection", None, "403 AUTH_ROUTE_MISMATCH"),
        (200, "another", None, "403 AUTH_ROUTE_MISMATCH"),
        (401, "connection", None, "503"),
        (503, "connection", None, "503"),
        (
            200,
            "connection",
            Some(world().with("/tier/spec/ceilings/maxTurns", 17)),
            "403 AUTH_POLICY_CONTRACTED",
        ),
        (200, "connection", Some(world().without("/agent")), "403 AUTH_POLICY_WITHDRAWN"),
        (200, "connection", Some(world().with("/tier/spec/ceilings/maxTurns", 3)), "200"),
    ] {
        deployment.publish(&deployment.world);
        resolver.access(json!({"runUid": "run", "operation": "execution.read"})).await.is("404");
        *pin.lock().unwrap() =
            Pin { status: status.try_into().unwrap(), connection_uid, edit, asked: Value::Null };
        resolver.resolve(run()).await.is(verdict);
    }
    let route = resolver.resolve(run()).await.is("200").json()["decision"]["route"].take();
    assert_eq!(
        (&route["credentialSource"]["secretUid"], &route["modelConnectionSpecSha256"]),
        (&json!("pinned"), &pin.lock().unwrap().asked["modelConnectionSpecSha256"].clone())
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn keys_rotate_without_refusing_a_valid_credential() {
    let mut deployment = set_up(Store::Sqlite).await;
    let resolver = deployment.serve("resolver");
    let before = resolver.resolve(run()).await.json();
    deployment.trust(&[1, 2]);
    let mut reload = async |resolver: &Service, file: &str, event: &str| {
        deployment.resolver["kid"] = "k2".into();
        deployment.resolver["signingKeyFile"] = file.into();
        deployment.write("resolver.json", deployment.resolver.to_string());
        resolver.process.signal(Signal::HUP);
        eventually(event, async || resolver.log().contains(event)).await;
        resolver.resolve(run()).await.is("200").json()
    };
    let answers = [
        before,
        reload(&resolver, "token", "keys-kept").await,
        reload(&resolver, "k2.pem", "keys-reloaded").await,
    ];
    assert_eq!(
        answers.map(|answer| verify(&deployment, &answer, "executionCredential", Operation::Start)),
        ["k1", "k1", "k2"]
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn bad_requests_and_bad_settings() {
    let mut deployment = set_up(Store::Sqlite).await;
    let resolver = deployment.serve("resolver");
    for path in ["/v1/resolve", "/v1/access"] {
        Reply::of(resolver.post(path, "wrong", run())).await.is("401");
        Reply::of(resolver.post(path, TOKEN, json!({"namespace": "team", "run": "run", "now": 1})))
            .await
            .is("400");
    }
    resolver.resolve(json!({"namespace": "team", "run": "../secrets/key"})).await.is("400");
    resolver
        .resolve(json!({"namespace": "team", "run": "absent"}))
        .await
        .is("403 AUTH_POLICY_WITHDRAWN");

    let published = celln_authz_testing::read_json(celln_authz_testing::repository(
        "fixtures/signing/test-private-keys.json",
    ));
    let seed = hex::decode(text(&published["keys"][0]["seedHex"])).unwrap();
    let key = ed25519_dalek::SigningKey::try_from(&seed[..]).unwrap();
    deployment.write(
        "published.pem",
        ed25519_dalek::pkcs8::EncodePrivateKey::to_pkcs8_pem(&key, Default::default()).unwrap(),
    );
    for (key, value) in [
        ("signingKeyFile", json!("published.pem")),
        ("signingKeyFile", json!("token")),
        ("kid", json!("not a kid")),
        ("gatewayTokenFile", json!("token")),
        ("admissionWindowSeconds", json!(61)),
    ] {
        let original = std::mem::replace(&mut deployment.resolver[key], value);
        let message = failure(deployment.command("serve resolver"));
        assert!(message.contains(&format!("`{key}`")) && !message.contains("-marker"), "{message}");
        deployment.resolver[key] = original;
    }
}
