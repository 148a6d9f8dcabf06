//! Tests that the costliest known inputs within the limits do not run the component out of fuel or memory.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use celln_authz::{
    BodyRules, Cluster, Connection, Destination, Detail, Fault, Host, Issue, LivePolicy, LiveRoute,
    PinRequest, Request, Saved, Scope,
};
use celln_authz_executor::example::Publisher;
use serde_json::json;

use crate::*;

const DOCUMENT: usize = 250_000;
const OBJECT: usize = (2 << 20) - 4096;

/// Joins with commas as many items as fit in `bytes`.
fn fill(bytes: usize, item: impl Fn(usize) -> String) -> String {
    let items = (0..).map(item).scan(0, |length, item| {
        *length += item.len() + 1;
        (*length <= bytes).then_some(item)
    });
    Vec::from_iter(items).join(",")
}

/// Returns the JSON values that cost the most to parse, sort or write for their size.
fn dense(bytes: usize) -> [String; 6] {
    let nest = format!("{}{}", "[".repeat(50), "]".repeat(50));
    [
        format!("[{}]", fill(bytes, |_| "0".into())),
        format!("[{}]", fill(bytes, |_| "{}".into())),
        format!("[{}]", fill(bytes, |_| nest.clone())),
        format!("[{}]", fill(bytes, |_| "1e-307".into())),
        format!(
            "{{{}}}",
            fill(bytes, |index| format!(
                "\"\u{10000}{:x}\":0",
                usize::from((index as u16).reverse_bits()) + (index >> 16 << 16)
            ))
        ),
        format!("\"{}\"", "\\n".repeat(bytes / 2)),
    ]
}

/// Puts `value` in the place of the string `HERE`.
fn with_text(template: &Value, value: &str) -> Vec<u8> {
    template.to_string().replace("\"HERE\"", value).into()
}

#[track_caller]
fn assert_no_fault<T>(result: Result<T, Error>) {
    let fault: Option<Fault> = result
        .err()
        .and_then(|error| if let Error::Fault(fault) = error { Some(fault) } else { None });
    assert!(fault.is_none(), "{fault:?}");
}

#[test]
fn exports_that_take_a_document() {
    let verifier = COMPONENT.verifier(JWKS).unwrap();
    let live = LivePolicy { policy_digest: None, tools: Vec::new(), policy_limits: Vec::new() };
    let tools = World(DECISION.parse().unwrap()).with("/tools", "HERE").0;
    for text in
        dense(DOCUMENT).into_iter().flat_map(|value| [with_text(&tools, &value), value.into()])
    {
        assert_no_fault(COMPONENT.canonicalize(&text));
        assert_no_fault(COMPONENT.check_decision(&text));
        assert_no_fault(COMPONENT.check_keys(&text[..60_000]));
        assert_no_fault(verifier.verify(CREDENTIAL, &text, &context()));
        assert_no_fault(COMPONENT.check_issue(&text, Issue::new(KID, Operation::Start, NOW)));
        assert_no_fault(COMPONENT.recheck(&text, &live));
        assert_no_fault(COMPONENT.check_follow_up(DECISION, &text));
        assert_no_fault(COMPONENT.access_decision(&text, Operation::Read, NOW));
        assert_no_fault(COMPONENT.check_access(DECISION, &text));
        assert_no_fault(COMPONENT.check_closure_policy(&text));
        assert_no_fault(COMPONENT.request_digest(
            Operation::Start,
            "run",
            None,
            str::from_utf8(&text).unwrap(),
        ));
    }
    for claims in dense(24_000) {
        let segments = ["{}", &format!("{{\"a\":{claims}}}"), "signature"]
            .map(|segment| URL_SAFE_NO_PAD.encode(segment));
        match COMPONENT.inspect(segments.join(".")) {
            Ok(shown) => assert!(shown.claims.len() > 20_000),
            // Some dense values hold fractions. A refusal for that shows that the claims were really parsed.
            Err(Error::Refused(refusal)) => {
                assert_eq!(refusal.check, celln_authz::Check::ClaimsJson)
            }
            Err(other) => panic!("{other}"),
        }
    }
    let key = |index| {
        World(serde_json::from_slice::<Value>(JWKS).unwrap()["keys"][0].take())
            .with("/kid", format!("k{index}"))
            .0
    };
    COMPONENT.verifier(json!({"keys": Vec::from_iter((0..64).map(key))}).to_string()).unwrap();
}

#[test]
fn the_gateways_exports() {
    let world = World::default();
    let decision = resolve(&World::default()).unwrap().decision;
    let connection =
        Connection { endpoint: String::new(), request_tokens: 512, parameters: "{}".into() };
    let rules = BodyRules {
        protocol: "openai-chat".into(),
        model: "m".into(),
        turn_tokens: 512,
        connection,
        rename_max_tokens: true,
        allowed_parameters: Vec::new(),
    };
    for value in dense(DOCUMENT) {
        COMPONENT
            .check_model_request(
                with_text(&json!({"model": "m", "max_tokens": 1, "messages": [], "response_format": {"type": "json_object", "schema": "HERE"}}), &value),
                &rules,
            )
            .unwrap();
    }
    for value in dense(OBJECT) {
        let answer = with_text(&json!({"choices": "HERE"}), &value);
        COMPONENT.check_model_answer(answer, celln_authz::Protocol::OpenaiChat, 1).unwrap();
    }
    let models = format!("[{}]", fill(OBJECT, |index| format!("\"{index:x}\"")));
    for (path, value) in dense(OBJECT)
        .map(|value| ("/spec/parameters/a", value))
        .into_iter()
        .chain([("/spec/models", models)])
    {
        let large = |name: &str| {
            Some(with_text(&World(world.0[name].clone()).with(path, "HERE").0, &value))
        };
        let live = LiveRoute {
            namespace: large("namespace"),
            connection: large("connection"),
            agent: large("agent"),
            secret: None,
            require_key_annotations: false,
        };
        assert_no_fault(COMPONENT.check_route(&decision, &live));
        let pin = PinRequest {
            connection_spec_sha256: String::new(),
            secret_name: "key".into(),
            secret_key: "k".into(),
        };
        assert_no_fault(COMPONENT.pin_route(&pin, live.connection.as_deref(), None));
    }
    let destination = |addresses: usize| Destination {
        origin: "https://a.example".into(),
        is_listed: false,
        addresses: Vec::from_iter((0..addresses).map(|index| format!("2606:4700::{index:x}"))),
        private_ranges: Vec::from_iter((0..256).map(|index| format!("2001:4860:{index:x}::/48"))),
    };
    COMPONENT.check_destination(&destination(256)).unwrap();
    assert!(matches!(COMPONENT.check_destination(&destination(257)), Err(Error::Mistake(_))));
}

#[test]
fn admissions_exports() {
    let publisher = Publisher::new(signing_key());
    let mut world = World::default();
    let descriptor = world.sign_closure(|profile, tools| publisher.compose(profile, tools));
    let (cluster, request) = arguments!(celln_authz, &world);
    let resolution =
        COMPONENT.resolve(&cluster, &Request { with_operation: true, ..request }).unwrap();
    let body = World(
        json!({"decision": resolution.canonical.parse::<Value>().unwrap(), "operation": resolution.operation.unwrap().parse::<Value>().unwrap()}),
    );
    let revoked = fill(DOCUMENT, |index| format!("\"blake3:{:064x}\"", index.reverse_bits()));
    let closure_policy =
        with_text(&World(publisher.policy()).with("/revoked", json!(["HERE"])).0, &revoked);
    let contracts = ["celln.scoped-artifacts/v2", "celln.scoped-https/v1"].map(String::from).into();
    let host = Host {
        now: NOW,
        ceilings: Vec::new(),
        contracts,
        closure_policy,
        descriptor: Some(descriptor.clone().into()),
    };
    COMPONENT.check_start(body.0.to_string(), &host).unwrap();

    let members = format!(
        "{{{}}}",
        fill(DOCUMENT - 10_000, |index| format!(
            r#""/{index:x}":{{"hash":"","dependencies":["/b","/a"]}}"#
        ))
    );
    for value in dense(DOCUMENT - 10_000).into_iter().chain([members]) {
        let large = with_text(&body.clone().with("/operation/resolveRequest", "HERE").0, &value);
        assert_no_fault(COMPONENT.check_prepared(&large, "c"));
        assert_no_fault(COMPONENT.check_turn(&large, &large));
        let descriptor = Some(with_text(
            &World(descriptor.parse().unwrap()).with("/closure/members", "HERE").0,
            &value,
        ));
        assert_no_fault(COMPONENT.check_start(&large, &Host { descriptor, ..host.clone() }));
    }
}

#[test]
#[ignore = "slow"]
fn exports_that_take_a_cluster() {
    let list = |item: &dyn Fn(usize) -> String| format!("[{}]", fill(OBJECT, item));
    let halves = |item: &dyn Fn(usize) -> String| fill(OBJECT / 2, item);
    let name = |index| format!("\"{index:x}\"");
    let origin = |index| format!("\"https://{index:x}\"");
    let route = |models: String, origins: String| {
        format!(
            r#"[{{"provider":"p","protocol":"openai-chat","auth":"secret","models":[{models}],"endpointOrigins":[{origins}]}}]"#
        )
    };
    let square = |count| {
        route(
            Vec::from_iter((0..count).map(name)).join(","),
            Vec::from_iter((0..count).map(origin)).join(","),
        )
    };
    let tools = |count| {
        format!(
            "[{}]",
            Vec::from_iter((0..count).map(|index| format!(r#"{{"ref":{{"name":"{index:x}"}}}}"#)))
                .join(",")
        )
    };
    // Each case is a policy's field, its value, and the number of such policies. The first two take the most memory,
    // so they fill the cluster. Fuel is given for each byte, so one policy is enough to test most of the rest.
    let cases = [
        ("/spec/unknown", list(&|_| "0".into()), 15),
        ("/spec/tools", list(&|_| "{}".into()), 15),
        ("/spec/tools", list(&|_| r#"{"limits":{}}"#.into()), 1),
        ("/spec/routes", list(&|_| "{}".into()), 1),
        ("/spec/deniedOrigins", list(&name), 1),
        ("/spec/lifecycles", list(&name), 1),
        (
            "/spec/namespaceSelector/matchExpressions",
            list(&|index| format!(r#"{{"key":"a","operator":"NotIn","values":["{index:x}"]}}"#)),
            1,
        ),
        (
            "/spec/namespaceSelector/matchExpressions",
            format!(r#"[{{"key":"a","operator":"NotIn","values":{}}}]"#, list(&name)),
            1,
        ),
        ("/spec/routes", route(halves(&name), halves(&origin)), 1),
        ("/spec/routes", square(255), 1),
        ("/spec/routes", square(25), 900),
        ("/spec/tools", tools(8000), 1),
        ("/spec/tools", tools(64), 6000),
        ("/spec/lifecycles", "[]".into(), 45_000),
    ];
    for (path, value, copies) in cases {
        let labels = Value::from_iter((0..100_000).map(|index| (format!("{index:x}"), "")));
        let world = World::default().with("/namespace/metadata/labels", labels);
        let (mut cluster, request) = arguments!(celln_authz, &world);
        let policy = World(world.0["base"].clone()).with(path, "HERE");
        cluster.objects.extend((0..copies).map(|index| {
            with_text(&policy.clone().with("/metadata/name", format!("p{index}")).0, &value)
        }));
        let verdict = COMPONENT.resolve(&cluster, &request);
        assert!(
            matches!(verdict, Ok(_) | Err(ResolveError::Refused(_))),
            "{path}: {:?}",
            verdict.err()
        );
        COMPONENT.survey(&cluster.objects).unwrap();
        assert_no_fault(COMPONENT.effective(
            &cluster.objects,
            &[Scope::Labels(Vec::new())],
            Detail { sources: true, removals: true },
        ));
    }

    let tiny = |index| {
        format!(r#"{{"apiVersion":"v1","kind":"Namespace","metadata":{{"name":"{index:x}"}}}}"#)
            .into()
    };
    let (_, request) = arguments!(celln_authz, &World::default());
    let results = COMPONENT.resolve_each(
        &Cluster::complete((0..200_000).map(tiny).collect(), Vec::new()),
        &vec![request; 4096],
    );
    assert!(results.iter().all(|result| matches!(result, Err(ResolveError::Refused(_)))));

    let mut saved = Saved::from(&resolve(&World::default()).unwrap());
    saved.read_set = saved.read_set.iter().cycle().take(200_000).cloned().collect();
    assert_no_fault(COMPONENT.revalidate(&saved, &saved));
}

#[test]
#[ignore = "slow"]
fn the_most_answers_fit_beside_the_densest_cluster() {
    let world = World::default().with("/base/spec/deniedOrigins", vec!["?"; 2000]);
    let (mut cluster, request) = arguments!(celln_authz, &world);
    let idle = World(world.0["other"].clone()).with("/spec/tools", "HERE");
    let tools = format!("[{}]", fill(OBJECT, |_| "{}".into()));
    cluster.objects.extend((0..15).map(|index| {
        with_text(&idle.clone().with("/metadata/name", format!("p{index}")).0, &tools)
    }));
    let results = COMPONENT.resolve_each(&cluster, &vec![request; 130]);
    assert!(results.iter().all(|result| matches!(result, Err(ResolveError::Refused(_)))));
    let scopes = vec![Scope::Labels(Vec::new()); 130];
    COMPONENT
        .effective(&cluster.objects, &scopes, Detail { sources: true, removals: true })
        .unwrap();
}
