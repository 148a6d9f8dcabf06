//! Tests the verifier, the issuer and the key set natively.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use celln_authz_rules::api::*;
use celln_authz_rules::{Verifier, check_keys, inspect, request_digest, reserve, signing_input};
use celln_authz_testing::{NOW, World, read_json, repository, text, vectors};
use serde_json::{Value, json};

fn jwks() -> World {
    World(read_json(repository("fixtures/signing/test-jwks.json")))
}

fn example(name: &str) -> Vec<u8> {
    std::fs::read(repository("host/library/tests/data").join(name)).unwrap()
}

/// Returns the verdict as the conformance bundle spells it, but without the underscores.
fn verdict<T>(result: Result<T, Failure>) -> String {
    match result {
        Ok(_) => "accept".into(),
        Err(Failure::Refused(refusal)) => {
            format!("{:?}", refusal.reason).replace("Reason::", "AUTH").to_uppercase()
        }
        Err(Failure::Recovered) => "AUTHADMISSIONREPLAY".into(),
        Err(Failure::Mistake(_)) => "mistake".into(),
    }
}

fn context(json: &Value) -> Context {
    let string = |path: &str| json.pointer(path).and_then(Value::as_str).map(String::from);
    let required = |path: &str| string(path).unwrap();
    let route = string("/route/provider").map(|provider| Route {
        model_connection_uid: string("/route/modelConnectionUid"),
        model_connection_spec_sha256: required("/route/modelConnectionSpecSha256"),
        provider,
        protocol: required("/route/protocol"),
        model: required("/route/model"),
        endpoint_origin: required("/route/endpointOrigin"),
        auth: required("/route/auth"),
        streaming: json["route"]["streaming"] == true,
        credential_source: string("/route/credentialSource/kind").map(|kind| CredentialSource {
            kind,
            secret_uid: required("/route/credentialSource/secretUid"),
            secret_name: required("/route/credentialSource/secretName"),
            secret_key: required("/route/credentialSource/secretKey"),
        }),
    });
    Context {
        now: json["now"].as_i64().unwrap(),
        expected_audience: required("/expectedAudience"),
        expected_operation: required("/expectedOperation"),
        cluster_id: required("/clusterId"),
        admitted_before: json["seenAdmissionJti"] == true,
        binding: Binding::Expected(ExpectedRun {
            namespace: required("/namespace"),
            namespace_uid: required("/namespaceUid"),
            run_uid: required("/runUid"),
            run_spec_sha256: required("/runSpecSha256"),
            budget_id: required("/budgetId"),
            parent: string("/parent/incarnation")
                .map(|incarnation| Parent { incarnation, turn_id: string("/parent/turnId") }),
            request_digest: required("/requestDigest"),
            route,
        }),
    }
}

fn as_signed() -> Context {
    Context {
        now: NOW,
        expected_audience: "celln-execution".into(),
        expected_operation: "execution.start".into(),
        cluster_id: "example-cluster".into(),
        binding: Binding::AsSigned,
        admitted_before: false,
    }
}

/// The same vectors also run through the component, but this test catches a bad edit before the component is rebuilt.
#[test]
fn our_verify_vectors() {
    let keys = jwks().0.to_string();
    let mut verifier = Verifier::default();
    let mut count = 0;
    for file in ["fixtures/cases.json.gz", "fixtures/extra/cases.json.gz"] {
        let cases = read_json(repository(file));
        for (vector, decision) in
            vectors(&cases).filter(|(vector, _)| vector["evaluator"] == "verify")
        {
            let result = verifier.verify(
                keys.as_bytes(),
                text(&vector["credential"]).into(),
                decision.into(),
                &context(&vector["verify"]),
            );
            let expected = vector["expect"]["reason"].as_str().unwrap_or("accept").replace('_', "");
            assert_eq!(verdict(result), expected, "{}", vector["name"]);
            count += 1;
        }
    }
    assert!(count > 600);
}

#[test]
fn a_run_taken_as_signed_still_needs_the_callers_time_cluster_and_endpoint() {
    let verify = |context| {
        verdict(Verifier::default().verify(
            &example("jwks.json"),
            example("credential.jws"),
            example("decision.json"),
            &context,
        ))
    };
    assert_eq!(verify(as_signed()), "accept");
    assert_eq!(verify(Context { now: i64::MAX, ..as_signed() }), "AUTHTIMEEXPIRED");
    assert_eq!(verify(Context { now: i64::MIN, ..as_signed() }), "AUTHTIMENOTYETVALID");
    assert_eq!(
        verify(Context { cluster_id: "other".into(), ..as_signed() }),
        "AUTHSUBJECTMISMATCH"
    );
    assert_eq!(
        verify(Context { expected_audience: "other".into(), ..as_signed() }),
        "AUTHAUDMISMATCH"
    );
    assert_eq!(
        verify(Context { expected_operation: "execution.read".into(), ..as_signed() }),
        "AUTHOPERATIONMISMATCH"
    );
}

#[test]
fn a_key_of_small_order_verifies_nothing() {
    // When the key is the identity point, R = B and S = 1 satisfy the equation for every message.
    let mut one = [0; 32];
    one[0] = 1;
    let mut base_point = [0x66; 32];
    base_point[0] = 0x58;
    let keys = jwks().with("/keys/0/x", URL_SAFE_NO_PAD.encode(one)).0.to_string();
    let credential = String::from_utf8(example("credential.jws")).unwrap();
    let forged = format!(
        "{}.{}",
        credential.rsplit_once('.').unwrap().0,
        URL_SAFE_NO_PAD.encode([base_point, one].concat())
    );
    let result = Verifier::default().verify(
        keys.as_bytes(),
        forged.into(),
        example("decision.json"),
        &as_signed(),
    );
    assert_eq!(verdict(result), "AUTHCREDSIGINVALID");
}

#[test]
fn a_key_set_is_checked_whole() {
    let many = |count| {
        (2..count).fold(jwks(), |set, index| {
            let key = World(set.get("/keys/0").clone()).with("/kid", format!("k{index}")).0;
            set.with(&format!("/keys/{index}"), key)
        })
    };
    let padded =
        |length: usize| jwks().0.to_string() + &" ".repeat(length - jwks().0.to_string().len());
    let mut not_a_point = [0; 32];
    not_a_point[0] = 2;
    let bad = [
        ("/keys", json!([])),
        ("/keys/0", json!(["OKP"])),
        ("/keys/0/kty", json!("EC")),
        ("/keys/0/crv", json!("X25519")),
        ("/keys/0/alg", json!("Ed25519")),
        ("/keys/0/use", json!("enc")),
        ("/keys/0/d", json!("private-marker")),
        ("/keys/0/kid", json!("")),
        ("/keys/0/kid", json!("a.b")),
        ("/keys/0/kid", json!("k".repeat(65))),
        ("/keys/0/kid", jwks().get("/keys/1/kid").clone()),
        ("/keys/0/x", json!("AAAA")),
        ("/keys/0/x", json!(URL_SAFE_NO_PAD.encode(not_a_point))),
        ("/extra", json!(1)),
    ];
    let bad = bad.map(|(path, value)| jwks().with(path, value).0.to_string());
    let others = [
        jwks().without("/keys/1/use").0.to_string(),
        many(65).0.to_string(),
        padded(65_537),
        "\"private-marker\"".into(),
    ];
    for set in bad.iter().chain(&others) {
        let result = check_keys(set.as_bytes());
        assert!(!format!("{result:?}").contains("private-marker"));
        assert_eq!(verdict(result), "AUTHCREDKEYUNAVAILABLE", "{set}");
    }
    assert_eq!(
        check_keys(many(64).with("/keys/0/kid", "K_-".repeat(21) + "9").0.to_string().as_bytes())
            .unwrap()
            .len(),
        64
    );
    assert_eq!(check_keys(padded(65_536).as_bytes()).unwrap().len(), 2);
}

#[test]
fn an_issuer_signs_nothing_that_cannot_verify() {
    let claims: Value = inspect(&example("credential.jws")).unwrap().claims.parse().unwrap();
    let good = CredentialRequest {
        kid: "fixture-key-1".into(),
        operation: "execution.start".into(),
        audience: "celln-execution".into(),
        now: NOW,
        expires_at: None,
        jti: text(&claims["jti"]).into(),
    };
    let issue = |request| signing_input(&example("decision.json"), &request);
    assert!(example("credential.jws").starts_with((issue(good.clone()).unwrap() + ".").as_bytes()));
    assert_eq!(
        verdict(issue(CredentialRequest {
            audience: "sympozium-model-gateway".into(),
            ..good.clone()
        })),
        "AUTHOPERATIONMISMATCH"
    );
    assert_eq!(verdict(issue(CredentialRequest { kid: "a b".into(), ..good.clone() })), "mistake");
    assert_eq!(
        verdict(issue(CredentialRequest { jti: "short".into(), ..good.clone() })),
        "mistake"
    );
    assert_eq!(verdict(issue(CredentialRequest { now: 0, ..good })), "mistake");
}

#[test]
fn a_request_leaves_out_what_it_does_not_have() {
    let digest = |request: Value| {
        celln_authz_rules::canonicalize(request.to_string().as_bytes()).unwrap().digest
    };
    let start = World(
        json!({"apiVersion": "celln.sympozium.ai/execution-request-v1", "operation": "execution.start", "runUid": "r", "payload": " hi\n"}),
    );
    let initial = start.clone().with("/parentIncarnation", "i");
    let turn = initial.clone().with("/turnId", "t").with("/operation", "execution.turn");
    let parent = |turn_id: Option<&str>| Parent {
        incarnation: "i".into(),
        turn_id: turn_id.map(Into::into),
    };
    assert_eq!(request_digest("execution.start", "r", None, " hi\n"), Ok(digest(start.0)));
    assert_eq!(
        request_digest("execution.start", "r", Some(&parent(None)), " hi\n"),
        Ok(digest(initial.0))
    );
    assert_eq!(
        request_digest("execution.turn", "r", Some(&parent(Some("t"))), " hi\n"),
        Ok(digest(turn.0))
    );
    assert_eq!(verdict(request_digest("model.invoke", "r", None, "hi")), "mistake");
    assert_eq!(
        verdict(request_digest("execution.start", "r", None, &"a".repeat(262_144))),
        "mistake"
    );
}

#[test]
fn a_total_that_would_overflow_is_exhausted() {
    let full = Amount { requests: u64::MAX, output_tokens: u64::MAX };
    let reserved = Amount { requests: 0, output_tokens: u64::MAX };
    let reservation = Reservation {
        run_cap: full,
        turn_cap: full,
        run_reserved: reserved,
        turn_reserved: reserved,
        known_digest: None,
        digest: "d".into(),
        output_tokens: 1,
    };
    assert_eq!(verdict(reserve(&reservation)), "AUTHBUDGETEXHAUSTED");
}

#[test]
fn a_reservation_may_reach_a_cap_and_never_pass_it() {
    let amount = |requests, output_tokens| Amount { requests, output_tokens };
    let asking = |output_tokens| {
        reserve(&Reservation {
            run_cap: amount(9, 900),
            turn_cap: amount(3, 100),
            run_reserved: amount(4, 400),
            turn_reserved: amount(2, 70),
            known_digest: None,
            digest: String::new(),
            output_tokens,
        })
    };
    assert_eq!(asking(30), Ok(Charge { run: amount(5, 430), turn: amount(3, 100) }));
    let Err(Failure::Refused(refusal)) = asking(31) else { panic!("it passed the cap") };
    assert_eq!((&*refusal.path, refusal.found.as_deref()), ("/turnCap/outputTokens", Some("101")));
}
