//! Generates random clusters, of which a fair share accept their run.

use celln_authz_testing::{World, paths};
use proptest::prelude::*;
use proptest::sample::{Index, select, subsequence};
use serde_json::{Value, json};

pub fn world() -> impl Strategy<Value = World> {
    let class =
        select(vec![World::default(), World::default().direct(), World::default().enduring()]);
    let request_tokens = select(vec![0, 0, 256, 512, 1000]);
    let native = select(vec![
        Value::Null,
        Value::Null,
        json!({"turnModelRequests": 5, "turnOutputTokens": 9000}),
    ]);
    let timeout = select(vec!["", "", "1m30s", "500ms"]);
    (class, policy("tier"), request_tokens, native, timeout, any::<bool>(), "\\PC{1,40}").prop_map(
        |(world, tier, tokens, native, timeout, any_host, task)| {
            let world = if any_host {
                world.with("/fetch/spec/limits/https/allowHosts", json!(["*"]))
            } else {
                world
            };
            (world.with("/tier", tier).with("/connection/spec/maxOutputTokens", tokens))
                .with("/profile/spec/native", native)
                .with("/run/spec/timeout", timeout)
                .with("/run/spec/task", task)
        },
    )
}

/// Generates a policy that selects the namespace. Its numbers vary, and sometimes one of its entries is dropped.
pub fn policy(name: &'static str) -> impl Strategy<Value = Value> {
    let template = World(World::default().get("/tier").clone()).with("/metadata/name", name);
    let all = paths(&template.0);
    let numbers: Vec<_> = all
        .iter()
        .filter(|path| path.starts_with("/spec") && template.get(path).is_i64())
        .cloned()
        .collect();
    let droppable = [
        "/spec/tools/2",
        "/spec/tools/1/limits",
        "/spec/runtimeProfiles/0/limits",
        "/spec/lifecycles/0",
        "/spec/routes",
    ];
    let changes = prop::collection::vec((any::<Index>(), 40..=115_i64), 0..12);
    let hosts = subsequence(
        vec!["a.example.com", "b.example.com", "c.example.com", "d.example.com"],
        1..=4,
    )
    .prop_shuffle();
    let hosts = prop_oneof![4 => hosts, 1 => Just(vec!["*"])];
    (changes, hosts, prop::option::weighted(0.25, select(droppable.to_vec()))).prop_map(
        move |(changes, hosts, dropped)| {
            let mut policy = template.clone().with("/spec/tools/1/limits/https/allowHosts", hosts);
            for (which, percent) in changes {
                let path = which.get(&numbers);
                let number = policy.get(path).as_i64().unwrap() * percent / 100;
                policy = policy.with(path, number);
            }
            dropped.into_iter().fold(policy, World::without).0
        },
    )
}
