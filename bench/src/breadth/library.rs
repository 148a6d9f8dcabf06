//! Times each call of the Rust library and of the Go module, on the same inputs.

use std::fmt::Debug;
use std::fs;
use std::process::Command;
use std::slice;

use anyhow::{Result, ensure};
use celln_authz::*;
use celln_authz_executor::example::Publisher;
use celln_authz_testing::{NOW, World, arguments, read_json, repository};
use ed25519_dalek::SigningKey;
use serde::Serialize;
use serde_json::{Value, json};

use super::inputs::{Platform, busy_run, chat, quotas};
use super::{SCALES, heading, row};
use crate::timing::race;
use crate::workload::{JWKS, signer};

const CONTRACTS: [&str; 2] = ["celln.scoped-artifacts/v2", "celln.scoped-https/v1"];

/// The inputs of the calls. They are all text, so that Go can be given them too.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Documents {
    scale: usize,
    jwks: String,
    objects: Vec<String>,
    /// The objects of a platform with 100 teams, times the scale.
    platform: Vec<String>,
    namespace: String,
    connection: String,
    start: String,
    turn: String,
    read: String,
    credential: String,
    start_body: String,
    turn_body: String,
    closure_policy: String,
    descriptor: String,
    chat: String,
    addresses: Vec<String>,
    /// A quota for each of the platform's teams.
    quotas: Vec<String>,
    answer: String,
    policy: String,
    hosts: Vec<String>,
}

type Timed = Box<dyn FnMut(usize)>;

pub fn growth(component: &Component) -> Result<()> {
    let documents = [Documents::new(component, SCALES[0])?, Documents::new(component, SCALES[1])?];
    let file = tempfile::NamedTempFile::new()?;
    fs::write(&file, serde_json::to_vec(&documents)?)?;
    heading("the Rust library", "µs", "");
    let [small, large] = documents.map(|documents| calls(component, Box::leak(documents.into())));
    for ((name, mut small), (_, mut large)) in small?.into_iter().zip(large?) {
        println!("{}", row(name, &race(15, 1, [&mut small, &mut large]), 1.0));
    }
    heading("the Go module", "µs", "");
    let go = Command::new("go")
        .current_dir(repository("sdk/go"))
        .args(["run", "./internal/breadth"])
        .arg(file.path())
        .status()?;
    ensure!(go.success(), "the Go benchmark failed");
    Ok(())
}

impl Documents {
    fn new(component: &Component, scale: usize) -> Result<Self> {
        let publisher = Publisher::new(SigningKey::from_bytes(&[9; 32]));
        let mut world = busy_run(scale).enduring().with_turn("next", "And?");
        let descriptor = world.sign_closure(|profile, tools| publisher.compose(profile, tools));
        let (cluster, request) = arguments!(celln_authz, &world);
        let request = Request { with_operation: true, ..request };
        let start = component.resolve(&cluster, &request)?;
        let turn = component.resolve(&cluster, &request.turn("next", Some(Saved::from(&start))))?;
        let body = |resolution: &Resolution| {
            format!(
                r#"{{"decision":{},"operation":{}}}"#,
                resolution.canonical,
                resolution.operation.as_deref().unwrap_or_default()
            )
        };
        let (kid, key) = signer()?;
        let trusted = read_json(repository(JWKS))["keys"][0].take();
        let others =
            (1..6 * scale).map(|index| World(trusted.clone()).with("/kid", format!("k{index}")).0);
        let revoked =
            (0..300 * scale).map(|index| sha256(index.to_string()).replace("sha256", "blake3"));
        let platform = Platform::new(100 * scale, 8)
            .objects()
            .into_iter()
            .filter(|object| object["kind"] != "Secret");
        Ok(Self {
            scale,
            jwks: json!({"keys": Value::from_iter(others.chain([trusted.clone()]))}).to_string(),
            objects: world.named_objects().map(|(_, object)| object.to_string()).collect(),
            platform: platform
                .map(|object| World(object).with("/metadata/uid", "uid").0.to_string())
                .collect(),
            namespace: world.get("/namespace").to_string(),
            connection: world.get("/connection").to_string(),
            read: component.access_decision(&start.canonical, Operation::Read, NOW)?,
            credential: component.issue(
                &start.canonical,
                Issue::new(kid, Operation::Start, NOW),
                &key,
            )?,
            start_body: body(&start),
            turn_body: body(&turn),
            start: start.canonical,
            turn: turn.canonical,
            closure_policy: World(publisher.policy())
                .with("/revoked", Value::from_iter(revoked))
                .0
                .to_string(),
            descriptor,
            chat: chat(scale).to_string(),
            addresses: (0..20 * scale).map(|index| format!("8.8.4.{index}")).collect(),
            quotas: quotas(100 * scale, 1000).iter().map(Value::to_string).collect(),
            answer: json!({"choices": [{"message": {"role": "assistant", "content": chat(scale).to_string()}}]}).to_string(),
            policy: world.get("/base").to_string(),
            hosts: (0..6 * scale).map(|index| format!("llm-{index}.example.com")).collect(),
        })
    }
}

fn timed<T, E: Debug>(
    component: &Component,
    call: impl Fn(&Component) -> Result<T, E> + 'static,
) -> Timed {
    let component = component.clone();
    Box::new(move |_| drop(call(&component).expect("the input is valid")))
}

/// Names and times each method call on the component.
macro_rules! calls {
        ($component:ident; $($name:ident($($argument:expr),*)),* $(,)?) => {
            vec![$((stringify!($name), timed($component, move |component| component.$name($($argument),*)))),*]
        };
    }

fn calls(component: &Component, given: &'static Documents) -> Result<Vec<(&'static str, Timed)>> {
    let bytes =
        |texts: &[String]| Vec::from_iter(texts.iter().map(|text| text.clone().into_bytes()));
    let secret = |namespace: &str| Secret {
        namespace: namespace.into(),
        name: "key".into(),
        uid: "key-uid".into(),
        deleting: false,
    };
    let cluster = Cluster::complete(bytes(&given.objects), vec![secret("team")]);
    let request = Request::start("team", "run", "c", NOW);
    let teams = Vec::from_iter((0..100 * given.scale).map(|index| format!("team-{index}")));
    let platform =
        Cluster::complete(bytes(&given.platform), teams.iter().map(|team| secret(team)).collect());
    let requests = Vec::from_iter(teams.iter().map(|team| Request::start(team, "run", "c", NOW)));
    let scopes = Vec::from_iter(
        teams.into_iter().map(|value| Scope::Labels(vec![Label { key: "owner".into(), value }])),
    );

    let resolution = component.resolve(&cluster, &request)?;
    let saved = Saved::from(&resolution);
    let Resolution { decision, tools, .. } = resolution;
    let policy_digest = given.start.parse::<Value>()?["policy"]["digest"].as_str().map(Into::into);
    let live_policy = LivePolicy {
        policy_digest,
        policy_limits: tools.iter().map(|tool| tool.limits.clone()).collect(),
        tools,
    };
    let key_secret = KeySecret {
        uid: "key-uid".into(),
        deleting: false,
        has_key: true,
        origin: None,
        owner: None,
    };
    let live = LiveRoute {
        namespace: Some(given.namespace.clone().into()),
        connection: Some(given.connection.clone().into()),
        secret: Some(key_secret.clone()),
        agent: None,
        require_key_annotations: false,
    };
    let pin = PinRequest {
        connection_spec_sha256: decision.route.model_connection_spec_sha256.clone(),
        secret_name: "key".into(),
        secret_key: "OPENAI_API_KEY".into(),
    };
    let rules = BodyRules {
        protocol: "openai-chat".into(),
        model: "m".into(),
        turn_tokens: 512,
        connection: component.check_route(&decision, &live)?,
        rename_max_tokens: false,
        allowed_parameters: Vec::new(),
    };
    let cap = decision.budget.run_cap;
    let nothing = Amount { requests: 0, output_tokens: 0 };
    let reservation = Reservation {
        run_cap: cap,
        turn_cap: cap,
        run_reserved: nothing,
        turn_reserved: nothing,
        known_digest: None,
        digest: decision.digest.clone(),
        output_tokens: 10,
    };
    let policies = given.platform.iter().filter(|object| object.contains("CellnExecutionPolicy"));
    let outlines = policies
        .map(|policy| component.outline_policy(policy.as_bytes()))
        .collect::<Result<Vec<_>, _>>()?;
    let denied = given.hosts.iter().map(|text| OriginPattern { text: text.clone(), at: None });
    let open_route =
        OpenRoute { allowed: Vec::new(), denied: denied.collect(), example: String::new() };
    let destination = Destination {
        origin: "https://a.example".into(),
        is_listed: false,
        addresses: given.addresses.clone(),
        private_ranges: Vec::new(),
    };
    let host = Host {
        now: NOW,
        ceilings: Vec::new(),
        contracts: CONTRACTS.map(String::from).into(),
        closure_policy: given.closure_policy.clone().into(),
        descriptor: Some(given.descriptor.clone().into()),
    };
    let verifier = component.verifier(&given.jwks)?;
    let context = Context::as_signed(Operation::Start, "c", NOW);
    let (kid, key) = signer()?;
    let objects = platform.objects.clone();
    let surveyed = objects.clone();
    let task = "Sort them ".repeat(20 * given.scale);

    let mut calls = calls![
        component;
        canonicalize(&given.chat),
        request_digest(Operation::Start, "run", None, &task),
        check_decision(&given.start),
        check_keys(&given.jwks),
        inspect(&given.credential),
        issue(&given.start, Issue::new(&kid, Operation::Start, NOW), &key),
        check_issue(&given.start, Issue::new("k", Operation::Start, NOW)),
        recheck(&given.start, &live_policy),
        reserve(&reservation),
        pin_route(&pin, Some(given.connection.as_bytes()), Some(&key_secret)),
        check_route(&decision, &live),
        check_follow_up(&given.start, &given.turn),
        check_model_request(&given.chat, &rules),
        check_model_answer(&given.answer, celln_authz::Protocol::OpenaiChat, 10),
        check_destination(&destination),
        resolve(&cluster, &request),
        revalidate(&saved, &saved),
        access_decision(&given.start, Operation::Read, NOW),
        survey(&surveyed),
        effective(&objects, &scopes, Detail { sources: true, removals: true }),
        check_prepared(&given.start_body, "c"),
        check_turn(&given.start_body, &given.turn_body),
        check_access(&given.start, &given.read),
        check_closure_policy(&given.closure_policy),
        check_start(&given.start_body, &host),
        check_work(&given.start_body, NOW, &[]),
        take_turn(10, 1),
        outline_policy(given.policy.as_bytes()),
        relevant_policies(given.namespace.as_bytes(), &outlines),
        classify_origins(slice::from_ref(&open_route), &[]),
    ];
    calls.extend(quota_calls(component, given)?);
    let signatures = verifier.clone();
    calls.push((
        "check_signature",
        timed(component, move |_| signatures.check_signature(&given.credential)),
    ));
    calls.push((
        "verify",
        timed(component, move |_| verifier.verify(&given.credential, &given.start, &context)),
    ));
    calls.push((
        "resolve_each",
        timed(component, move |component| {
            component.resolve_each(&platform, &requests).into_iter().collect::<Result<Vec<_>, _>>()
        }),
    ));
    Ok(calls)
}

/// Returns the calls that a gateway makes for a namespace that has 3 quotas, times the scale.
fn quota_calls(
    component: &Component,
    given: &'static Documents,
) -> Result<Vec<(&'static str, Timed)>> {
    let documents = Vec::from_iter(given.quotas.iter().map(|text| text.clone().into_bytes()));
    let all = component.read_quotas(documents.clone())?;
    let entries = all.book().quotas.iter().take(3 * given.scale);
    let quotas = &*Vec::from_iter(entries.map(|entry| entry.quota.clone())).leak();
    let size = CallSize { body_bytes: 1000, has_media: false, output_tokens: 10 };
    let worst = component.worst_case(size, None, quotas)?;
    let empty = Accounts {
        run: Tally::default(),
        namespace: QuotaPool::default(),
        shared: vec![QuotaPool::default(); quotas.len()],
    };
    let held = &*Box::leak(component.hold_quotas(quotas, &empty, worst, NOW)?.accounts.into());
    let usage = Usage {
        input_tokens: Some(100),
        cached_input_tokens: 0,
        cache_write_tokens: 0,
        output_tokens: Some(5),
    };
    let mut calls = calls![
        component;
        read_quotas(documents.clone()),
        worst_case(size, None, quotas),
        hold_quotas(quotas, &empty, worst, NOW),
        price_usage(worst, None, usage),
        settle_quotas(held, worst, worst, NOW),
        quota_states(quotas, held, NOW),
    ];
    let labels = [vec![Label { key: "owner".into(), value: "team-0".into() }]];
    calls.push(("Quotas::select", timed(component, move |_| all.select(&labels))));
    Ok(calls)
}
