//! Tests against upstream's published data and the scenarios, which are not in this repository.

use std::fs;

use celln_authz_testing::{is_subset, items, outside, read_json, text};
use serde_json::{Value, json};

use crate::*;

const PIN: &str = "sha256:663a484f4aa2a2ee5054c179ca0611973538e4236e9aff9ee15e9b7834e7ad64";

fn with_outside(path: &str, name: &str) -> Workdir {
    let workdir = Workdir::new();
    workdir.copy(&outside(path), name);
    workdir
}

#[test]
#[ignore = "needs outside data"]
fn the_published_bundle_and_the_extra_vectors_pass() {
    let workdir = with_outside("upstream", "u");
    assert_eq!(
        workdir
            .run(&format!("conformance u/celln-authorisation/v1 --pin {PIN} --format json"))
            .exits(0)
            .lines()
            .len(),
        30
    );
    let extra = "conformance --cases u/extra-vectors.json.gz --jwks u/celln-authorisation/v1/signing/test-jwks.json --format json";
    assert_eq!(workdir.run(extra).exits(0).lines().len(), 292);
}

#[test]
#[ignore = "needs outside data"]
fn scenarios() {
    let workdir = with_outside("scenarios", "s");
    let folders: Vec<_> = fs::read_dir(workdir.path("s"))
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.is_dir())
        .collect();
    assert_eq!(folders.len(), 15);
    for folder in folders {
        let mut expected = read_json(folder.join("expect.json"));
        expected.as_object_mut().unwrap().remove("why");
        let name = folder.file_name().unwrap().display();
        let incarnation = "a".repeat(64);
        let line = workdir.run(&format!("eval s/{name} --exact --now {NOW} --cluster-id cluster-test-1 --incarnation blake3:{incarnation} --format json")).json();
        assert!(is_subset(&expected, &line), "{name}: {line}");
    }
}

fn codes(line: &Value) -> Vec<&str> {
    items(&line["findings"]).map(|finding| text(&finding["code"])).collect()
}

#[test]
#[ignore = "needs outside data"]
fn each_sample_parses_and_is_told_what_it_lacks() {
    let workdir = with_outside("upstream/samples", "s");
    for name in [
        "celln-platform-catalogue",
        "own-key-agent",
        "toolbox-agent",
        "hermes-framework-connection",
    ] {
        workdir.run(&format!("eval s/{name}.yaml")).fails_with(&["no AgentRun"]);
    }
    for (name, code) in [
        ("celln-platform-tenants", "agent-missing"),
        ("celln-native-starter-run", "legacy-tool-refs"),
        ("celln-harness-one-shot", "legacy-tool-refs"),
        ("agent-native-execution-defaults", "not-a-celln-run"),
    ] {
        let lines = workdir.run(&format!("eval s/{name}.yaml --format json")).exits(1).lines();
        assert!(codes(&lines[0]).contains(&code), "{name}");
    }
}

#[test]
#[ignore = "needs outside data"]
fn the_platform_samples_are_refused_until_they_are_completed() {
    let workdir = with_outside("upstream/samples", "s");
    let object = |kind: &str, name: &str, namespace: &str, spec: Value| {
        let metadata = json!({"name": name, "namespace": namespace});
        workdir.write(&format!("added/{kind}-{namespace}.json"), json!({"apiVersion": "sympozium.ai/v1alpha1", "kind": kind, "metadata": metadata, "spec": spec}).to_string());
    };
    for namespace in ["celln-tenant-a", "celln-tenant-b"] {
        object("Agent", "agent", namespace, json!({"authRefs": [{"secret": "key"}]}));
    }
    let eval =
        "eval s/celln-platform-catalogue.yaml s/celln-platform-tenants.yaml added --format json";
    let lines = workdir.run(eval).exits(1).lines();
    assert_eq!(
        lines.iter().map(|line| (text(&line["reason"]), codes(line))).collect::<Vec<_>>(),
        [
            (
                "AUTH_LIFECYCLE_INVALID",
                vec!["lifecycle-invalid", "tool-invalid", "route-incomplete"]
            ),
            ("AUTH_ROUTE_MISMATCH", vec!["route-incomplete"]),
            ("AUTH_ROUTE_MISMATCH", vec!["route-incomplete"]),
        ]
    );

    let endpoint = "https://api.openai.com/v1/chat/completions";
    object(
        "ModelConnection",
        "openai",
        "celln-tenant-a",
        json!({"provider": "openai", "protocol": "openai-chat", "endpoint": endpoint, "models": ["gpt-4o-mini"], "secretRef": "key"}),
    );
    workdir.edit(
        "s/celln-platform-tenants.yaml",
        "    provider: openai\n",
        "    provider: openai\n    connectionRef: openai\n",
    );
    let line = workdir
        .run(&format!("{eval} --run celln-tenant-a/shared-catalogue-one-shot"))
        .exits(0)
        .json();
    assert_eq!(line["decision"]["budget"]["runCap"], json!({"requests": 24, "outputTokens": 8192}));
}
