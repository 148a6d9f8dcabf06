//! Random policies over a few values, and the namespaces and requests that tell those values apart.

use std::sync::LazyLock;

use celln_authz::Request;
use celln_authz_testing::{NOW, World};
use proptest::prelude::*;
use proptest::sample::{Index, select, subsequence};
use serde_json::{Value, json};

const CLASSES: [&str; 3] = ["direct-one-shot", "harness-one-shot", "enduring"];
const ORIGINS: [&str; 2] = ["https://a.example", "https://b.example"];

/// The labels of each namespace to try. No selector mentions the value `z`.
pub static NAMESPACES: LazyLock<Vec<Value>> = LazyLock::new(|| {
    let with_a = [json!({}), json!({"a": "x"}), json!({"a": "y"}), json!({"a": "z"})];
    with_a
        .into_iter()
        .flat_map(|labels| [World(labels.clone()).with("/b", "x").0, labels])
        .collect()
});

#[derive(Clone, Copy, Debug)]
pub struct Ask {
    pub class: &'static str,
    pub tool: Option<&'static str>,
    /// The model and the origin that the run asks for.
    pub route: Option<(&'static str, &'static str)>,
    /// The lease, turns, requests and tokens that an enduring run asks for.
    pub enduring: Option<[i64; 4]>,
}

pub static ASKS: LazyLock<Vec<Ask>> = LazyLock::new(|| {
    let tools = [None, Some("count"), Some("fetch")];
    let mut asks =
        Vec::from(tools.map(|tool| Ask { class: CLASSES[0], tool, route: None, enduring: None }));
    for route in ["m", "n", "unnamed"]
        .into_iter()
        .flat_map(|model| ORIGINS.map(|origin| Some((model, origin))))
    {
        let harness = Ask { class: CLASSES[1], tool: None, route, enduring: None };
        let enduring = |asked| Ask { class: CLASSES[2], enduring: Some(asked), ..harness };
        asks.extend(
            tools.into_iter().flat_map(|tool| {
                [Ask { tool, ..harness }, Ask { tool, ..enduring([100, 1, 1, 1]) }]
            }),
        );
        asks.extend([[200, 1, 1, 1], [1, 3, 1, 1], [1, 1, 9, 1], [1, 1, 1, 9000]].map(enduring));
    }
    asks
});

/// Returns a request for every ask in every namespace.
pub fn requests() -> &'static [Request] {
    static REQUESTS: LazyLock<Vec<Request>> = LazyLock::new(|| {
        NAMESPACES.iter().flat_map(|labels| ASKS.iter().map(|ask| request(labels, ask))).collect()
    });
    &REQUESTS
}

fn request(labels: &Value, ask: &Ask) -> Request {
    let tools = Vec::from_iter(ask.tool.map(|name| json!({"name": name, "revision": "r1"})));
    let mut world = World::default()
        .keyless()
        .with("/namespace/metadata/labels", labels.clone())
        .with("/run/spec/cellnSelection/clusterToolRefs", tools);
    world = match ask.route {
        Some((model, origin)) => world
            .with("/run/spec/model/model", model)
            .with("/connection/spec/models/0", model)
            .with("/connection/spec/endpoint", format!("{origin}/v1")),
        None => world.without("/run/spec/model"),
    };
    if let Some([lease, turns, requests, tokens]) = ask.enduring {
        world = world.enduring().with("/run/spec/enduring", json!({"leaseSeconds": lease, "maxTurns": turns, "maxModelRequests": requests, "maxOutputTokens": tokens}));
    }
    let replacements =
        ["namespace", "run", "connection"].map(|name| world.0[name].to_string().into()).into();
    Request { replacements, ..Request::start("team", "run", "c", NOW) }
}

pub fn policies() -> impl Strategy<Value = Vec<Value>> {
    prop::collection::vec(spec(), 1..=3).prop_map(named)
}

/// Generates policies before and after an edit, which adds or deletes a policy, or changes some members of one.
pub fn edits() -> impl Strategy<Value = (Vec<Value>, Vec<Value>)> {
    let members = subsequence(
        vec![
            "namespaceSelector",
            "lifecycles",
            "runtimeProfiles",
            "tools",
            "routes",
            "deniedOrigins",
            "ceilings",
        ],
        1..=2,
    );
    (prop::collection::vec(spec(), 1..=3), spec(), any::<Index>(), members, 0..10).prop_map(
        |(old, other, which, members, sort)| {
            let mut new = old.clone();
            match sort {
                0 => drop(new.pop()),
                1 => new.push(other),
                _ => members
                    .into_iter()
                    .for_each(|member| which.get_mut(&mut new)[member] = other[member].clone()),
            }
            (named(old), named(new))
        },
    )
}

pub fn named(specs: Vec<Value>) -> Vec<Value> {
    specs
        .into_iter()
        .zip(["p", "q", "r", "s"])
        .map(|(spec, name)| World::object("CellnExecutionPolicy", name, spec))
        .collect()
}

fn spec() -> impl Strategy<Value = Value> {
    let denied = select(vec![json!([]), json!([]), json!([]), json!(["b.example"])]);
    let ceilings =
        [[2, 3], [8, 9], [8000, 9000], [100, 200], [50, 150]].map(|values| select(values.to_vec()));
    let profile = select(vec![None, Some(70_000), Some(120_000)])
        .prop_map(|timeout| entry("profile", timeout));
    (selector(), subsequence(CLASSES.to_vec(), 1..=3), profile, tools(), prop::collection::vec(route(), 0..=2), denied, ceilings).prop_map(
        |(selector, lifecycles, profile, tools, routes, denied, [turns, requests, tokens, lease, seconds])| {
            json!({
                "namespaceSelector": selector,
                "lifecycles": lifecycles,
                "runtimeProfiles": [profile],
                "tools": tools,
                "routes": routes,
                "deniedOrigins": denied,
                "ceilings": {"maxTurns": turns, "maxModelRequests": requests, "maxOutputTokens": tokens, "maxParentLeaseSeconds": lease, "maxTurnSeconds": seconds},
            })
        },
    )
}

fn selector() -> impl Strategy<Value = Value> {
    let on = |key, operator, values: &[&str]| json!({"key": key, "operator": operator, "values": values});
    let expressions = vec![
        on("a", "In", &["x"]),
        on("a", "In", &["x", "y"]),
        on("a", "NotIn", &["y"]),
        on("a", "NotIn", &["x", "y"]),
        on("a", "Exists", &[]),
        on("a", "DoesNotExist", &[]),
        on("b", "Exists", &[]),
        on("b", "DoesNotExist", &[]),
    ];
    prop_oneof![
        16 => subsequence(expressions, 0..=2).prop_map(|expressions| json!({"matchExpressions": expressions})),
        4 => Just(json!({"matchLabels": {"a": "y"}})),
        1 => Just(json!({"matchExpressions": [on("a", "In", &[])]})),
    ]
}

fn tools() -> impl Strategy<Value = Vec<Value>> {
    let count =
        select(vec![None, Some(3000), Some(9000)]).prop_map(|timeout| entry("count", timeout));
    let hosts = select(vec![
        json!(["*"]),
        json!(["a.example.com"]),
        json!(["b.example.com", "c.example.com"]),
        json!(["a.example.com", "b.example.com"]),
    ]);
    let fetch = (select(vec![8000, 9000]), hosts).prop_map(|(timeout, hosts)| {
        World(entry("fetch", Some(timeout))).with("/limits/https/allowHosts", hosts).0
    });
    (prop::option::weighted(0.8, count), prop::option::weighted(0.8, fetch))
        .prop_map(|(count, fetch)| count.into_iter().chain(fetch).collect())
}

fn entry(name: &str, timeout: Option<i64>) -> Value {
    let limits = timeout.map(|timeout| {
        World(World::default().0[name]["spec"]["limits"].take()).with("/timeoutMillis", timeout).0
    });
    json!({"ref": {"name": name, "revision": "r1"}, "limits": limits})
}

fn route() -> impl Strategy<Value = Value> {
    (select(vec![json!(["m"]), json!(["n"]), json!(["m", "n"]), json!(["*"])]), subsequence(ORIGINS.to_vec(), 1..=2))
        .prop_map(|(models, origins)| json!({"provider": "p", "protocol": "openai-chat", "models": models, "endpointOrigins": origins, "auth": "none"}))
}
