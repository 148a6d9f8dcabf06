//! Builds clusters and credentials of a chosen size.

use anyhow::Result;
use celln_authz::{Component, Context, ExpectedRun, Issue, Operation, Request};
use celln_authz_testing::{NOW, World, arguments, items, read_json, repository, text};
use ed25519_dalek::SigningKey;
use serde_json::{Value, json};

pub const JWKS: &str = "fixtures/signing/test-jwks.json";

/// A model credential with a decision that no other call has.
pub struct Call {
    pub credential: String,
    pub decision: String,
    pub context: Context,
}

/// Returns the ID and the private half of a key in [`JWKS`].
pub fn signer() -> Result<(String, SigningKey)> {
    let private = &read_json(repository("fixtures/signing/test-private-keys.json"))["keys"][0];
    Ok((
        text(&private["kid"]).into(),
        SigningKey::try_from(&hex::decode(text(&private["seedHex"]))?[..])?,
    ))
}

pub fn calls(component: &Component, tools: usize, count: usize) -> Result<Vec<Call>> {
    let (kid, key) = signer()?;
    let (cluster, request) = arguments!(celln_authz, &with_tools(tools, tools));
    // The runs are resolved one at a time, because freeing a whole batch fragments the heap, which slows a peer that
    // allocates.
    (NOW..)
        .take(count)
        .map(|now| {
            let resolution = component.resolve(&cluster, &Request { now, ..request.clone() })?;
            let issue = Issue::new(&kid, Operation::ModelInvoke, now);
            Ok(Call {
                credential: component.issue(&resolution.canonical, issue, &key)?,
                context: Context::new(
                    Operation::ModelInvoke,
                    "c",
                    now,
                    ExpectedRun::from(&resolution.decision),
                ),
                decision: resolution.canonical,
            })
        })
        .collect()
}

/// Returns a world with one policy, `base`, that lists two routes and `published` tools of the three sorts. The run
/// asks for the first `asked` tools.
pub fn with_tools(published: usize, asked: usize) -> World {
    let template = World::default();
    let mut world = ["/count", "/fetch", "/notes", "/tier", "/other"]
        .into_iter()
        .fold(template.clone(), World::without);
    let mut entries = Vec::new();
    let mut references = Vec::new();
    for (index, sort) in (0..published).zip(["count", "fetch", "notes"].iter().cycle()) {
        let name = format!("tool-{index}");
        let spec = &template.0[sort]["spec"];
        references.push(json!({"name": name, "revision": "r1"}));
        entries.push(json!({"ref": references[index], "limits": spec["limits"]}));
        if index < asked {
            world = world
                .with(&format!("/{name}"), World::object("ClusterCellnTool", &name, spec.clone()));
        }
    }
    let second_route = World(template.get("/base/spec/routes/0").clone()).with("/provider", "q").0;
    (world.with("/base/spec/tools", entries).with("/base/spec/routes/1", second_route))
        .with("/run/spec/cellnSelection/clusterToolRefs", &references[..asked])
}

/// Returns a world with `count` policies of 8 tools and 2 routes, of which the first `selecting` select the namespace.
/// The run asks for 3 tools.
pub fn policies(count: usize, selecting: usize) -> World {
    let world = with_tools(8, 3);
    let template = World(world.get("/base").clone());
    (0..count).fold(world.without("/base"), |world, index| {
        let name = format!("policy-{index:04}");
        let tier = if index < selecting { "gold".into() } else { format!("tier-{index}") };
        let policy =
            (template.clone().with("/metadata/name", &*name).with("/metadata/uid", &*name))
                .with("/spec/namespaceSelector/matchLabels/tier", tier)
                .with("/spec/ceilings/maxOutputTokens", 400_000 - index);
        world.with(&format!("/{name}"), policy.0)
    })
}

/// Returns a world's policies and run in the shape that `intersect.rego` reads.
pub fn rego_input(world: &World) -> Value {
    let policies =
        world.named_objects().filter(|(_, object)| object["kind"] == "CellnExecutionPolicy");
    let policies = policies.map(|(_, policy)| {
        let flat = |entry: &Value| json!({"name": entry["ref"]["name"], "revision": entry["ref"]["revision"], "limits": entry["limits"]});
        World(policy.clone()).with("/spec/tools", Value::from_iter(items(&policy["spec"]["tools"]).map(flat))).0
    });
    json!({
        "namespace": {"labels": world.get("/namespace/metadata/labels")},
        "policies": Value::from_iter(policies),
        "run": {
            "model": {"provider": "p", "protocol": "openai-chat", "model": "m"},
            "tools": world.get("/run/spec/cellnSelection/clusterToolRefs"),
        },
    })
}

/// Returns the catalogue and, for each team, a namespace, a policy, a run and what the run refers to.
pub fn teams(count: usize) -> Vec<Value> {
    let world = policies(1, 1);
    let (shared, own): (Vec<_>, Vec<_>) = world
        .named_objects()
        .partition(|(name, _)| name.starts_with("tool-") || *name == "profile");
    let teams = (0..count).flat_map(|index| {
        own.iter().map(move |(name, object)| {
            let object = World((*object).clone());
            let team = format!("team-{index}");
            match name.as_str() {
                "namespace" => object
                    .with("/metadata/name", &*team)
                    .with("/metadata/labels", json!({"tier": team})),
                "policy-0000" => object
                    .with("/metadata/name", &*team)
                    .with("/spec/namespaceSelector/matchLabels/tier", team),
                _ => object.with("/metadata/namespace", team),
            }
            .0
        })
    });
    shared.into_iter().map(|(_, object)| object.clone()).chain(teams).collect()
}
