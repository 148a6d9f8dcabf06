//! Tests a policy with no `routes` under each dialect.

use celln_authz_testing::{World, items, outside, text};
use serde_json::json;

use crate::*;

const DIALECT: &str = "--dialect sympozium-0.12";

/// Returns a world with two policies that have no `routes`, and a tool that may POST anywhere.
fn open() -> World {
    let world = World::default().open().without("/other").without("/tier/spec/tools/1/limits");
    world
        .with("/fetch/spec/entryPoint", "/https-post-json")
        .with("/fetch/spec/limits/https/allowHosts", json!(["*"]))
}

fn write(workdir: &Workdir, folder: &str, world: &World) {
    for (name, object) in world.named_objects() {
        workdir.write(&format!("{folder}/{name}.json"), format!("{object:#}"));
    }
}

fn workdir_with(world: &World) -> Workdir {
    let workdir = Workdir::new();
    write(&workdir, "new", world);
    workdir
}

#[test]
fn the_default_dialect_refuses_and_names_the_other() {
    let workdir =
        workdir_with(&open().with("/connection/spec/endpoint", "https://a.example:8443/v1"));
    let line = workdir.run("eval new --format json").exits(1).json();
    let codes = Vec::from_iter(items(&line["findings"]).map(|finding| text(&finding["code"])));
    assert_eq!(codes, ["endpoint-insecure", "route-not-in-policy", "route-not-in-policy"]);
    for help in items(&line["findings"]).map(|finding| text(&finding["help"])) {
        assert!(help.contains("`sympozium-0.12`") && !help.contains("add a route"), "{help}");
    }
    let line = workdir.run(&format!("eval new --format json {DIALECT}")).exits(0).json();
    assert_eq!(line["warnings"], json!([]));

    workdir.write(
        "new/test.yaml",
        super::test_file(&["{name: open, run: team/run, expect: {outcome: accept}}"]),
    );
    workdir.run("test new").exits(1);
    workdir.run(&format!("test new --coverage {DIALECT}")).exits(0);
    workdir.run("eval new --dialect sympozium").fails_with(&["contract-v1 or sympozium-0.12"]);
}

#[test]
fn routes_with_no_value_are_ambiguous() {
    let workdir = workdir_with(&open().with("/tier/spec/routes", json!(null)));
    workdir.run("eval new").exits(1);
    for command in ["eval new", "lint new", "effective new", "diff policies new"] {
        workdir
            .run(&format!("{command} {DIALECT}"))
            .fails_with(&["tier.json", "write `routes: []`"]);
    }
}

#[test]
fn who_can_counts_an_open_route_and_any_host() {
    let workdir = workdir_with(&open().with("/base/spec/deniedOrigins", json!(["*.corp.example"])));
    for (question, can) in [
        ("--model unheard-of", true),
        ("--host any.example", true),
        ("--origin https://a.example:8443", true),
        ("--origin http://a.example", true),
        ("--origin https://a.corp.example", false),
    ] {
        let run = workdir.run(&format!("who-can new {question} --format json {DIALECT}")).exits(0);
        assert_eq!(run.lines().iter().any(|line| line["namespace"] == "team"), can, "{question}");
    }
}

#[test]
fn effective_shows_each_pattern_and_who_wrote_it() {
    let denying =
        open().with("/base/spec/deniedOrigins", json!(["*.corp.example", "b.example:8443"]));
    let allowing = denying.clone().with("/base/spec/allowedOrigins", json!(["*.example"]));
    let allowing = allowing.with("/tier/spec/allowedOrigins", json!(["a.example", "b.example"]));
    let sheets = [denying, allowing.clone()].map(|world| {
        let sheet = workdir_with(&world).run(&format!("effective new {DIALECT}")).exits(0).stdout;
        sheet[sheet.find("  model").unwrap()..].to_owned()
    });
    insta::assert_snapshot!(sheets.concat());

    let line =
        workdir_with(&allowing).run(&format!("effective new --format json {DIALECT}")).json();
    let pattern = &line["openRoute"]["allowedOrigins"][1][1];
    assert_eq!(
        json!([pattern["pattern"], pattern["setBy"]["name"], line["tools"][1]["method"]]),
        json!(["b.example", "tier", "POST"])
    );
}

#[test]
fn diff_names_the_origins_that_change() {
    let denied = |patterns| open().with("/base/spec/deniedOrigins", patterns);
    let listed =
        open().with("/base/spec/routes", World::default().get("/base/spec/routes").clone());
    for (old, new, expected) in [
        (denied(json!(["*.a.example"])), denied(json!(["b.a.example", "*.a.example"])), json!([])),
        (
            denied(json!(["a.example"])),
            denied(json!(["a.example:443"])),
            json!([["wider", "any model at a.example on any port but 443"]]),
        ),
        (
            denied(json!(["a.example"])),
            denied(json!(["*.a.example"])),
            json!([["narrower", "any model at any host below a.example that no list names"]]),
        ),
        (
            listed,
            denied(json!(["a.example"])),
            json!([
                ["wider", "any model at any origin except [a.example]"],
                ["narrower", "model m from p at https://a.example (openai-chat, auth secret)"]
            ]),
        ),
    ] {
        let workdir = workdir_with(&new);
        write(&workdir, "old", &old);
        let line = workdir.run(&format!("diff old new --format json {DIALECT}")).json();
        let changes =
            items(&line["changes"]).map(|change| json!([change["change"], change["subject"]]));
        assert_eq!(Value::from_iter(changes), expected);
    }
}

#[test]
fn lint_warns_once_where_a_key_or_a_post_can_go_anywhere() {
    let warnings = |world: World| {
        let lines =
            workdir_with(&world).run(&format!("lint new --format json {DIALECT}")).exits(0).lines();
        let lines = lines.iter().filter(|line| line["code"] != "host-wildcard");
        Vec::from_iter(lines.map(|line| format!("{} {}", text(&line["code"]), text(&line["file"]))))
    };
    let key = "key-to-any-origin new/base.json";
    let post = "post-to-any-host new/base.json";
    assert_eq!(warnings(open()), [key, post]);
    // A namespace that only `base` selects can still send its key anywhere.
    assert_eq!(
        warnings(open().with("/tier/spec/allowedOrigins", json!(["a.example"]))),
        [key, post]
    );
    assert_eq!(warnings(open().with("/base/spec/allowedOrigins", json!(["a.example"]))), [post]);
    assert_eq!(
        warnings(open().with("/fetch/spec/limits/https/allowHosts", json!(["a.example.com"]))),
        [key]
    );
    assert_eq!(
        warnings(open().with("/base/spec/routes", json!([]))),
        ["routes-not-kept new/base.json"]
    );
}

#[test]
#[ignore = "needs outside data"]
fn the_default_install_needs_only_the_dialect() {
    let workdir = Workdir::new();
    workdir.copy(&outside("faults/default-install.yaml"), "install.yaml");
    workdir.run("eval install.yaml").exits(1);
    let line = workdir.run(&format!("eval install.yaml --format json {DIALECT}")).exits(0).json();
    assert_eq!(line["warnings"], json!([]));
    let lines = workdir.run(&format!("lint install.yaml --format json {DIALECT}")).exits(0).lines();
    for code in ["key-to-any-origin", "post-to-any-host"] {
        assert!(lines.iter().any(|line| line["code"] == code), "{code}");
    }
}
