//! Tests admission's rules natively. Each case changes one thing in an operation that is admitted.

mod closures;
mod toolbox;

use celln_authz_executor::example::{Publisher, blake3};
use celln_authz_rules::api::{self, *};
use celln_authz_rules::{
    canonicalize, check_access, check_closure_policy, check_prepared, check_start, check_turn,
    check_work, resolve,
};
use celln_authz_testing::{NOW, World, arguments, dialect};
use ed25519_dalek::SigningKey;
use serde_json::{Value, json};

const BINDING: &str = "RequestBindingMismatch";
const UNSUPPORTED: &str = "ProtocolUnsupported";
const RANGE: &str = "LimitOutOfRange";
const UNTRUSTED: &str = "ArtifactUntrusted";
const CONTRACTS: [&str; 3] =
    ["celln.scoped-artifacts/v1", "celln.scoped-artifacts/v2", "celln.scoped-https/v1"];

/// A prepare body, and a host that runs it.
#[derive(Clone)]
struct Case {
    body: World,
    host: Host,
    dialect: Dialect,
    saved: Saved,
}

fn publisher(seed: u8) -> Publisher {
    Publisher::new(SigningKey::from_bytes(&[seed; 32]))
}

impl Case {
    fn of(world: World) -> Self {
        Self::resolved(world, None)
    }

    fn resolved(mut world: World, turn: Option<Turn>) -> Self {
        let descriptor = world.sign_closure(|profile, tools| publisher(1).compose(profile, tools));
        let (cluster, request) = arguments!(api, &world);
        let dialect = dialect!(api, world);
        let answer =
            resolve(&cluster, &[Request { with_operation: true, turn, ..request }], dialect)
                .unwrap()
                .remove(0);
        let Answer::Accepted(resolution) = answer else { panic!("{answer:?}") };
        let body = format!(
            r#"{{"decision":{},"operation":{}}}"#,
            resolution.canonical,
            resolution.operation.unwrap()
        );
        let contracts = CONTRACTS.map(Into::into).into();
        let closure_policy = publisher(1).policy().to_string().into();
        let host = Host {
            now: NOW,
            ceilings: Vec::new(),
            contracts,
            closure_policy,
            descriptor: Some(descriptor.into()),
        };
        Self {
            body: World(body.parse().unwrap()),
            host,
            dialect,
            saved: Saved { decision: resolution.canonical.into(), read_set: resolution.read_set },
        }
    }

    /// Returns the case with `value` set at `path`. A path that starts with `D` is set in both copies of the decision,
    /// and one that starts with `X` is set in the material.
    fn with(&self, path: &str, value: Value) -> Self {
        let paths = match path.split_at(1) {
            ("D", rest) => {
                vec![format!("/decision{rest}"), format!("/operation/resolution/decision{rest}")]
            }
            ("X", rest) => vec![format!("/operation/resolution/execution{rest}")],
            _ => vec![path.into()],
        };
        Self {
            body: paths.iter().fold(self.body.clone(), |body, path| body.with(path, value.clone())),
            ..self.clone()
        }
    }

    fn material(&self, path: &str) -> &Value {
        self.body.get(&format!("/operation/resolution/execution{path}"))
    }

    /// Returns the case with the digests that an issuer would have signed for its edited material.
    fn signed_again(self) -> Self {
        let digest =
            |value: &Value| json!(canonicalize(value.to_string().as_bytes()).unwrap().digest);
        let runtime = json!({"wrapperSpec": self.material("/wrapperSpec"), "profileName": "profile", "profileUid": "profile", "profileDigest": digest(self.material("/profileSpec"))});
        let mut request = json!({"apiVersion": "celln.sympozium.ai/execution-request-v1", "operation": "execution.start", "payload": self.material("/payload"), "runUid": "run"});
        if let incarnation @ Value::String(_) = self.body.get("/decision/parent/incarnation") {
            request["parentIncarnation"] = incarnation.clone();
        }
        self.with("D/runtime/specSha256", digest(&runtime))
            .with("D/requestDigest", digest(&request))
    }

    fn with_descriptor(&self, text: String) -> Self {
        let case = self.with("X/profileSpec/closure/hash", json!(blake3(&text))).signed_again();
        Self { host: Host { descriptor: Some(text.into()), ..case.host }, ..case }
    }

    fn on(&self, change: impl FnOnce(&mut Host)) -> Self {
        let mut case = self.clone();
        change(&mut case.host);
        case
    }

    fn text(&self) -> Vec<u8> {
        self.body.0.to_string().into()
    }

    fn start(&self) -> Result<EffectiveLimits, Failure> {
        // The cases of one test share this cache, so each refusal comes right after a nearly equal case was accepted.
        thread_local!(static SIGNED: celln_authz_rules::SignedDescriptors = Default::default());
        SIGNED.with(|signed| check_start(&self.text(), &self.host, self.dialect, signed))
    }
}

/// Asserts that the result is a refusal with this reason, and that its path has this ending.
#[track_caller]
fn refuses<T: std::fmt::Debug>(result: Result<T, Failure>, reason: &str, path: &str) {
    let is_expected = matches!(&result, Err(Failure::Refused(refusal)) if format!("{:?}", refusal.reason) == format!("Reason::{reason}") && refusal.path.ends_with(path));
    assert!(is_expected, "not {reason} at {path}: {result:?}");
}

#[test]
fn the_contracts_identities() {
    let prepared = check_prepared(&Case::of(World::default()).text(), "c").unwrap();
    assert_eq!(
        prepared.id,
        "sha256:8f09ea74479f10912ccf7b7c4116ee91707a2c63ec3ff449e3b9e72b59363336"
    );
    let parent = check_prepared(&Case::of(World::default().enduring()).text(), "c").unwrap();
    let names = json!([
        "celln.scoped-operation/v1",
        "c",
        "ns",
        "run",
        "blake3:851245bf809f92d41e0d7aee91832885fc88d5316df01026996edf103a72b4d3",
        null
    ]);
    assert_eq!(parent.id, canonicalize(names.to_string().as_bytes()).unwrap().digest);
}

#[test]
fn each_prepare_check() {
    let case = Case::of(World::default());
    let prepare = |case: &Case| check_prepared(&case.text(), "c");
    // Upstream's resolver leaves the Secret out of its own copy, and adds keys of its own.
    prepare(
        &case
            .with("/operation/resolution/decision/route/credentialSource", json!(null))
            .with("X/later", json!({"tokens": 1})),
    )
    .unwrap();
    refuses(check_prepared(&case.text(), "other"), BINDING, "/clusterId");
    refuses(
        check_prepared(&[case.text(), vec![b' '; 262_144]].concat(), "c"),
        "CredSizeExceeded",
        "",
    );
    for name in ["token", "bearer", "password", "apiKey", "secretValue", "credentialFile"] {
        refuses(
            prepare(&case.with("/operation/resolveRequest", json!([{"a": {name: null}}]))),
            UNSUPPORTED,
            name,
        );
    }
    let other_hash = json!(blake3("other"));
    for (path, value, reason, at) in [
        ("/extra", json!(1), "CredMalformed", "/extra"),
        ("X/later", json!(0.5), "CredMalformed", "/later"),
        ("/operation/apiVersion", json!("v2"), UNSUPPORTED, "/apiVersion"),
        ("X/payload", json!(7), UNSUPPORTED, "/payload"),
        ("D/lifecycle", json!("enduring-turn"), UNSUPPORTED, ""),
        ("D/operation", json!("execution.read"), UNSUPPORTED, "/operation"),
        ("D/tools/0/limits/outputBytes", json!(0), RANGE, "/outputBytes"),
        ("X/turnUid", json!("t"), UNSUPPORTED, "/turnUid"),
        ("X/source/clusterId", json!("x"), BINDING, "/clusterId"),
        ("X/source/namespace", json!("x"), BINDING, "/namespace"),
        ("X/source/namespaceUid", json!("x"), BINDING, "/namespaceUid"),
        ("X/source/runUid", json!(null), BINDING, "/runUid"),
        ("X/source/runSpecSha256", json!("x"), BINDING, "/runSpecSha256"),
        ("/decision/budget/turnCap/requests", json!(1), BINDING, "/requests"),
        ("/operation/resolution/decision/extra", json!(1), BINDING, "/extra"),
        ("X/credentialSourceRef/secretKey", json!("x"), BINDING, "/secretKey"),
        ("X/credentialSourceRef", json!(null), BINDING, "/credentialSourceRef"),
        ("X/wrapperSpec/image", json!("x"), BINDING, "/specSha256"),
        ("X/profileName", json!("x"), BINDING, "/specSha256"),
        ("X/profileUid", json!("x"), BINDING, "/specSha256"),
        ("X/profileSpec/mote/hash", other_hash.clone(), BINDING, "/specSha256"),
        ("D/runtime/revision", json!("r2"), BINDING, "/revision"),
        ("X/tools/3", case.material("/tools/0").clone(), BINDING, "/tools"),
        ("X/tools/0/name", json!("x"), BINDING, "/name"),
        ("X/tools/0/spec/revision", json!("r2"), BINDING, "/revision"),
        ("X/tools/0/spec/executable/hash", other_hash.clone(), BINDING, "/hash"),
        ("X/requestOutputTokens", json!(255), RANGE, "/requestOutputTokens"),
        ("X/requestOutputTokens", json!(4097), RANGE, "/requestOutputTokens"),
        ("X/payload", json!("another task"), BINDING, "/requestDigest"),
    ] {
        refuses(prepare(&case.with(path, value)), reason, at);
    }

    let direct = Case::of(World::default().direct());
    refuses(
        prepare(&direct.with("X/requestOutputTokens", json!(512))),
        "RouteMismatch",
        "/requestOutputTokens",
    );
}

#[test]
fn unsupported_work_is_prepared_and_then_refused_at_its_start() {
    let case = Case::of(World::default());
    let start = |case: &Case| {
        check_prepared(&case.text(), "c").unwrap();
        assert_eq!(check_work(&case.text(), NOW, &[], case.dialect), case.start());
        case.start()
    };
    for (path, value, reason, at) in [
        ("X/tools/1/spec/entryPoint", json!("/https-post-json"), UNSUPPORTED, "/entryPoint"),
        ("D/tools/1/limits/effects", json!("none"), UNSUPPORTED, "/effects"),
        ("X/tools/2/spec/limits/effects", json!("none"), UNSUPPORTED, "/effects"),
        (
            "D/tools/2/limits/https",
            case.material("/tools/1/spec/limits/https").clone(),
            UNSUPPORTED,
            "/https",
        ),
        ("D/tools/2/limits/artifacts/maxTotalBytes", json!(2047), RANGE, "/maxTotalBytes"),
        (
            "D/tools/1/limits/https/allowHosts",
            json!(["*", "a.example.com"]),
            RANGE,
            "/allowHosts/0",
        ),
        ("D/tools/1/limits/timeoutMillis", json!(7999), RANGE, "/https/timeoutMillis"),
        ("X/tools/1/spec/limits/https/maxRequests", json!(17), RANGE, "/maxRequests"),
        (
            "X/tools/1/spec/limits/https/allowHosts/3",
            json!("A.example.com"),
            RANGE,
            "/allowHosts/3",
        ),
        ("D/tools/1/limits/https/allowHosts", json!(["*"]), BINDING, "/allowHosts"),
        ("D/tools/1/limits/https/maxRequests", json!(9), BINDING, "/maxRequests"),
        ("D/tools/1/limits/https", json!(null), BINDING, "/https"),
        ("D/tools/2/limits/artifacts/operation", json!("delete"), BINDING, "/operation"),
        ("D/tools/2/limits/artifacts/maxFiles", json!(65), BINDING, "/maxFiles"),
        ("D/budget/turnCap/outputTokens", json!(511), RANGE, "/outputTokens"),
    ] {
        refuses(start(&case.with(path, value)), reason, at);
    }

    // An enduring turn pays for the profile's 4 requests, or for as many as it may make.
    let parent = Case::of(World::default().enduring());
    let with_cap = |requests, tokens| {
        start(
            &parent.with("D/budget/turnCap", json!({"requests": requests, "outputTokens": tokens})),
        )
    };
    assert_eq!(
        [with_cap(7, 2048), with_cap(7, 2047), with_cap(2, 1024), with_cap(2, 1023)]
            .map(|result| result.is_ok()),
        [true, false, true, false]
    );
    let direct = Case::of(World::default().direct());
    refuses(
        start(
            &case
                .with("D/route", direct.body.get("/decision/route").clone())
                .with("X/credentialSourceRef", json!(null))
                .with("X/requestOutputTokens", json!(null)),
        ),
        "RouteMismatch",
        "/1/limits",
    );
}

#[test]
fn each_rule_of_the_host() {
    let case = Case::of(World::default());
    for (path, value, reason, at) in [
        ("X/runtimeLimits/memoryBytes", json!(134_217_729), RANGE, "runtimeLimits/memoryBytes"),
        ("X/runtimeLimits/timeoutMillis", json!(0), RANGE, "runtimeLimits/timeoutMillis"),
        ("X/runtimeLimits/workspace", json!("scratch"), UNSUPPORTED, "/workspace"),
        ("X/runtimeLimits/taskBytes", json!(11), RANGE, "/payload"),
        ("X/payload", json!(""), RANGE, "/payload"),
        ("X/payload", json!("a\0"), RANGE, "/payload"),
        ("X/profileSpec/limits/outputBytes", json!(65_537), RANGE, "limits/outputBytes"),
        (
            "X/profileSpec/contractVersion",
            json!("celln.reference-functions/v1"),
            UNSUPPORTED,
            "/contractVersion",
        ),
        ("X/profileSpec/lifecycles", json!(["enduring"]), UNSUPPORTED, "/lifecycles"),
        ("X/tools/0/spec/invocationABI", json!("celln.argv/v2"), UNSUPPORTED, "/invocationABI"),
        ("X/tools/0/spec/limits/egress", json!(["a"]), UNSUPPORTED, "/egress"),
        ("X/tools/0/spec/limits/timeoutMillis", json!(30_001), RANGE, "spec/limits/timeoutMillis"),
        ("D/tools/0/limits/argumentBytes", json!(4097), RANGE, "/argumentBytes"),
        ("D/tools/0/limits/effects", json!("external-side-effects"), RANGE, "/effects"),
        (
            "X/profileSpec/publisherKey",
            json!("c".repeat(64)),
            UNTRUSTED,
            "profileSpec/publisherKey",
        ),
        ("X/tools/0/spec/publisherKey", json!("c".repeat(64)), UNTRUSTED, "spec/publisherKey"),
        ("X/profileSpec/closure/hash", json!(blake3("other")), UNTRUSTED, "/descriptor/hash"),
        ("X/profileSpec/entryPoint", json!("/other"), UNTRUSTED, "/descriptor/closure/entrypoint"),
        (
            "X/profileSpec/executable/hash",
            json!(blake3("other")),
            UNTRUSTED,
            "/descriptor/closure/members",
        ),
        ("X/tools/0/spec/closure/hash", json!(blake3("other")), UNTRUSTED, "/sources/1/hash"),
        ("X/tools/0/spec/entryPoint", json!("/other"), UNTRUSTED, "/sources/1/closure/entrypoint"),
    ] {
        refuses(case.with(path, value).signed_again().start(), reason, at);
    }
    refuses(case.on(|host| host.now = NOW + 180).start(), "WorkDeadlineExpired", "/now");
    for (limit, declared) in [
        (Limit::RuntimeMemory, 134_217_728),
        (Limit::ToolTimeout, 10_000),
        (Limit::ArtifactFiles, 64),
        (Limit::HttpsRequests, 8),
    ] {
        case.on(|host| host.ceilings.push(Ceiling { limit, max: declared })).start().unwrap();
        refuses(
            case.on(|host| host.ceilings.push(Ceiling { limit, max: declared - 1 })).start(),
            RANGE,
            "",
        );
    }

    let parent = Case::of(World::default().enduring());
    refuses(
        parent.with("D/parent/incarnation", json!(blake3("other"))).signed_again().start(),
        "ParentTurnMismatch",
        "/incarnation",
    );
    refuses(
        parent
            .with("X/profileSpec/lifecycles", json!(["disposable-one-shot"]))
            .signed_again()
            .start(),
        UNSUPPORTED,
        "/lifecycles",
    );
    let without = |case: &Case, contract: usize| {
        case.on(|host| drop(host.contracts.remove(contract))).start().is_ok()
    };
    assert_eq!(
        [0, 1, 2].map(|contract| (without(&case, contract), without(&parent, contract))),
        [(true, true), (false, true), (false, false)]
    );

    let direct = Case::of(World::default().direct());
    direct.start().unwrap();
    refuses(
        Case::of(
            World::default().direct().with("/run/spec/cellnSelection/clusterToolRefs", json!([])),
        )
        .start(),
        UNSUPPORTED,
        "/tools",
    );
    let enduring = ["/lifecycle", "/parent", "/budget"].into_iter().fold(direct, |case, path| {
        case.with(&format!("D{path}"), parent.body.get(&format!("/decision{path}")).clone())
    });
    refuses(enduring.signed_again().start(), UNSUPPORTED, "/lifecycle");
}

#[test]
fn limits_combine_by_minimum() {
    let both = |template: &str, changes: &[(&str, Value)]| {
        let world = World::default().without("/tier/spec/tools/0/limits");
        let spec =
            changes.iter().fold(World(world.get(template).clone()), |spec, (path, value)| {
                spec.with(path, value.clone())
            });
        Case::of(world.with("/count/spec", spec.0))
    };
    let case = both(
        "/notes/spec",
        &[
            ("/limits/artifacts/operation", json!("append")),
            ("/limits/artifacts/maxFiles", json!(3)),
            ("/limits/memoryBytes", json!(1000)),
        ],
    );
    let limits = case.start().unwrap();
    assert_eq!(
        Vec::from_iter(
            limits.artifacts.iter().map(|limits| (&*limits.operation, limits.max_files))
        ),
        [("append", 3), ("write", 3)]
    );
    assert_eq!(
        (limits.runtime.memory_bytes, limits.runtime.output_bytes, limits.deadline),
        (1000, 32_768, NOW + 180)
    );
    assert_eq!(
        case.with("X/runtimeLimits/timeoutMillis", json!(1001)).start().unwrap().deadline,
        NOW + 2
    );

    let with_hosts = |hosts: Value| {
        both(
            "/fetch/spec",
            &[("/limits/https/allowHosts", hosts), ("/limits/https/maxRequests", json!(9))],
        )
        .start()
    };
    let https = with_hosts(json!(["z.example.com", "b.example.com"])).unwrap().https.unwrap();
    assert_eq!((https.allow_hosts, https.max_requests), (vec!["b.example.com".to_owned()], 8));
    assert_eq!(with_hosts(json!(["*"])).unwrap().https.unwrap().allow_hosts.len(), 3);
    refuses(with_hosts(json!(["z.example.com"])), BINDING, "/tools");
}

#[test]
fn a_turn_or_an_access_leaves_the_run_as_it_was() {
    let world = World::default().enduring().with("/run/spec/systemPrompt", "persona-marker");
    let parent = Case::of(world.clone());
    let asked = Turn { name: "next".into(), original: Some(parent.saved.clone()) };
    let turn = Case::resolved(
        world.with_turn("next", "more").with("/request/operation", "execution.turn"),
        Some(asked),
    );
    turn.start().unwrap();
    check_turn(&parent.text(), &turn.with("X/requestOutputTokens", json!(null)).text()).unwrap();
    refuses(check_turn(&turn.text(), &turn.text()), BINDING, "/lifecycle");
    for (path, value) in [
        ("D/agent/uid", json!("x")),
        ("D/tools/1/limits/https/maxRequests", json!(1)),
        ("D/budget/parentDeadlineUnix", json!(NOW + 3601)),
        ("D/budget/turnCap/requests", json!(8)),
        ("D/budget/turnCap/outputTokens", json!(4286)),
        ("X/systemPrompt", json!("another-marker")),
        ("X/requestOutputTokens", json!(256)),
        ("X/runtimeLimits/outputBytes", json!(1)),
        ("X/tools/0/uid", json!("x")),
    ] {
        let result = check_turn(&parent.text(), &turn.with(path, value).text());
        assert!(!format!("{result:?}").contains("-marker"));
        refuses(result, BINDING, &path[1..]);
    }

    let access = |case: Case| {
        check_access(&parent.saved.decision, case.body.get("/decision").to_string().as_bytes())
    };
    let read = parent
        .with("D/operation", json!("execution.read"))
        .with("D/windows/admissionDeadline", json!(NOW + 1));
    access(read.clone()).unwrap();
    refuses(
        access(read.with("D/budget/turnDeadlineUnix", json!(NOW + 1))),
        BINDING,
        "/turnDeadlineUnix",
    );
}
