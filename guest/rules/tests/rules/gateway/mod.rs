//! Tests the gateway's rules natively. Each case changes one thing in an input that passes.

mod answers;
mod requests;

use celln_authz_rules::api::{self, *};
use celln_authz_rules::{check_destination, check_follow_up, check_route, pin_route, resolve};
use celln_authz_testing::{World, arguments};
use serde_json::{Value, json};

/// Returns `accept`, or the refusal's reason and path.
fn verdict<T>(result: Result<T, Failure>) -> String {
    match result {
        Ok(_) => "accept".into(),
        Err(Failure::Refused(refusal)) => {
            format!("{:?} {}", refusal.reason, refusal.path).replace("Reason::", "").trim().into()
        }
        Err(other) => panic!("{other:?}"),
    }
}

fn resolved(world: &World) -> Resolution {
    let (cluster, request) = arguments!(api, world);
    match resolve(&cluster, &[request], Dialect::ContractV1).unwrap().remove(0) {
        Answer::Accepted(resolution) => resolution,
        other => panic!("{other:?}"),
    }
}

#[test]
fn each_kind_of_address() {
    let allows = |origin: &str, is_listed, addresses: &[&str]| {
        let addresses = addresses.iter().map(|address| (*address).into()).collect();
        verdict(check_destination(&Destination {
            origin: origin.into(),
            is_listed,
            addresses,
            private_ranges: vec![
                "34.118.224.0/20".into(),
                "2600:1::/32".into(),
                "169.254.0.0/16".into(),
            ],
        })) == "accept"
    };
    let public = "192.0.3.1 34.118.223.255 34.118.240.0 2600:2::1 2001:200::1 3fff:1000::1 172.15.255.255 172.32.0.0 100.63.255.255 100.128.0.0 169.253.0.1 223.255.255.255 ::ffff:192.0.3.1 64:ff9b::c000:301";
    let private = "127.0.0.1 127.255.0.1 10.0.0.1 172.16.0.0 172.31.255.255 192.168.0.1 100.64.0.0 100.127.255.255 192.0.0.1 198.19.0.1 \
                   ::1 fc00::1 fdff::1 fec0::1 ::ffff:10.0.0.1 64:ff9b::7f00:1 2002:a00:1:: \
                   192.0.2.1 198.51.100.1 203.0.113.1 2001:db8::1 3fff:fff::1 2001::1 2001:1ff::1 \
                   34.118.224.0 34.118.239.255 ::ffff:34.118.224.1 2600:1:ffff::1";
    let barred = "0.0.0.0 0.1.2.3 169.254.169.254 224.0.0.1 255.255.255.255 :: fe80::1 ff02::1 ::ffff:169.254.0.1 64:ff9b::a9fe:1 ::10.0.0.1 64:ff9b:1::1 nonsense";
    // The four verdicts are for unlisted HTTPS, listed HTTPS, unlisted HTTP and listed HTTP, in that order.
    for (addresses, expected) in [
        (public, [true, true, false, false]),
        (private, [false, true, false, true]),
        (barred, [false; 4]),
    ] {
        for address in addresses.split(' ') {
            let cases = [
                ("https://a.example", false),
                ("https://a.example", true),
                ("http://a.example", false),
                ("http://a.example", true),
            ];
            assert_eq!(
                cases.map(|(origin, is_listed)| allows(origin, is_listed, &[address])),
                expected,
                "{address}"
            );
        }
    }
    assert!(!allows("https://a.example", false, &["192.0.3.1", "10.0.0.1"]));
    let none = Destination {
        origin: "https://a.example".into(),
        is_listed: true,
        addresses: Vec::new(),
        private_ranges: Vec::new(),
    };
    assert!(matches!(check_destination(&none), Err(Failure::Mistake(_))));
    for range in ["10.0.0.0", "10.0.0.0/33", "::/129", "10.0.0/8", "a.example/8"] {
        let addresses = vec!["10.0.0.1".into()];
        let private_ranges = vec![range.into()];
        let judged = check_destination(&Destination { addresses, private_ranges, ..none.clone() });
        assert!(matches!(judged, Err(Failure::Mistake(_))), "{range}");
    }
}

#[test]
fn a_follow_up_widens_nothing() {
    let start = World(resolved(&World::default().enduring()).canonical.parse().unwrap());
    let turn = start
        .clone()
        .with("/operation", "execution.turn")
        .with("/lifecycle", "enduring-turn")
        .with("/parent/turnId", "t");
    let judge = |start: &World, turn: &World| {
        verdict(check_follow_up(start.0.to_string().as_bytes(), turn.0.to_string().as_bytes()))
    };
    assert_eq!(judge(&start, &turn), "accept");
    assert_eq!(
        judge(
            &start,
            &turn.clone().with("/budget/turnCap", json!({"requests": 1, "outputTokens": 1}))
        ),
        "accept"
    );
    assert_eq!(judge(&turn, &turn), "ModelAuthForbidden /start/lifecycle");
    assert_eq!(judge(&start, &start), "ModelAuthForbidden /operation");
    let zeros = "0".repeat(64);
    for (path, value) in [
        ("/clusterId", json!("d")),
        ("/run/name", json!("other")),
        ("/runtime/uid", json!("other")),
        ("/agent/uid", json!("other")),
        ("/policy/profile", json!("other")),
        ("/tools/0/limits/outputBytes", json!(1)),
        ("/route/credentialSource/secretUid", json!("other")),
        ("/parent/incarnation", json!(format!("blake3:{zeros}"))),
        ("/budget/budgetId", json!(format!("sha256:{zeros}"))),
        ("/budget/runCap/requests", json!(49)),
        ("/budget/maxTurns", json!(8)),
        ("/budget/parentDeadlineUnix", json!(1_790_003_601)),
        ("/budget/turnCap/requests", json!(8)),
        ("/budget/turnCap/requests", json!(0)),
        ("/budget/turnCap/outputTokens", json!(4286)),
        ("/budget/turnCap/outputTokens", json!(0)),
    ] {
        let judged = judge(&start, &turn.clone().with(path, value));
        assert!(
            judged.strip_prefix("ModelAuthForbidden ").is_some_and(|at| path.starts_with(at)),
            "{path}: {judged}"
        );
    }
}

fn live(world: &World) -> LiveRoute {
    let object = |path| {
        Some(world.get(path))
            .filter(|object| !object.is_null())
            .map(|object| object.to_string().into())
    };
    let text = |path| world.get(path).as_str().map(Into::into);
    let secret = text("/secret/uid").map(|uid| KeySecret {
        uid,
        deleting: world.get("/secret/deleting") == true,
        has_key: world.get("/secret/empty") != true,
        origin: text("/secret/origin"),
        owner: text("/secret/owner"),
    });
    let require_key_annotations = world.get("/secret/required") == true;
    LiveRoute {
        namespace: object("/namespace"),
        connection: object("/connection"),
        secret,
        agent: object("/agent"),
        require_key_annotations,
    }
}

#[test]
fn the_live_objects_must_be_the_signed_ones() {
    let decision = resolved(&World::default()).decision;
    let with = |path, value: Value| World::default().with(path, value);
    let owned = |owner| with("/secret/owner", json!(owner));
    let member = |controller| {
        let owner = json!([{"apiVersion": "sympozium.ai/v1alpha1", "kind": "Ensemble", "name": "e", "controller": controller}]);
        owned("Ensemble/e")
            .with("/agent/metadata/labels/sympozium.ai~1ensemble", "e")
            .with("/agent/metadata/ownerReferences", owner)
    };
    let annotated = || {
        owned("Agent/agent")
            .with("/secret/origin", "https://a.example")
            .with("/secret/required", true)
    };
    for (world, expected) in [
        (World::default().without("/agent"), "accept"),
        (annotated(), "accept"),
        (member(true), "accept"),
        (World::default().without("/namespace"), "ModelRouteChanged"),
        (with("/namespace/metadata/uid", json!("new")), "ModelRouteChanged /metadata/uid"),
        (
            with("/namespace/metadata/deletionTimestamp", json!("now")),
            "ModelRouteChanged /metadata/deletionTimestamp",
        ),
        (World::default().without("/connection"), "ModelRouteChanged"),
        (with("/connection/metadata/uid", json!("new")), "ModelRouteChanged /metadata/uid"),
        (
            with("/connection/metadata/deletionTimestamp", json!("now")),
            "ModelRouteChanged /metadata/deletionTimestamp",
        ),
        (with("/connection/spec/disabled", json!("no")), "ModelRouteChanged /spec/disabled"),
        (with("/connection/spec/disabled", json!(true)), "ModelRouteChanged /spec/disabled"),
        (
            with("/connection/spec/endpoint", json!("https://a.example/v2")),
            "ModelRouteChanged /spec",
        ),
        (World::default().without("/secret"), "ModelCredentialSourceChanged"),
        (with("/secret/uid", json!("new")), "ModelCredentialSourceChanged /metadata/uid"),
        (
            with("/secret/deleting", json!(true)),
            "ModelCredentialSourceChanged /metadata/deletionTimestamp",
        ),
        (with("/secret/empty", json!(true)), "ModelCredentialSourceChanged /data/OPENAI_API_KEY"),
        (
            with("/secret/origin", json!("https://b.example")),
            "ModelCredentialSourceChanged /origin",
        ),
        (
            annotated().without("/secret/origin"),
            "ModelCredentialSourceChanged /metadata/annotations",
        ),
        (annotated().with("/secret/origin", "HTTPS://A.example"), "accept"),
        (
            annotated().without("/secret/owner"),
            "ModelCredentialSourceChanged /metadata/annotations",
        ),
        (
            annotated().with("/agent/metadata/uid", "new"),
            "ModelCredentialSourceChanged /metadata/uid",
        ),
        (owned("Agent/other"), "ModelCredentialSourceChanged /owner"),
        (member(false), "ModelCredentialSourceChanged /owner"),
    ] {
        assert_eq!(
            verdict(check_route(&decision, &live(&world))),
            expected,
            "{}",
            world.get("/secret")
        );
    }
}

/// An issuer could sign a connection's correct digest together with a route that the connection does not give.
#[test]
fn the_signed_route_must_be_the_connections() {
    let world = World::default();
    let judge = |change: fn(&mut Route)| {
        let mut decision = resolved(&world).decision;
        change(&mut decision.route);
        verdict(check_route(&decision, &live(&world)))
    };
    assert_eq!(judge(|route| route.model = "other".into()), "ModelRouteChanged /spec/models");
    assert_eq!(judge(|route| route.provider = "other".into()), "ModelRouteChanged /spec/provider");
    assert_eq!(
        judge(|route| route.protocol = "anthropic-messages".into()),
        "ModelRouteChanged /spec/protocol"
    );
    assert_eq!(judge(|route| route.endpoint_origin += ":443"), "ModelRouteChanged /spec/endpoint");
    assert_eq!(judge(|route| route.credential_source = None), "ModelRouteChanged /spec/secretRef");
    assert_eq!(
        judge(|route| route.credential_source.as_mut().unwrap().secret_name += "2"),
        "ModelCredentialSourceChanged /name"
    );
    assert_eq!(
        judge(|route| route.credential_source.as_mut().unwrap().secret_key += "2"),
        "ModelCredentialSourceChanged /key"
    );
}

#[test]
fn a_connection_that_the_resolver_would_refuse_is_no_route_under_any_digest() {
    let with = |name: &str, value: Value| {
        World::default().with(&format!("/connection/spec/{name}"), value)
    };
    for (world, expected) in [
        (with("maxOutputTokens", json!(5000)), "ModelRouteChanged /spec/maxOutputTokens"),
        (with("endpoint", json!("https://a.example/v1?a")), "ModelRouteChanged /spec/endpoint"),
        // The port is accepted because `sympozium-0.12` allows one, and the gateway does not know the dialect.
        (with("endpoint", json!("https://a.example:8443/v1")), "accept"),
        (with("endpoint", json!("http://a.example/v1")), "ModelRouteChanged /spec/allowInsecure"),
        (
            with("endpoint", json!("http://a.example/v1"))
                .with("/connection/spec/allowInsecure", true),
            "ModelDestinationForbidden /credentialSource",
        ),
    ] {
        let mut decision = resolved(&World::default()).decision;
        let spec = world.get("/connection/spec");
        decision.route.model_connection_spec_sha256 =
            celln_authz_rules::canonicalize(spec.to_string().as_bytes()).unwrap().digest;
        decision.route.endpoint_origin =
            spec["endpoint"].as_str().unwrap().split("/v1").next().unwrap().into();
        assert_eq!(verdict(check_route(&decision, &live(&world))), expected);
    }
}

#[test]
fn a_keyless_connection_pins_no_secret() {
    for (world, name, expected) in [
        (World::default(), "key", "accept"),
        (World::default().keyless(), "", "ModelCredentialSourceChanged"),
    ] {
        let connection_spec_sha256 = resolved(&world).decision.route.model_connection_spec_sha256;
        let request = PinRequest {
            connection_spec_sha256,
            secret_name: name.into(),
            secret_key: "OPENAI_API_KEY".into(),
        };
        let live = live(&world);
        assert_eq!(
            verdict(pin_route(&request, live.connection.as_deref(), live.secret.as_ref())),
            expected
        );
    }
}
