//! Tests the resolver natively, with the rule tables and with cases that a table cannot express.

use celln_authz_rules::api::{
    self, Answer, Cluster, Dialect, FindingCode, Kind, Lookup, ObjectKey, Request, Resolution,
};
use celln_authz_rules::{canonicalize, resolve};
use celln_authz_testing::table::{self, Outcome};
use celln_authz_testing::{World, arguments, dialect, outcome};
use serde_json::{Value, json};

fn answer(cluster: &Cluster, request: &Request) -> Answer {
    answer_under(Dialect::ContractV1, cluster, request)
}

fn answer_under(dialect: Dialect, cluster: &Cluster, request: &Request) -> Answer {
    resolve(cluster, std::slice::from_ref(request), dialect)
        .map_or_else(Answer::Mistake, |mut answers| answers.remove(0))
}

fn answer_in(world: &World) -> Answer {
    let (cluster, request) = arguments!(api, world);
    answer_under(dialect!(api, world), &cluster, &request)
}

fn accepted(answer: Answer) -> Resolution {
    let Answer::Accepted(resolution) = answer else { panic!("{answer:?}") };
    resolution
}

fn codes(answer: Answer) -> Vec<FindingCode> {
    let Answer::Refused(denial) = answer else { panic!("{answer:?}") };
    denial.findings.iter().map(|finding| finding.code).collect()
}

fn digest(value: &Value) -> String {
    canonicalize(value.to_string().as_bytes()).unwrap().digest
}

#[test]
fn rule_tables() {
    table::run(|world| match answer_in(world) {
        Answer::Accepted(resolution) => outcome!(Ok::<_, api::Denial>(resolution)),
        Answer::Refused(denial) => outcome!(Err::<Resolution, _>(denial)),
        Answer::Mistake(_) => Outcome::mistake(),
        Answer::Needs(needs) => panic!("a whole cluster lacks {needs:?}"),
    });
}

#[test]
fn a_run_may_have_24_tools_and_a_connection_128_models() {
    let with_tools = |count: usize| {
        (3..count).fold(World::default(), |world, index| {
            let name = format!("t{index}");
            let tool = World::object("ClusterCellnTool", &name, world.get("/count/spec").clone());
            let reference = json!({"name": name, "revision": "r1"});
            (world.with(&format!("/{name}"), tool))
                .with(&format!("/base/spec/tools/{index}/ref"), reference.clone())
                .with(&format!("/tier/spec/tools/{index}/ref"), reference.clone())
                .with(&format!("/run/spec/cellnSelection/clusterToolRefs/{index}"), reference)
        })
    };
    assert_eq!(accepted(answer_in(&with_tools(24))).tools.len(), 24);
    assert_eq!(codes(answer_in(&with_tools(25))), [FindingCode::TooManyTools]);

    let with_models = |count| {
        (1..count).fold(World::default(), |world, index| {
            world.with(&format!("/connection/spec/models/{index}"), format!("m{index}"))
        })
    };
    accepted(answer_in(&with_models(128)));
    assert_eq!(codes(answer_in(&with_models(129))), [FindingCode::ConnectionInvalid]);
}

#[test]
fn digests_are_of_the_specs_as_given() {
    let world = World::default()
        .with("/agent/spec/unlisted", "\u{e000}\n")
        .with("/tier/metadata/uid", "a\"b");
    let resolution = accepted(answer_in(&world));
    let decision: Value = resolution.canonical.parse().unwrap();
    let policies = ["base", "tier"].map(|name| json!({"name": name, "uid": world.0[name]["metadata"]["uid"], "spec": world.0[name]["spec"]}));
    let runtime = json!({
        "wrapperSpec": world.get("/wrapper/spec"),
        "profileName": "profile",
        "profileUid": "profile",
        "profileDigest": digest(world.get("/profile/spec")),
    });
    let subject = |kind, name: &str| json!({"kind": kind, "namespace": "team", "name": name, "uid": name, "specSha256": digest(&world.0[name]["spec"])});
    assert_eq!(decision["policy"]["digest"], digest(&json!(policies)));
    assert_eq!(
        decision["runtime"],
        json!({"name": "wrapper", "uid": "wrapper", "revision": "r1", "specSha256": digest(&runtime)})
    );
    assert_eq!(
        (&decision["subject"], &decision["agent"]),
        (&subject("AgentRun", "run"), &subject("Agent", "agent"))
    );
    assert_eq!(decision["run"]["specSha256"], decision["subject"]["specSha256"]);
    assert_eq!(resolution.decision.digest, digest(&decision));

    let reads: Vec<_> = resolution
        .read_set
        .iter()
        .map(|read| (read.object.name.as_str(), read.digest.clone()))
        .collect();
    let specs = ["run", "agent", "wrapper", "profile", "count", "fetch", "notes", "base", "tier"]
        .map(|name| (name, digest(&world.0[name]["spec"])));
    let others = [
        ("team", digest(world.get("/namespace/metadata/labels"))),
        ("connection", resolution.decision.route.model_connection_spec_sha256.clone()),
    ];
    assert_eq!(reads, [&others[..], &specs[..]].concat());
}

#[test]
fn a_connections_digest_drops_empty_fields_and_spells_numbers_as_go_does() {
    let parameters =
        json!({"a": 1.0, "b": 1e-7, "c": 1e21, "d": 0.000001, "e": "<>&\u{2028}\u{2029}"});
    let text = r#"{"a":1,"b":1e-7,"c":1e+21,"d":0.000001,"e":"\u003c\u003e\u0026\u2028\u2029"}"#;
    for (field, written, digested) in [
        ("parameters", parameters, Some(json!(text))),
        ("parameters", json!({}), Some(json!("{}"))),
        ("maxOutputTokens", json!(512), Some(json!(512))),
        ("allowInsecure", json!(true), Some(json!(true))),
        ("secretKey", json!("KEY"), Some(json!("KEY"))),
        ("maxOutputTokens", json!(0), None),
        ("disabled", json!(false), None),
        ("secretKey", json!(""), None),
    ] {
        let path = format!("/connection/spec/{field}");
        let expected =
            digested.map_or(World::default(), |value| World::default().with(&path, value));
        let route = accepted(answer_in(&World::default().with(&path, written))).decision.route;
        assert_eq!(
            route.model_connection_spec_sha256,
            digest(expected.get("/connection/spec")),
            "{field}"
        );
    }
}

#[test]
fn a_caller_that_reads_only_what_it_is_asked_for_gets_the_same_answer() {
    for (world, rounds) in [
        (World::default(), 5),
        (World::default().without("/agent"), 2),
        (World::default().without("/secret"), 5),
    ] {
        let (whole, request) = arguments!(api, &world);
        let mut cluster =
            Cluster { objects: Vec::new(), secrets: Vec::new(), searched: Vec::new() };
        for _ in 0..rounds {
            let Answer::Needs(needs) = answer(&cluster, &request) else {
                panic!("a verdict came early")
            };
            for need in needs {
                let (kind, name) = match &need.lookup {
                    Lookup::One(key) => (key.kind, Some(key.name.as_str())),
                    Lookup::All(kind) => (*kind, None),
                };
                let is_wanted = |object: &&Value| {
                    format!("{kind:?}") == format!("Kind::{}", object["kind"].as_str().unwrap())
                        && name.is_none_or(|name| object["metadata"]["name"] == name)
                };
                cluster.objects.extend(
                    world
                        .named_objects()
                        .map(|(_, object)| object)
                        .filter(is_wanted)
                        .map(|object| object.to_string().into()),
                );
                assert_eq!(need.pin.is_some(), kind == Kind::Secret);
                if let Some(pin) = need.pin {
                    let route = accepted(answer_in(&World::default())).decision.route;
                    assert_eq!(
                        (&*pin.connection_uid, &*pin.secret_key),
                        ("connection", "OPENAI_API_KEY")
                    );
                    assert_eq!(pin.connection_spec_sha256, route.model_connection_spec_sha256);
                    cluster.secrets = whole.secrets.clone();
                }
                cluster.searched.push(need.lookup);
            }
        }
        assert_eq!(answer(&cluster, &request), answer(&whole, &request));
    }
}

#[test]
fn policies_that_were_not_all_listed_give_no_verdict() {
    let (mut cluster, request) = arguments!(api, &World::default());
    let listing = Lookup::All(Kind::CellnExecutionPolicy);
    cluster.searched.retain(|lookup| *lookup != listing);
    assert_eq!(
        answer(&cluster, &request),
        Answer::Needs(vec![api::Need { lookup: listing, pin: None }])
    );
}

#[test]
fn a_requests_changes_count_for_that_request_alone() {
    let world = World::default();
    let (cluster, plain) = arguments!(api, &world);
    let replaced = |name: &str, changed: World| {
        (
            Request { replacements: vec![changed.0[name].to_string().into()], ..plain.clone() },
            changed,
        )
    };
    let removed = |kind, namespace: &str, name: &str| {
        let key = ObjectKey { kind, namespace: namespace.into(), name: name.into() };
        (
            Request { removals: vec![key], ..plain.clone() },
            world.clone().without(&format!("/{name}")),
        )
    };
    let (requests, worlds): (Vec<_>, Vec<_>) = [
        replaced("tier", world.clone().with("/tier/spec/ceilings/maxOutputTokens", 900)),
        replaced(
            "tier",
            world.clone().with("/tier/spec/namespaceSelector/matchLabels/tier", "tin"),
        ),
        replaced("namespace", world.clone().with("/namespace/metadata/labels/tier", "tin")),
        replaced(
            "new",
            world.clone().with("/new", World::object("CellnExecutionPolicy", "new", json!({}))),
        ),
        removed(Kind::CellnExecutionPolicy, "", "tier"),
        removed(Kind::Agent, "team", "agent"),
        (plain.clone(), world.clone()),
    ]
    .into_iter()
    .unzip();
    assert_eq!(
        resolve(&cluster, &requests, Dialect::ContractV1).unwrap(),
        worlds.iter().map(answer_in).collect::<Vec<_>>()
    );
}

#[test]
fn a_mistake_names_the_object_and_the_field() {
    let world = World::default().with("/tier/spec/tools/1/ref/revision", 1.1);
    let Answer::Mistake(mistake) = answer_in(&world) else { panic!("no mistake") };
    let index = world.named_objects().position(|(name, _)| name == "tier").unwrap() as u32;
    assert_eq!(
        (&*mistake.argument, mistake.index, &*mistake.path),
        ("objects", Some(index), "/spec/tools/1/ref/revision")
    );
    assert_eq!(mistake.found.as_deref(), Some("1.1"));
}

#[test]
fn too_much_input_is_a_mistake() {
    let (cluster, request) = arguments!(api, &World::default());
    let blame = |cluster: Cluster, requests: usize| {
        resolve(&cluster, &vec![request.clone(); requests], Dialect::ContractV1)
            .unwrap_err()
            .argument
    };
    let padded = |length| {
        [cluster.objects[0].clone(), vec![b' '; length - cluster.objects[0].len()]].concat()
    };
    assert_eq!(blame(cluster.clone(), 4097), "requests");
    assert_eq!(
        blame(Cluster { objects: vec![padded((2 << 20) + 1)], ..cluster.clone() }, 1),
        "objects"
    );
    assert!(
        resolve(
            &Cluster { objects: vec![padded(2 << 20)], ..cluster.clone() },
            &[],
            Dialect::ContractV1
        )
        .is_ok()
    );
    assert_eq!(
        blame(Cluster { secrets: vec![cluster.secrets[0].clone(); 2], ..cluster.clone() }, 1),
        "secrets"
    );
    assert_eq!(
        blame(Cluster { searched: vec![Lookup::All(Kind::Agent); 200_001], ..cluster.clone() }, 1),
        "searched"
    );
}

#[test]
fn a_flood_of_blockers_is_cut_and_says_so() {
    let world = World::default().with("/tier/spec/deniedOrigins", vec!["*"; 2001]);
    let Answer::Refused(denial) = answer_in(&world) else { panic!("not refused") };
    assert_eq!((denial.findings.len(), denial.truncated), (2000, true));
}

#[test]
fn a_refusal_names_what_was_looked_for_and_the_policies_that_select() {
    let Answer::Refused(denial) = answer_in(&World::default().without("/fetch")) else { panic!() };
    let mut names = Vec::from_iter(denial.consulted.iter().map(|key| &key.name));
    names.sort();
    let expected = "agent base connection count fetch key notes profile run team tier wrapper";
    assert_eq!(names, Vec::from_iter(expected.split(' ')));
}

#[test]
fn a_long_list_of_entries_gives_what_a_short_one_does() {
    let world = World::default().with("/tier/spec/tools/0/limits/outputBytes", 77);
    let padded = |world: &World| {
        let listed = world.get("/tier/spec/tools").as_array().unwrap().iter().cloned();
        let others = |stem: &'static str| {
            (0..20).map(
                move |index| json!({"ref": {"name": format!("{stem}{index}"), "revision": "r1"}}),
            )
        };
        world.clone().with(
            "/tier/spec/tools",
            Value::from_iter(others("z").chain(listed).chain(others("a"))),
        )
    };
    let long = accepted(answer_in(&padded(&world)));
    assert_eq!(long.tools, accepted(answer_in(&world)).tools);
    assert!(long.sources.iter().any(|source| source.path == "/spec/tools/20/limits/outputBytes"));
    for (member, other) in [("revision", "r0"), ("revision", "r2"), ("name", "zz")] {
        let world = world.clone().with(&format!("/tier/spec/tools/2/ref/{member}"), other);
        assert_eq!(codes(answer_in(&padded(&world))), [FindingCode::ToolNotInPolicy]);
    }
}

#[test]
fn the_relevant_policies_give_the_same_answer_as_all_of_them() {
    let mut left_out = 0;
    table::run(|world| {
        let (mut cluster, request) = arguments!(api, world);
        let dialect = dialect!(api, world);
        let is_policy = |json: &Vec<u8>| {
            str::from_utf8(json).unwrap().contains(r#""kind":"CellnExecutionPolicy""#)
        };
        let (policies, others): (Vec<_>, Vec<_>) =
            cluster.objects.iter().cloned().partition(is_policy);
        let outlines = policies.iter().map(|policy| celln_authz_rules::outline_policy(policy));
        let namespace = world.get("/namespace").to_string();
        let relevant = (outlines.collect::<Result<Vec<_>, _>>()).and_then(|outlines| {
            celln_authz_rules::relevant_policies(namespace.as_bytes(), &outlines)
        });
        if let Ok(positions) = relevant {
            left_out += policies.len() - positions.len();
            cluster.objects = others;
            cluster
                .objects
                .extend(positions.into_iter().map(|position| policies[position as usize].clone()));
        }
        match celln_authz_rules::resolve(&cluster, &[request], dialect)
            .map(|mut answers| answers.remove(0))
        {
            Ok(api::Answer::Accepted(accepted)) => outcome!(Ok::<_, api::Denial>(accepted)),
            Ok(api::Answer::Refused(denial)) => outcome!(Err::<api::Resolution, _>(denial)),
            _ => Outcome::mistake(),
        }
    });
    assert!(left_out > 500, "{left_out}");
}
